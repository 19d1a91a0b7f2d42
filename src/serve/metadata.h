#pragma once

#include "api/engine.h"
#include "formats/tensorflow/declarations.h"

namespace thaw::core::serve {

// Also what clients call the one entry of a format without signatures.
constexpr std::string_view kServingDefault = "serving_default";

// The body of TensorFlow Serving's answer to /metadata.
std::string describe_signatures(std::string_view name, int64_t version, const Engine& engine,
                                const Declarations& declared);

}  // namespace thaw::core::serve
