#include "formats/onnx/reader/quantization.h"

#include <cmath>

#include "lower/axes.h"

namespace thaw::core::onnx {
namespace {

// A scale or a zero point, which is for the whole input, for each slice along the axis, or for each block.
Val spread(const Operation& n, Val setting) {
  const int64_t axis = n.integer("axis", 1);
  if (const int64_t block = n.integer("block_size", 0); block > 0)
    return gather(setting, range(length_of(n[0], axis)) / block, axis);
  if (setting.shape().size() == 1) return as_scalar(setting);
  return with_trailing_axes(setting, known_rank(n[0]) - 1 - positive_axis(n[0], axis));
}

}  // namespace

Val centred(Val levels, Val zero_point) {
  const Val wide = cast(levels, DType::int32);
  return zero_point ? wide - cast(zero_point, DType::int32) : wide;
}

Val to_levels(Val steps, Val zero_point) {
  const DType dtype = zero_point.dtype();
  require(is_integer(dtype) && element_size(dtype) <= 2, "levels cannot be of the type {}", dtype);
  const double count = std::ldexp(1.0, static_cast<int>(8 * element_size(dtype)));
  const double lowest = is_signed_integer(dtype) ? -count / 2 : 0;
  const Val levels = round(cast(steps, DType::float32)) + cast(zero_point, DType::float32);
  return cast(clamp(levels, lowest, lowest + count - 1), dtype);
}

Val quantize_linear(const Operation& n) {
  const DType precision = n.dtype("precision", is_float(n[1].dtype()) ? n[1].dtype() : DType::float64);
  const Val zero_point =
      n.optional(2) ? spread(n, n[2]) : n.builder.number(0, n.dtype("output_dtype", DType::uint8));
  return to_levels(cast(n[0], precision) / spread(n, cast(n[1], precision)), zero_point);
}

Val dequantize_linear(const Operation& n) {
  const Val steps = cast(centred(n[0], n.optional(2) ? spread(n, n[2]) : Val{}), DType::float32);
  return cast(steps * spread(n, cast(n[1], DType::float32)), n.dtype("output_dtype", n[1].dtype()));
}

Vals dynamic_quantize_linear(const Operation& n) {
  const Val lowest = minimum(reduce_whole(Reduction::min, n[0]), 0);
  const Val span = maximum(reduce_whole(Reduction::max, n[0]), 0) - lowest;
  const Val scale = select(equal(span, 0), 1, span / 255);
  const Val zero_point = to_levels(-lowest / scale, n.builder.number(0, DType::uint8));
  return {to_levels(n[0] / scale, zero_point), scale, zero_point};
}

}  // namespace thaw::core::onnx
