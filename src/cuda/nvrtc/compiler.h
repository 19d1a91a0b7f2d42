#pragma once

#include <string>
#include <string_view>

#include "cuda/nvrtc/disk_cache.h"

namespace thaw::core::device::cuda {

// The kernel in every binary. It takes chain::Arguments and a uint32_t count of indices, in blocks of
// kernels::kThreads threads.
constexpr const char* kChainEntry = "thaw_chain";

// With its builtins, which cuDNN needs to compile attention and would not find in a folder of pip's.
void load_nvrtc();

// The newest architecture that the installed NVRTC knows: 90 for sm_90.
int newest_capability();

// For cuModuleLoadData, from a Chain's source: a cubin, or PTX if NVRTC does not know the architecture. Any
// thread may call it.
std::string compile_chain(std::string_view source, int capability, const DiskCache& cache);

}  // namespace thaw::core::device::cuda
