#pragma once

#include "cpu/choosers.h"

namespace thaw::core::cpu {

// For the ops of ops/quantize.h and ops/narrow.h; an empty Kernel for any other node.
Kernel choose_narrow(const KernelSite& site, Workshop& workshop);

}  // namespace thaw::core::cpu
