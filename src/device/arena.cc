#include "device/arena.h"

#include <utility>

namespace thaw::core::device {
namespace {

constexpr int64_t kGrain = 256;
constexpr int64_t kSlabGrain = 2 << 20;

}  // namespace

void Arena::add_slab(size_t bytes) {
  slabs_.push_back({memory_->allocate(bytes), bytes, {{0, bytes}}});
  total_bytes_ += bytes;
}

Tensor Arena::allocate(DType dtype, const Shape& shape) {
  const int64_t exact = std::max<int64_t>(shape.size(), 1) * static_cast<int64_t>(element_size(dtype));
  const size_t bytes = round_up(exact, kGrain);
  for (size_t slab = 0;; ++slab) {
    if (slab == slabs_.size())
      add_slab(round_up(std::max(exact, static_cast<int64_t>(total_bytes_ / 4)), kSlabGrain));
    auto& gaps = slabs_[slab].gaps;
    const auto gap = std::ranges::find_if(gaps, [&](const auto& each) { return each.second >= bytes; });
    if (gap == gaps.end()) continue;
    const auto [offset, size] = *gap;
    gaps.erase(gap);
    if (size > bytes) gaps.emplace(offset + bytes, size - bytes);
    ++lent_blocks_;
    return device_tensor(
        dtype, shape, static_cast<std::byte*>(slabs_[slab].memory.get()) + offset,
        [self = shared_from_this(), slab, at = offset, bytes] { self->give_back(slab, at, bytes); });
  }
}

void Arena::give_back(size_t slab, size_t offset, size_t bytes) {
  --lent_blocks_;
  auto& gaps = slabs_[slab].gaps;
  auto next = gaps.lower_bound(offset);
  if (next != gaps.end() && next->first == offset + bytes) {
    bytes += next->second;
    next = gaps.erase(next);
  }
  if (next != gaps.begin() && std::prev(next)->first + std::prev(next)->second == offset) {
    std::prev(next)->second += bytes;
  } else {
    gaps.emplace_hint(next, offset, bytes);
  }
}

bool Arena::contains(const void* address) const {
  return std::ranges::any_of(slabs_, [&](const Slab& slab) {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(slab.memory.get()) < slab.bytes;
  });
}

void Arena::consolidate() {
  if (lent_blocks_ > 0) panic("{} tensors of the device have outlived their run", lent_blocks_);
  if (slabs_.size() <= 1) return;
  slabs_.clear();
  add_slab(std::exchange(total_bytes_, 0));
}

}  // namespace thaw::core::device
