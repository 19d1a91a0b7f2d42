#pragma once

#include <cstddef>

namespace thaw::core::device::cuda {

// For cudaLaunchKernel, by the position in kernels::All. Its arguments are the kernel's struct, its Buffers
// and a uint32_t count, and its blocks have kernels::kThreads threads.
const void* kernel_entry(size_t kernel);

}  // namespace thaw::core::device::cuda
