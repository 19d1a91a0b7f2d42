#include "cuda/stream.h"

#include <exception>

#include "base/error.h"

namespace thaw::core::device::cuda {
namespace {

class CudaGraph final : public Recording {
 public:
  CudaGraph(const Gpu& gpu, CUgraphExec graph) : gpu_(gpu), graph_(graph) {}
  ~CudaGraph() override {
    release(gpu_, [&] { driver().cuGraphExecDestroy(graph_); });
  }

  void replay(Stream& stream) const override {
    const Current current(gpu_);
    THAW_CU(cuGraphLaunch, graph_, static_cast<CudaStream&>(stream).handle());
  }

 private:
  const Gpu& gpu_;
  CUgraphExec graph_;
};

}  // namespace

// Non-blocking, so that others' use of the default stream neither waits for it nor spoils its capture.
CudaStream::CudaStream(const Gpu& gpu) : gpu_(gpu) {
  const Current current(gpu_);
  THAW_CU(cuStreamCreate, &handle_, CU_STREAM_NON_BLOCKING);
}

CudaStream::~CudaStream() {
  release(gpu_, [&] {
    driver().cuStreamSynchronize(handle_);
    cudnn.reset();
    driver().cuStreamDestroy(handle_);
  });
}

void CudaStream::copy(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  const Current current(gpu_);
  THAW_CU(cuMemcpyAsync, reinterpret_cast<CUdeviceptr>(to), reinterpret_cast<CUdeviceptr>(from), bytes,
          handle_);
}

void CudaStream::synchronize() {
  const Current current(gpu_);
  THAW_CU(cuStreamSynchronize, handle_);
}

std::unique_ptr<Recording> CudaStream::capture(FunctionRef<void()> enqueue) {
  const Current current(gpu_);
  // The other modes forbid allocation: to other threads, or to a library that loads a kernel on this one.
  THAW_CU(cuStreamBeginCapture, handle_, CU_STREAM_CAPTURE_MODE_RELAXED);
  bool is_whole = false;
  std::exception_ptr other;
  try {
    enqueue();
    is_whole = true;
  } catch (const Error& error) {
    // A failed call that is not the capture's fault fails again when the work is enqueued plainly.
    if (error.fault() != Fault::internal) other = std::current_exception();
  } catch (...) {
    other = std::current_exception();
  }

  // This ends a spoilt capture too.
  CUgraph graph = nullptr;
  is_whole &= driver().cuStreamEndCapture(handle_, &graph) == CUDA_SUCCESS && graph;
  CUgraphExec runnable = nullptr;
  is_whole = is_whole && driver().cuGraphInstantiateWithFlags(&runnable, graph, 0) == CUDA_SUCCESS;
  if (graph) driver().cuGraphDestroy(graph);
  if (other) std::rethrow_exception(other);
  return is_whole ? std::make_unique<CudaGraph>(gpu_, runnable) : nullptr;
}

}  // namespace thaw::core::device::cuda
