#pragma once

#include <vector>

#include "rewrite/driver.h"

namespace thaw::core::device {

// See Backend::phases. They are the same for every device, so placement can be shown without one.
std::vector<Rules> phases();

}  // namespace thaw::core::device
