#include "cuda/own_kernels.h"

#include <cuda_runtime_api.h>

#include "cuda/kernel_entries.h"
#include "cuda/stream.h"
#include "device/launch.h"

namespace thaw::core::device::cuda {
namespace {

class OwnKernel final : public CudaRoutine {
 public:
  explicit OwnKernel(Launch launch) : launch_(std::move(launch)) {}

  // The runtime uses the context that is current, and copies the arguments before it returns.
  void launch(CudaStream& stream, std::span<const Buffer> buffers, Buffer /*workspace*/) const override {
    if (launch_.blocks == 0) return;
    kernels::Buffers all = kernel_buffers(buffers);
    uint32_t count = launch_.count;
    void* arguments[] = {const_cast<char*>(launch_.parameters.data()), &all, &count};
    const cudaError_t result = cudaLaunchKernel(kernel_entry(launch_.kernel), dim3(launch_.blocks),
                                                dim3(kernels::kThreads), arguments, 0, stream.handle());
    if (result == cudaErrorMemoryAllocation) lack_memory("cudaLaunchKernel");
    if (result != cudaSuccess) {
      panic("cudaLaunchKernel failed on the {}: {} ({})", stream.gpu().name, cudaGetErrorString(result),
            cudaGetErrorName(result));
    }
  }

 private:
  Launch launch_;
};

}  // namespace

RoutinePtr make_own_kernel(const Launch& launch) { return std::make_shared<OwnKernel>(launch); }

}  // namespace thaw::core::device::cuda
