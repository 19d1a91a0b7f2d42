// Each formula has the precision and the order of TensorFlow's, as one level more or less is a visible error.
#include "lower/eight_bit.h"

#include "lower/axes.h"
#include "lower/spatial.h"
#include "ops/assertion.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/join.h"
#include "ops/matmul.h"
#include "ops/pool.h"
#include "ops/shape.h"
#include "ops/widen.h"

namespace thaw::core {
namespace {

Val as_double(Val x) { return cast(x, DType::float64); }
Val as_float(Val x) { return cast(x, DType::float32); }

// How the levels of an integer type stand for the floats from `low` to `high`.
class Scale {
 public:
  Scale(DType dtype, Val low, Val high)
      : dtype_(dtype), low_(reshape(low, Ints{})), high_(reshape(high, Ints{})) {
    if (!is_integer(dtype) || element_size(dtype) > 4) refuse_dtype(dtype);
    lowest_ = lowest_finite(dtype).to_number();
    highest_ = highest_finite(dtype).to_number();
  }

  Val low() const { return low_; }
  Val high() const { return high_; }
  Val width() const { return high_ - low_; }
  Val step() const { return width() / steps(); }
  Val magnitude() const { return maximum(abs(low_), abs(high_)); }
  Vals with(Val levels) const { return {cast(levels, dtype_), low_, high_}; }

  // TensorFlow converts single numbers in double precision. A level may be outside the type.
  Val level_of(Val x) const {
    const Val factor = steps() / as_double(width());
    const Val level = round_half_away(as_double(x) * factor) - round_half_away(as_double(low_) * factor);
    return select(equal(low_, high_), 0, level) + lowest_;
  }
  Val level_of(double x) const { return level_of(low_.builder().number(x, DType::float32)); }
  Val value_of(Val level) const {
    const Val exact_step = as_double(width()) / steps();
    const Val value = as_double(rounded_low()) + (as_double(level) - lowest_) * exact_step;
    return select(equal(low_, high_), low_, as_float(value));
  }
  Val clamped(Val levels) const { return clamp(as_double(levels), lowest_, highest_); }

  // It converts whole tensors in single precision.
  Val decode(Val levels) const { return rounded_low() - lowest_ * step() + as_float(levels) * step(); }
  Val encode(Val x) const {
    const Val factor = select(equal(low_, high_), 0, as_float(steps() / as_double(width())));
    return clamped(round_half_away(x * factor) - (round_half_away(low_ * factor) - lowest_));
  }

 private:
  double steps() const { return highest_ - lowest_; }
  Val rounded_low() const {
    return select(equal(low_, high_), low_, round_half_away(low_ / step()) * step());
  }

  DType dtype_;
  Val low_;
  Val high_;
  double lowest_;
  double highest_;
};

Scale scale_of(const Call& c, size_t input, size_t first_bound) {
  return {c[input].dtype(), c[first_bound], c[first_bound + 1]};
}

// Sums of products of levels are exact in double precision.
Vals product(Call& c, FunctionRef<Val(Val, Val)> multiply) {
  const Scale a = scale_of(c, 0, 2);
  const Scale b = scale_of(c, 1, 4);
  const Val levels = multiply(as_double(c[0]) - a.level_of(0), as_double(c[1]) - b.level_of(0));
  const Val high = a.step() * b.step() * 0x1p31;
  return Scale(DType::int32, -high, high).with(levels);
}

Scale scale_of_sum(const Scale& a, const Scale& b, double headroom) {
  const Val high = maximum(a.magnitude(), b.magnitude()) * headroom;
  return {DType::int32, -high, high};
}

Val widened_levels(Val levels, const Scale& from, const Scale& to) {
  const auto convert = [&](Val level) { return to.level_of(from.value_of(level)); };
  const Val first = convert(levels.builder().number(0, DType::float64));
  return first + as_double(levels) * (convert(levels.builder().number(1, DType::float64)) - first);
}

}  // namespace

Val round_half_away(Val x) {
  const Val whole = floor(abs(x));
  return sign(x) * select(less(abs(x) - whole, 0.5), whole, whole + 1);
}

Vals quantized_conv(Call& c) {
  return product(c, [&](Val x, Val filter) { return conv(x, filter, Spatial(c, 2).window()); });
}

Vals quantized_matmul(Call& c) {
  return product(c, [&](Val a, Val b) {
    return matmul(a, b, c.flag("transpose_a", false), c.flag("transpose_b", false));
  });
}

Vals quantized_mul(Call& c) {
  return product(c, [](Val a, Val b) { return a * b; });
}

Vals quantized_add(Call& c) {
  const Scale a = scale_of(c, 0, 2);
  const Scale b = scale_of(c, 1, 4);
  const Scale sum = scale_of_sum(a, b, 0x1p14);
  const auto term = [&](Val levels, const Scale& from, Val is_single) {
    return select(is_single, sum.level_of(from.value_of(levels)), widened_levels(levels, from, sum));
  };
  const Val a_is_single = equal(size_of(c[0]), 1);
  const Val b_is_single = logical_and(equal(size_of(c[1]), 1), logical_not(a_is_single));
  return sum.with(term(c[0], a, a_is_single) + term(c[1], b, b_is_single));
}

Vals quantized_bias_add(Call& c) {
  const Scale x = scale_of(c, 0, 2);
  const Scale bias = scale_of(c, 1, 4);
  const Scale sum = scale_of_sum(x, bias, 0x1p17);
  return sum.with(sum.encode(x.decode(c[0])) + (sum.encode(bias.decode(c[1])) + sum.level_of(0)));
}

Vals quantized_relu(Call& c) {
  const Scale scale = scale_of(c, 0, 1);
  const auto level = [&](double x) { return cast(scale.clamped(scale.level_of(x)), c[0].dtype()); };
  const Val y = maximum(c[0], level(0));
  return scale.with(c.op == "QuantizedRelu6" ? minimum(y, level(6)) : y);
}

Vals quantized_pool(Call& c) {
  const Spatial spatial(c, 2);
  const auto pool = c.op == "QuantizedMaxPool" ? max_pool : average_pool;
  const Val y = pool(as_double(c[0]), spatial.pick(c.attrs.ints("ksize"), "a window"), spatial.window());
  constexpr double kAgainstRoundingDown = 1 + 1e-12;
  return scale_of(c, 0, 1).with(y * kAgainstRoundingDown);
}

Vals quantized_concat(Call& c) {
  const size_t count = c.count() / 3;
  const Val low = minimum(reduce_whole(Reduction::min, stack(c.range(1 + count, 1 + 2 * count))), 0);
  const Val high = reduce_whole(Reduction::max, stack(c.range(1 + 2 * count, c.count())));
  const Scale spanning(c[1].dtype(), low, high);
  const Scale whole = is_signed_integer(c[1].dtype())
                          ? Scale(c[1].dtype(), -spanning.magnitude(), spanning.magnitude())
                          : spanning;
  Vals parts;
  for (size_t i = 1; i <= count; ++i) {
    const Scale own(c[i].dtype(), c[i + count], c[i + 2 * count]);
    const Val is_same = logical_and(equal(own.low(), whole.low()), equal(own.high(), whole.high()));
    parts.push_back(select(is_same, c[i], cast(whole.encode(own.decode(c[i])), c[i].dtype())));
  }
  return whole.with(concat(parts, c.known(0, "axis").to_int()));
}

Vals used_bounds(Call& c) {
  const Scale scale = scale_of(c, 0, 1);
  return {minimum(scale.value_of(reduce_whole(Reduction::min, c[0])), 0),
          scale.value_of(reduce_whole(Reduction::max, c[0]))};
}

// In fixed point, with 16 bits of fraction.
Vals requantize(Call& c, const Vals& new_bounds) {
  if (c[0].dtype() != DType::int32) refuse_dtype(c[0].dtype());
  if (const DType dtype = c.attrs.dtype("out_type"); dtype != DType::uint8) refuse_dtype(dtype);
  const Scale from = scale_of(c, 0, 1);
  const Scale to(DType::uint8, new_bounds[0], new_bounds[1]);
  assert_that(logical_and(less_equal(to.low(), 0), less_equal(to.low(), to.high())),
              "the new minimum must be at most zero, and at most the maximum", new_bounds);
  constexpr int64_t kOne = 1 << 16;
  const auto per_width = [&](Val x) { return select(equal(to.width(), 0), 0, x / as_double(to.width())); };
  const auto whole = [](Val x) { return cast(x, DType::int64); };
  const Val factor = whole(per_width(255.0 * kOne * as_double(from.width())));
  const Val inverse_step = as_float(per_width(c.builder.number(255, DType::float64)));
  const Val centre = whole((from.low() + from.high()) / 2 * inverse_step * kOne);
  const Val first = whole(round_half_away(per_width(kOne * (as_double(to.low()) * 255))));
  const Val level = binary(Binary::shift_right, whole(c[0]) * factor, 32) + (centre - first + kOne / 2);
  return to.with(clamp(binary(Binary::shift_right, level, 16), 0, 255));
}

}  // namespace thaw::core
