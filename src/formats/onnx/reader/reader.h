#pragma once

#include "formats/import.h"

namespace thaw::core::onnx {

// Reads a binary ModelProto, and its external data from the same folder.
Imported import_model(const std::string& file, const ImportOptions& options);

}  // namespace thaw::core::onnx
