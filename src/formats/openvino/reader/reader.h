#pragma once

#include "formats/import.h"

namespace thaw::core::openvino {

// IR of version 10 or 11. The weights are in `options.weights`, or else beside `file` with the ending .bin.
Imported import_model(const std::string& file, std::string_view bytes, const ImportOptions& options);

}  // namespace thaw::core::openvino
