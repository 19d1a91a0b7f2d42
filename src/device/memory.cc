#include "device/memory.h"

#include <deque>

#include "base/fork_safe_mutex.h"

namespace thaw::core::device {
namespace {

constexpr size_t kMostShelved = 32;

// Being a tensor's deleter is what marks it as a device's.
struct OnDevice {
  void operator()(const void* /*address*/) const { release(); }
  std::function<void()> release;
};

size_t megabytes(size_t bytes) { return (bytes + (1 << 20) - 1) >> 20; }

}  // namespace

bool is_on_device(const Tensor& tensor) { return std::get_deleter<OnDevice>(tensor.owner()) != nullptr; }

Tensor device_tensor(DType dtype, const Shape& shape, void* address, std::function<void()> release) {
  return Tensor::view(dtype, shape, address, {address, OnDevice{std::move(release)}});
}

// Results that were let go of. Giving memory back to a GPU waits for all its streams.
struct Memory::Shelf {
  struct Block {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
  };

  ForkSafeMutex mutex;
  std::deque<Block> idle;  // oldest first
};

Memory::Memory(std::shared_ptr<Device> device)
    : device_(std::move(device)), shelf_(std::make_unique<Shelf>()) {}

Memory::~Memory() = default;

std::shared_ptr<void> Memory::counted(std::shared_ptr<void> block) {
  void* address = block.get();
  return {address, [self = shared_from_this(), block = std::move(block)](void* /*address*/) mutable {
            ++self->generation_;
            block.reset();
          }};
}

std::shared_ptr<void> Memory::allocate_raw(size_t bytes) {
  bytes = std::max(bytes, kAlignment);
  if (std::shared_ptr<void> block = device_->allocate(bytes)) return block;
  {
    const std::lock_guard lock(shelf_->mutex);
    ++generation_;
    shelf_->idle.clear();
  }
  if (std::shared_ptr<void> block = device_->allocate(bytes)) return block;
  panic(
      "{} has too little memory: {} MB more are needed, and {} MB are free; use a smaller batch, a lower "
      "--workspace or --precision fp16, or stop other programs on it",
      device_->name(), megabytes(bytes), device_->free_bytes() >> 20);
}

std::shared_ptr<void> Memory::allocate(size_t bytes) { return counted(allocate_raw(bytes)); }

std::shared_ptr<void> Memory::allocate_pinned(size_t bytes) {
  std::shared_ptr<void> block = device_->allocate_pinned(bytes);
  if (!block) panic("the host has too little memory to pin {} MB for {}", megabytes(bytes), device_->name());
  return counted(std::move(block));
}

Tensor Memory::allocate_for_others(DType dtype, const Shape& shape) {
  // In this order, as the device must outlive its memory.
  std::pair held(device_, allocate_raw(shape.size() * element_size(dtype)));
  void* address = held.second.get();
  return device_tensor(dtype, shape, address, [held = std::move(held)] {});
}

Tensor Memory::allocate_result(DType dtype, const Shape& shape) {
  const size_t bytes = shape.size() * element_size(dtype);
  Shelf::Block block;
  {
    const std::lock_guard lock(shelf_->mutex);
    const auto found = std::ranges::find_if(shelf_->idle, [&](const Shelf::Block& idle) {
      return idle.bytes >= bytes && idle.bytes / 2 <= bytes;
    });
    if (found != shelf_->idle.end()) {
      block = std::move(*found);
      shelf_->idle.erase(found);
    }
  }
  if (!block.memory) block = {allocate_raw(bytes), bytes};
  return device_tensor(dtype, shape, block.memory.get(), [self = shared_from_this(), block]() mutable {
    const std::lock_guard lock(self->shelf_->mutex);
    self->shelf_->idle.push_back(std::move(block));
    if (self->shelf_->idle.size() <= kMostShelved) return;
    ++self->generation_;
    self->shelf_->idle.pop_front();
  });
}

}  // namespace thaw::core::device
