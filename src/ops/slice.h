// Ops on a regular part of a tensor.
#pragma once

#include <limits>

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (x, begin, size) -> that block, which must lie inside x. A size of -1 reaches to the end.
extern const OpDef slice;
// (x, begin, end, strides) {begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask} -> numpy's
// x[begin:end:stride, ...]. Bit i of a mask is about entry i; a mask that is left out is 0.
extern const OpDef strided_slice;
// (x, begin, end, strides, values) {the same masks} -> x, with `values` broadcast over that part.
extern const OpDef update_slice;
}  // namespace op

struct SliceMasks {
  int64_t begin = 0;  // the entry's begin is ignored, as in `x[:3]`
  int64_t end = 0;
  int64_t ellipsis = 0;     // the entry is `...`
  int64_t new_axis = 0;     // it is `None`
  int64_t shrink_axis = 0;  // it is one index, and the axis is dropped

  // From and to attributes, which have TensorFlow's names.
  static SliceMasks of(const Attrs& attrs);
  Attrs to_attrs() const;
};

Val slice(Val x, Val begin, Val size);
Val strided_slice(Val x, Val begin, Val end, Val strides, const SliceMasks& masks = {});
Val update_slice(Val x, Val begin, Val end, Val strides, Val values, const SliceMasks& masks = {});

constexpr int64_t kToEnd = std::numeric_limits<int64_t>::max();
// x[begin:end] and x[index] along one axis, as in numpy. Any of the numbers may count from the end.
Val slice_axis(Val x, int64_t axis, int64_t begin, int64_t end = kToEnd);
Val index_axis(Val x, int64_t axis, int64_t index);

}  // namespace thaw::core
