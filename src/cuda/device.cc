#include "base/error.h"
#include "cuda/chains.h"
#include "cuda/libraries.h"
#include "cuda/own_kernels.h"
#include "cuda/stream.h"

namespace thaw::core::device::cuda {
namespace {

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(const DeviceOptions& options) : gpu_(options), libraries_(gpu_, options.libraries) {}

  std::string name() const override { return gpu_.name; }

  size_t free_bytes() const override {
    const Current current(gpu_);
    size_t free = 0, total = 0;
    THAW_CU(cuMemGetInfo, &free, &total);
    return free;
  }

  std::shared_ptr<void> allocate(size_t bytes) override {
    const Current current(gpu_);
    CUdeviceptr address = 0;
    const CUresult result = driver().cuMemAlloc(&address, bytes ? bytes : 1);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
    check(result, "cuMemAlloc");
    return {reinterpret_cast<void*>(address),
            [this, address](void*) { release(gpu_, [&] { driver().cuMemFree(address); }); }};
  }

  // In a 64-bit process the GPU has such memory at the host's own address.
  std::shared_ptr<void> allocate_pinned(size_t bytes) override {
    const Current current(gpu_);
    void* address = nullptr;
    const CUresult result = driver().cuMemHostAlloc(&address, bytes ? bytes : 1, CU_MEMHOSTALLOC_DEVICEMAP);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
    check(result, "cuMemHostAlloc");
    return {address, [this](void* block) { release(gpu_, [&] { driver().cuMemFreeHost(block); }); }};
  }

  std::unique_ptr<Stream> make_stream() override { return std::make_unique<CudaStream>(gpu_); }

  // DLPack's 1 and 2 are CU_STREAM_LEGACY and CU_STREAM_PER_THREAD, and its -1 asks for no wait.
  void wait_for(uintptr_t foreign_stream) override {
    const Current current(gpu_);
    if (foreign_stream != UINTPTR_MAX)
      THAW_CU(cuStreamSynchronize, reinterpret_cast<CUstream>(foreign_stream));
  }

  RoutinePtr make(const Launch& launch) override { return make_own_kernel(launch); }
  RoutinePtr make(const Chain& chain) override { return chains_.make(chain); }
  RoutinePtr make(const Convolution& convolution) override {
    return libraries_.make(convolution, convolution.epilogue);
  }
  RoutinePtr make(const Product& product) override { return libraries_.make(product, product.epilogue); }
  RoutinePtr make(const Attention& attention) override { return libraries_.make(attention, {}); }

 private:
  const Gpu gpu_;
  Chains chains_{gpu_};
  LibraryRoutines libraries_;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] Device* thaw_open_device(const char* version,
                                                                   const DeviceOptions& options) {
  if (std::string_view(version) != THAW_VERSION) {
    panic("libthaw-cuda.so belongs to Thaw {}, and this is Thaw {}; install both from one build",
          THAW_VERSION, version);
  }
  return new CudaDevice(options);
}

}  // namespace thaw::core::device::cuda
