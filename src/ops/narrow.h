#pragma once

#include "ir/builder.h"

// What backends fuse the ops of ops/quantize.h into, at load. They are never part of the portable graph.

namespace thaw::core {

namespace op {
// The first two are like FusedConv, but with no spatial axes `x` may have any number of leading ones.
//
// (x uint8, filter int8, scale, bias[, residual]) {a Window, a FusedActivation, "zero_point",
// "residual_scale", "dtype"} -> activation(conv(x - zero_point, filter) * scale + bias + residual). The sums
// are exact, in int32, and all else is float32. A uint8 residual is multiplied by its scale. A result of the
// dtype uint8 is rounded, and its activation is a clamp within 0 and 255.
extern const OpDef int8_conv;
// (x, filter float16, scale, bias[, residual]) {a Window, a FusedActivation, "transposed"}. Only a matrix
// may be transposed.
extern const OpDef half_conv;
// (x uint8) {as for Pool} -> uint8. An average is rounded.
extern const OpDef int8_pool;
}  // namespace op

// The positions of the operands of those two convolutions.
struct NarrowOperands {
  static constexpr int kFilter = 1;
  static constexpr int kScale = 2;
  static constexpr int kBias = 3;
  static constexpr int kResidual = 4;
};

// As [taps..., in / groups, out], whether it is transposed or not.
Shape narrow_filter_shape(const Attrs& attrs, const Shape& stored);

}  // namespace thaw::core
