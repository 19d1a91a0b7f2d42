#include "cuda/libraries.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "cuda/cudnn.h"
#include "cuda/nvrtc/compiler.h"

namespace thaw::core::device::cuda {
namespace {

// A model with open dimensions may meet no end of shapes.
constexpr size_t kMostRemembered = 4096;

cudnnHandle_t cudnn_handle(CudaStream& stream) {
  if (!stream.cudnn) {
    cudnnHandle_t raw = nullptr;
    check(cudnn().cudnnCreate(&raw), "cudnnCreate");
    std::shared_ptr<void> handle(raw, [&gpu = stream.gpu()](cudnnHandle_t made) {
      release(gpu, [&] { cudnn().cudnnDestroy(made); });
    });
    check(cudnn().cudnnSetStream(raw, stream.handle()), "cudnnSetStream");
    stream.cudnn = std::move(handle);
  }
  return static_cast<cudnnHandle_t>(stream.cudnn.get());
}

class PlanRoutine final : public CudaRoutine {
 public:
  PlanRoutine(const Gpu& gpu, const Plan& plan, std::optional<float> scale)
      : gpu_(gpu), plan_(std::make_unique<Plan>(plan)), scale_(scale) {}
  // In a forked child, or once the driver is gone, the plan is left alone.
  ~PlanRoutine() override {
    release(gpu_, [plan = plan_.release()] { delete plan; });
  }

  size_t workspace_bytes() const override { return with_room_to_align(plan_->workspace_bytes); }

  void launch(CudaStream& stream, std::span<const Buffer> buffers, Buffer workspace) const override try {
    std::vector<const void*> addresses;
    std::vector<int64_t> ids;
    for (size_t i = 0; i < buffers.size() + scale_.has_value(); ++i) {
      const void* address = i < buffers.size() ? buffers[i].address : &*scale_;
      if (!address) continue;
      addresses.push_back(address);
      ids.push_back(static_cast<int64_t>(i) + 1);
    }
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses.size(), addresses.data())
        .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, aligned(workspace))
        .finalize();
    const std::lock_guard lock(mutex_);
    check(cudnn().cudnnBackendExecute(cudnn_handle(stream), plan_->descriptor.raw(), pack.raw()),
          "cudnnBackendExecute");
  } catch (const Descriptor::Declined& declined) {
    check(declined.status, declined.call);
  }

 private:
  const Gpu& gpu_;
  std::unique_ptr<Plan> plan_;
  std::optional<float> scale_;
  mutable std::mutex mutex_;  // not every engine's plan may be run by two threads at once
};

// Some routines fail only when they are launched, and neither library promises that its ReLU keeps NaN. So
// each runs once, on operands that are all NaN, while there is still another to turn to.
struct Trial {
  bool is_passed_by(const Routine& routine) const {
    const size_t input =
        with_room_to_align(std::ranges::max(elements) * sizeof(float)) & ~(kWorkspaceAlignment - 1);
    const size_t bytes = 2 * input + routine.workspace_bytes();
    CUdeviceptr block = 0;
    THAW_CU(cuMemAlloc, &block, bytes);
    const std::shared_ptr<char> memory(reinterpret_cast<char*>(block),
                                       [block](char*) { driver().cuMemFree(block); });
    THAW_CU(cuMemsetD8Async, block, 0xFF, input, stream.handle());
    THAW_CU(cuMemsetD8Async, block + input, 0, bytes - input, stream.handle());

    std::vector<Buffer> buffers;
    for (const int64_t count : elements)
      buffers.push_back(count > 0 ? Buffer{memory.get(), input} : Buffer{});
    buffers.back().address = memory.get() + input;
    bool was_launched = true;
    try {
      routine.enqueue(stream, buffers, {memory.get() + 2 * input, routine.workspace_bytes()});
    } catch (const FailedCall&) {
      was_launched = false;
    }
    float first = 0;
    THAW_CU(cuMemcpyDtoHAsync, &first, block + input, sizeof first, stream.handle());
    stream.synchronize();
    return was_launched && (!must_keep_nan || std::isnan(first));
  }

  CudaStream& stream;
  std::vector<int64_t> elements;  // of each buffer; the last is the result
  bool must_keep_nan = false;
};

Trial layer_trial(CudaStream& stream, const Layout& w, const Layout& x, const Layout& y, DType result,
                  const Epilogue& epilogue) {
  return {stream,
          {w.extent(), x.extent(), epilogue.has_bias ? y.extent() : 0, epilogue.has_residual ? y.extent() : 0,
           y.extent()},
          result == DType::float32 && epilogue.activation == Epilogue::relu};
}

template <typename Work>
RoutinePtr first_plan(const Work& work, const Trial& trial, std::optional<float> scale = {}) {
  const Gpu& gpu = trial.stream.gpu();
  RoutinePtr found;
  offer_plans(work, {cudnn_handle(trial.stream), nullptr, less_room_to_align(gpu.workspace_limit)},
              [&](const Plan& plan) {
                auto routine = std::make_shared<PlanRoutine>(gpu, plan, scale);
                return trial.is_passed_by(*routine) && (found = std::move(routine));
              });
  return found;
}

}  // namespace

RoutinePtr LibraryRoutines::make(const Work& work, const Epilogue& epilogue) {
  if (!allows(allowed_, epilogue)) return nullptr;
  const Current current(gpu_);
  const std::lock_guard lock(mutex_);
  if (const auto found = made_.find(work); found != made_.end()) return found->second;
  if (!stream_) {
    release_nothing_at_exit();
    stream_ = std::make_unique<CudaStream>(gpu_);
  }
  if (made_.size() >= kMostRemembered) made_.clear();
  RoutinePtr routine = std::visit([&](const auto& description) { return find(description); }, work);
  return made_[work] = std::move(routine);
}

RoutinePtr LibraryRoutines::find(const Convolution& c) {
  return first_plan(c, layer_trial(*stream_, c.w, c.x, c.y, c.dtype, c.epilogue));
}

RoutinePtr LibraryRoutines::find(const Attention& a) {
  load_nvrtc();
  return first_plan(a, {*stream_, {a.q.extent(), a.k.extent(), a.v.extent(), a.y.extent()}}, a.scale);
}

RoutinePtr LibraryRoutines::find(const Product& p) {
  if (!cublas_) cublas_ = std::make_unique<Cublas>(gpu_);
  const Trial trial =
      layer_trial(*stream_, p.layout(p.a, &Product::Axis::a), p.layout(p.b, &Product::Axis::b),
                  p.layout(p.d, &Product::Axis::d), p.result, p.epilogue);
  RoutinePtr found;
  cublas_->offer(
      p, [&](const RoutinePtr& routine) { return trial.is_passed_by(*routine) && (found = routine); });
  return found;
}

}  // namespace thaw::core::device::cuda
