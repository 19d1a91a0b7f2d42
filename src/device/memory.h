#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "base/tensor.h"
#include "device/device.h"

namespace thaw::core::device {

// Whether the elements are in a device's memory.
bool is_on_device(const Tensor& tensor);
// A tensor at a device's address. `release` is called when its last copy is gone.
Tensor device_tensor(DType dtype, const Shape& shape, void* address, std::function<void()> release);

// A device, with its large allocations. They keep it alive, and say what is lacking when they fail.
class Memory : public std::enable_shared_from_this<Memory> {
 public:
  explicit Memory(std::shared_ptr<Device> device);
  ~Memory();

  Device& device() const { return *device_; }
  std::shared_ptr<void> allocate(size_t bytes);
  std::shared_ptr<void> allocate_pinned(size_t bytes);
  // For results that outlive a run. Its memory is used again once it is let go of.
  Tensor allocate_result(DType dtype, const Shape& shape);
  // For one that another library may still be reading when it lets go. Its memory goes back to the device,
  // which waits for that.
  Tensor allocate_for_others(DType dtype, const Shape& shape);
  // Changes whenever memory has gone back to the device, after which no older recording may be replayed.
  uint64_t generation() const { return generation_; }

 private:
  struct Shelf;
  std::shared_ptr<void> allocate_raw(size_t bytes);
  std::shared_ptr<void> counted(std::shared_ptr<void> block);

  std::shared_ptr<Device> device_;
  std::atomic<uint64_t> generation_ = 0;
  std::unique_ptr<Shelf> shelf_;
};

}  // namespace thaw::core::device
