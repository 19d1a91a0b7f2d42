// Ops whose results say where elements are.
#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (x) -> int64 [count, rank]: the coordinates of the elements that are not zero or false.
extern const OpDef nonzero;
// (x) {axis, dtype} -> the distinct slices along the axis in the order of their first appearance, which of
// them each slice of x is, and how often each appears. NaN equals nothing.
extern const OpDef unique;
// (permutation) -> where each number is in it.
extern const OpDef invert_permutation;
// (positions, shape) -> [rank] + the positions' shape: their coordinates in a row-major tensor of that shape.
extern const OpDef unravel_index;
}  // namespace op

Val nonzero(Val x);
Vals unique(Val x, int64_t axis = 0, DType dtype = DType::int32);
Val invert_permutation(Val permutation);
Val unravel_index(Val positions, Val shape);

}  // namespace thaw::core
