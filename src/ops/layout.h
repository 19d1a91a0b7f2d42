// Ops that reorder or repeat all the elements of a tensor.
#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (x, perm) -> x with its axis perm[i] as axis i.
extern const OpDef transpose;
// (x, shape) -> x repeated along its leading and its size-1 axes.
extern const OpDef broadcast_to;
// (x, multiples) -> x repeated that often along each axis.
extern const OpDef tile;
// (x, axes) -> x backwards along those axes.
extern const OpDef reverse;
// (x, shifts, axes) -> x rotated along those axes, towards their ends.
extern const OpDef roll;
}  // namespace op

Val transpose(Val x, Val perm);
Val transpose(Val x, const Ints& perm);
Val broadcast_to(Val x, Val shape);
Val tile(Val x, Val multiples);
Val reverse(Val x, Val axes);
Val reverse(Val x, const Ints& axes);
Val roll(Val x, Val shifts, Val axes);

// The zero of a string is the empty one.
Val zeros(Val shape, DType dtype);
Val zeros_like(Val x);
Val full_like(Val x, double value);

// NCHW to NHWC and back, for a tensor of `rank` dimensions.
Val to_channels_last(Val x, int rank);
Val to_channels_first(Val x, int rank);

}  // namespace thaw::core
