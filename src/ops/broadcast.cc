#include "ops/broadcast.h"

#include <algorithm>

#include "base/parallel.h"

namespace thaw::core {

BroadcastWalk::BroadcastWalk(const Shape& whole, std::initializer_list<const Shape*> operands)
    : size_(whole.size()) {
  Offsets sizes = {1, 1, 1};  // of each operand's axes so far
  for (int axis = -1; axis >= -whole.rank(); --axis) {
    if (whole[axis] == 1) continue;
    Axis next{whole[axis], {}};
    bool continues = rank_ > 0;
    for (size_t i = 0; i < operands.size(); ++i) {
      const Shape& operand = *operands.begin()[i];
      if (-axis <= operand.rank() && operand[axis] != 1) {
        next.strides[i] = sizes[i];
        sizes[i] *= next.size;
      }
      continues = continues && (next.strides[i] == 0) == (axes_[rank_ - 1].strides[i] == 0);
    }
    if (continues) {
      axes_[rank_ - 1].size *= next.size;
    } else {
      axes_[rank_++] = next;
    }
  }
  if (rank_ == 0) axes_[rank_++] = {1, {}};
}

void BroadcastWalk::walk(int64_t begin, int64_t end, Visit visit) const {
  if (begin >= end) return;
  std::array<int64_t, kMaxRank> index{};
  Offsets offsets{};
  const auto move = [&](int axis, int64_t distance) {
    index[axis] += distance;
    for (int i = 0; i < kMaxOperands; ++i) offsets[i] += distance * axes_[axis].strides[i];
  };
  for (int64_t axis = 0, rest = begin; rest > 0; rest /= axes_[axis++].size) {
    move(static_cast<int>(axis), rest % axes_[axis].size);
  }
  while (begin < end) {
    const int64_t count = std::min(axes_[0].size - index[0], end - begin);
    visit(begin, offsets, count);
    begin += count;
    move(0, count);
    for (int axis = 0; axis + 1 < rank_ && index[axis] == axes_[axis].size; ++axis) {
      move(axis, -index[axis]);
      move(axis + 1, 1);
    }
  }
}

void BroadcastWalk::walk_in_parallel(int64_t cost, Visit visit) const {
  parallel_ranges(size_, cost, [&](int64_t begin, int64_t end) { walk(begin, end, visit); });
}

}  // namespace thaw::core
