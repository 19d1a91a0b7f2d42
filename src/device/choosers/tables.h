#pragma once

#include "device/chooser.h"

// The groups of find_device_op, one a file.

namespace thaw::core::device {

DeviceOps view_ops();

}  // namespace thaw::core::device
