#pragma once

#include <array>
#include <initializer_list>

#include "base/function_ref.h"
#include "base/shape.h"

namespace thaw::core {

// Walks the elements of a static shape together with those of operands that broadcast to it, in the longest
// runs within which each operand either moves on by one element or stays where it is.
class BroadcastWalk {
 public:
  static constexpr int kMaxOperands = 3;
  using Offsets = std::array<int64_t, kMaxOperands>;
  // `count` elements, from `position` in the whole and from `offsets` in the operands.
  using Visit = FunctionRef<void(int64_t position, const Offsets& offsets, int64_t count)>;

  BroadcastWalk(const Shape& whole, std::initializer_list<const Shape*> operands);

  const Offsets& steps() const { return axes_[0].strides; }  // within a run: 1 or 0
  void walk(int64_t begin, int64_t end, Visit visit) const;
  // All of it, on several threads. `cost` is that of one element.
  void walk_in_parallel(int64_t cost, Visit visit) const;

 private:
  struct Axis {
    int64_t size;
    Offsets strides;
  };

  std::array<Axis, kMaxRank> axes_;  // innermost first
  int rank_ = 0;
  int64_t size_;
};

}  // namespace thaw::core
