#pragma once

#include "formats/export.h"

namespace thaw::core::onnx {

// Protobuf reads no message of 2 GiB.
constexpr int64_t kLargestFile = (int64_t{1} << 31) - (1 << 20);

// The model at `path`; before it, if that would be larger than `largest_file`, its weights at `path`.data.
StagedFiles write_model(Entry entry, State& state, const std::string& path, const ExportOptions& options,
                        int64_t largest_file = kLargestFile);

}  // namespace thaw::core::onnx
