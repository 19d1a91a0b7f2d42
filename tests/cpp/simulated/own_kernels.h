#pragma once

#include "device/device.h"

namespace thaw::core::device::simulated {

// Runs the kernel's own body, thread by thread. The order of threads and blocks changes from one run to the
// next, and shared memory starts as rubbish, so that a race changes the result.
RoutinePtr make_own_kernel(const Launch& launch);

}  // namespace thaw::core::device::simulated
