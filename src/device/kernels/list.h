#pragma once

#include "device/kernels/elements.h"

namespace thaw::core::device::kernels {

template <typename... Kernels>
struct List {};

using All = List<Convert>;

// Whether it runs once for each block, with shared memory, rather than once for each index.
template <typename Kernel>
concept Cooperative = requires { typename Kernel::Shared; };

}  // namespace thaw::core::device::kernels
