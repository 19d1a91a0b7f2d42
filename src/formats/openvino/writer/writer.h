#pragma once

#include "formats/export.h"

namespace thaw::core::openvino {

// The weights, at `path` with the ending .bin, and then the model, in IR version 11.
StagedFiles write_model(Entry entry, State& state, const std::string& path, const ExportOptions& options);

}  // namespace thaw::core::openvino
