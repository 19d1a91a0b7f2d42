#pragma once

#include <string>

namespace thaw::core::mo {

// Refuses a transformations config other than retinanet.json, or one whose settings were changed. The file
// need not exist.
void require_retinanet_config(const std::string& path);

}  // namespace thaw::core::mo
