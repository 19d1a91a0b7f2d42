#pragma once

#include <memory>

#include "cuda/driver.h"

namespace thaw::core::device::cuda {

class CudaStream final : public Stream {
 public:
  explicit CudaStream(const Gpu& gpu);
  ~CudaStream() override;

  void copy(void* to, const void* from, size_t bytes) override;
  void synchronize() override;
  std::unique_ptr<Recording> capture(FunctionRef<void()> enqueue) override;

  const Gpu& gpu() const { return gpu_; }
  CUstream handle() const { return handle_; }  // a cudaStream_t too

  // cuDNN's handle serves one thread and one stream, so each stream gets its own when it first needs it.
  std::shared_ptr<void> cudnn;

 private:
  const Gpu& gpu_;
  CUstream handle_ = nullptr;
};

// NVIDIA's libraries want a workspace that is aligned further than a Buffer is.
constexpr size_t kWorkspaceAlignment = 256;
constexpr size_t with_room_to_align(size_t bytes) { return bytes > 0 ? bytes + kWorkspaceAlignment : 0; }
constexpr size_t less_room_to_align(size_t bytes) {
  return bytes > kWorkspaceAlignment ? bytes - kWorkspaceAlignment : 0;
}
inline void* aligned(Buffer workspace) {
  return static_cast<char*>(workspace.address) +
         -reinterpret_cast<uintptr_t>(workspace.address) % kWorkspaceAlignment;
}

class CudaRoutine : public Routine {
 public:
  void enqueue(Stream& stream, std::span<const Buffer> buffers, Buffer workspace) const final {
    auto& ours = static_cast<CudaStream&>(stream);
    const Current current(ours.gpu());
    launch(ours, buffers, workspace);
  }
  // The stream's GPU is current.
  virtual void launch(CudaStream& stream, std::span<const Buffer> buffers, Buffer workspace) const = 0;
};

}  // namespace thaw::core::device::cuda
