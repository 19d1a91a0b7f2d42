#pragma once

#include "device/device.h"

namespace thaw::core::device::cuda {

RoutinePtr make_own_kernel(const Launch& launch);

}  // namespace thaw::core::device::cuda
