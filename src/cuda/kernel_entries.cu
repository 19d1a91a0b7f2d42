// nvcc compiles this once for each architecture, so it includes nothing but the kernels.
#include "cuda/kernel_entries.h"
#include "device/kernels/list.h"

namespace thaw::core::device::cuda {
namespace {

// The parameters are read where they lie, so that indexing an array among them makes no copy.
template <typename Kernel>
__global__ void __launch_bounds__(kernels::kThreads)
    run(const __grid_constant__ Kernel kernel, const __grid_constant__ kernels::Buffers buffers, uint32_t count) {
  if constexpr (kernels::Cooperative<Kernel>) {
    __shared__ typename Kernel::Shared shared;
    kernel(kernels::Block{blockIdx.x}, shared, buffers);
  } else {
    const uint32_t index = blockIdx.x * kernels::kThreads + threadIdx.x;
    if (index < count) kernel(index, buffers);
  }
}

template <typename... Kernels>
const void* entry_at(size_t position, kernels::List<Kernels...> /*list*/) {
  const void* const entries[] = {reinterpret_cast<const void*>(&run<Kernels>)...};
  return entries[position];
}

}  // namespace

const void* kernel_entry(size_t kernel) { return entry_at(kernel, kernels::All{}); }

}  // namespace thaw::core::device::cuda
