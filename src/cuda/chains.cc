#include "cuda/chains.h"

#include <future>
#include <semaphore>

#include "cuda/nvrtc/compiler.h"
#include "cuda/stream.h"
#include "device/chain.h"

namespace thaw::core::device::cuda {
namespace {

constexpr int kMostCompilations = 8;  // at once, as each takes tens of megabytes

std::string compile_in_turn(const std::string& source, int capability) {
  static std::counting_semaphore<kMostCompilations> turns(kMostCompilations);
  turns.acquire();
  const std::shared_ptr<void> turn(nullptr, [](void*) { turns.release(); });
  return compile_chain(source, capability, DiskCache(DiskCache::usual_folder()));
}

}  // namespace

class Chains::Kernel {
 public:
  Kernel(const Gpu& gpu, const std::string& source)
      : gpu_(gpu),
        source_(source),
        compiling_(std::async(std::launch::async | std::launch::deferred, compile_in_turn, source,
                              gpu.capability)) {}

  ~Kernel() {
    if (module_) release(gpu_, [&] { driver().cuModuleUnload(module_); });
  }

  // The GPU must be current. After a failure, the next call tries again.
  CUfunction function() {
    const std::lock_guard lock(mutex_);
    if (!module_) {
      const std::string binary =
          compiling_.valid() ? compiling_.get() : compile_in_turn(source_, gpu_.capability);
      CUmodule loaded = nullptr;
      THAW_CU(cuModuleLoadData, &loaded, binary.data());
      module_ = loaded;
    }
    if (!function_) THAW_CU(cuModuleGetFunction, &function_, module_, kChainEntry);
    return function_;
  }

 private:
  const Gpu& gpu_;
  const std::string source_;
  std::mutex mutex_;
  std::future<std::string> compiling_;
  CUmodule module_ = nullptr;
  CUfunction function_ = nullptr;
};

class Chains::ChainRoutine final : public CudaRoutine {
 public:
  ChainRoutine(Chain chain, std::shared_ptr<Kernel> kernel)
      : chain_(std::move(chain)), kernel_(std::move(kernel)) {}

  // The driver copies the arguments before it returns, also in a capture.
  void launch(CudaStream& stream, std::span<const Buffer> buffers, Buffer /*workspace*/) const override {
    kernels::chain::Arguments arguments = chain_.bound_to(buffers);
    uint32_t indices = chain_.indices();
    void* parameters[] = {&arguments, &indices};
    const uint32_t blocks = (indices + kernels::kThreads - 1) / kernels::kThreads;
    THAW_CU(cuLaunchKernel, kernel_->function(), blocks, 1, 1, kernels::kThreads, 1, 1, 0, stream.handle(),
            parameters, nullptr);
  }

 private:
  Chain chain_;
  std::shared_ptr<Kernel> kernel_;
};

RoutinePtr Chains::make(const Chain& chain) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Kernel>& kernel = by_source_[chain.source];
  if (!kernel) kernel = std::make_shared<Kernel>(gpu_, chain.source);
  return std::make_shared<ChainRoutine>(chain, kernel);
}

}  // namespace thaw::core::device::cuda
