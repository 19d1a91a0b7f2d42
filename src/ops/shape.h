// Ops that read a tensor's shape, or change it and leave the elements where they are.
#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (x) {dtype} -> the vector of x's dimensions.
extern const OpDef shape_of;
// (shape, shape) -> the shape that both broadcast to.
extern const OpDef broadcast_shapes;
// (x, shape) -> x. One dimension may be -1, for whatever is left.
extern const OpDef reshape;
// (x, axis) -> x with a dimension of 1 at that axis of the result.
extern const OpDef expand_dims;
// (x) {axes} -> x without these dimensions of 1; with no axes, without any.
extern const OpDef squeeze;
// (x) {shape} -> x, which must fit that partly known shape.
extern const OpDef ensure_shape;
}  // namespace op

Val shape_of(Val x, DType dtype = DType::int32);
Val broadcast_shapes(Val a, Val b);
Val reshape(Val x, Val shape);
Val reshape(Val x, const Ints& shape);
Val expand_dims(Val x, Val axis);
Val expand_dims(Val x, int64_t axis);
Val squeeze(Val x, const Ints& axes);
Val ensure_shape(Val x, const Shape& shape);

// Scalars, which are constants where the number is known. A negative axis counts from the end.
Val dim(Val x, int64_t axis, DType dtype = DType::int32);
Val rank_of(Val x, DType dtype = DType::int32);
Val size_of(Val x, DType dtype = DType::int32);

// A constant vector in the graph of `x`: int32 if every value fits, else int64.
Val ints_beside(Val x, const Ints& values);

}  // namespace thaw::core
