#pragma once

#include "ir/attrs.h"
#include "ops/strided.h"

namespace thaw::core {

// The part of a tensor that a subscript selects. The offset and strides hold once everything is known.
struct Selection {
  Shape shape;
  int64_t offset = 0;
  PerAxis strides{};  // in the tensor, for each axis of `shape`

  void add_axis(int64_t count, int64_t stride) {
    shape.push_back(count);
    strides[shape.rank() - 1] = stride;
  }
};

// That of a StridedSlice or an UpdateSlice.
Selection selection_of(const Attrs& attrs, const Shape& x, const Tensor& begin, const Tensor& end,
                       const Tensor& strides);

}  // namespace thaw::core
