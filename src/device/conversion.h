#pragma once

#include "base/dtype.h"
#include "device/device.h"

namespace thaw::core::device {

// (from, to), between float32 and float16, rounding as `convert` does.
RoutinePtr make_conversion(Device& device, DType from, DType to, int64_t count);

}  // namespace thaw::core::device
