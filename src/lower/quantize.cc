// Quantisation, as plain arithmetic. Each formula keeps the order of TensorFlow's operations: another order
// rounds differently, and moves values that lie between two steps to the other one.
#include "base/text.h"
#include "lower/axes.h"
#include "lower/eight_bit.h"
#include "lower/families.h"
#include "ops/assertion.h"
#include "ops/elementwise.h"
#include "ops/order.h"
#include "ops/range.h"
#include "ops/shape.h"
#include "ops/widen.h"

namespace thaw::core {
namespace {

constexpr int64_t kNoAxis = -1;

struct Interval {
  Val low;
  Val high;

  Val width() const { return high - low; }
  Val clamped(Val x) const { return clamp(x, low, high); }
};

Val round_as(const std::string& mode, Val x) {
  if (mode == "HALF_TO_EVEN") return round(x);
  if (mode == "HALF_UP") return floor(x + 0.5);
  require(mode == "HALF_AWAY_FROM_ZERO", "there is no rounding mode {}", quote(mode));
  return round_half_away(x);
}

// Bounds that are given for each index of the node's axis, in a shape that is broadcast along the others.
Interval along_axis(Call& c, const Interval& bounds) {
  const int64_t axis = c.integer("axis", kNoAxis);
  if (axis == kNoAxis) return {reshape(bounds.low, Ints{}), reshape(bounds.high, Ints{})};
  require(axis >= 0, "the axis cannot be {}", axis);
  const Val rank = rank_of(c[0]) - axis;
  return {extend_to_rank(bounds.low, rank), extend_to_rank(bounds.high, rank)};
}

Interval given_bounds(Call& c) {
  assert_that(logical_not(reduce_whole(Reduction::any, greater(c[1], c[2]))),
              "the minimum is above the maximum", {c[1], c[2]});
  return along_axis(c, {c[1], c[2]});
}

Interval measured_bounds(Call& c) {
  const int64_t axis = c.integer("axis", kNoAxis);
  Val axes = range(rank_of(c[0]));
  if (axis != kNoAxis) {
    const Val index = range(rank_of(c[0]) - 1);
    axes = select(less(index, axis), index, index + 1);
  }
  return along_axis(c, {reduce(Reduction::min, c[0], axes), reduce(Reduction::max, c[0], axes)});
}

Interval attribute_bounds(Call& c, std::string_view low, std::string_view high, double fallback) {
  return {c.builder.number(c.real(low, -fallback), c[0].dtype()),
          c.builder.number(c.real(high, fallback), c[0].dtype())};
}

// The factor that takes `bound` to `level`; the largest number if they lie on different sides of zero.
Val factor_to_reach(Val level, Val bound) {
  return select(greater(level * bound, 0), level / bound,
                level.builder().constant(highest_finite(level.dtype())));
}

// The bounds are nudged so that zero is exactly one of the levels.
Val fake_quant(Call& c, const Interval& bounds) {
  const int64_t bits = c.integer("num_bits", 8);
  require(bits >= 2 && bits <= 16, "num_bits must be from 2 to 16, and is {}", bits);
  const int lowest = c.flag("narrow_range", false) ? 1 : 0;
  const int highest = (1 << bits) - 1;
  const Val step = bounds.width() / (highest - lowest);
  const Val inverse_step = (highest - lowest) / bounds.width();
  const Val zero_level = round_half_away(clamp(lowest - bounds.low / step, lowest, highest));
  const Interval nudged{(lowest - zero_level) * step, (highest - zero_level) * step};
  const Val shifted = nudged.clamped(c[0]) - nudged.low;
  const Val levels = c.op == "FakeQuantWithMinMaxVars" ? shifted / step : shifted * inverse_step;
  const Val result = floor(levels - floor(-nudged.low * inverse_step + 0.5) + 0.5) * step;
  const Val is_unset = logical_and(equal(bounds.low, 0), equal(bounds.high, 0));
  const Tensor* known = is_unset.known_value();
  return known && std::ranges::count(known->elements<bool>(), true) == 0 ? result
                                                                         : select(is_unset, 0, result);
}

Val fake_quant_args(Call& c) {
  require(c.real("min", -6) < c.real("max", 6), "min must be less than max");
  return fake_quant(c, attribute_bounds(c, "min", "max", 6));
}

Interval levels_of_bits(Call& c) {
  const Val bits = c.op.ends_with("V3") ? cast(c[3], DType::int64)
                                        : c.builder.constant(Tensor::scalar(c.integer("num_bits", 8)));
  const bool is_signed = c.flag("signed_input", true);
  assert_that(logical_and(greater(bits, 0), less(bits, is_signed ? 62 : 63)), "num_bits is out of range",
              {bits});
  const Val count = binary(Binary::shift_left, 1, is_signed ? bits - 1 : bits);
  const Val lowest = is_signed ? (c.flag("narrow_range", false) ? 1 : 0) - count : count - count;
  return {cast(lowest, c[0].dtype()), cast(count - 1, c[0].dtype())};
}

// Zero stays zero, and the bound that needs the coarser step decides it.
Val quantize_and_dequantize(Call& c) {
  const bool is_given = c.flag("range_given", c.op.ends_with("V3"));
  const Interval bounds = !is_given       ? measured_bounds(c)
                          : c.count() > 1 ? given_bounds(c)
                                          : attribute_bounds(c, "input_min", "input_max", 0);
  const Interval levels = levels_of_bits(c);
  const Val low_factor = factor_to_reach(levels.low, bounds.low);
  const Val high_factor = factor_to_reach(levels.high, bounds.high);
  const Val low_decides = less(low_factor, high_factor);
  const Val step = select(low_decides, bounds.low / levels.low, bounds.high / levels.high);
  const Interval used{select(low_decides, bounds.low, levels.low * step),
                      select(low_decides, levels.high * step, bounds.high)};
  const Val scaled = (is_given ? used.clamped(c[0]) : c[0]) * minimum(low_factor, high_factor);
  return round_as(c.text("round_mode", "HALF_TO_EVEN"), scaled) * step;
}

enum class Mode { min_combined, min_first, scaled };

// How floats map to the levels of an integer type.
struct Encoding {
  Encoding(Call& c, DType dtype) {
    require(is_integer(dtype) && element_size(dtype) <= 4, "{} is not a quantised type", dtype);
    const std::string name = c.text("mode", "MIN_COMBINED");
    require(name == "MIN_COMBINED" || name == "MIN_FIRST" || name == "SCALED", "there is no mode {}",
            quote(name));
    mode = name == "SCALED" ? Mode::scaled : name == "MIN_FIRST" ? Mode::min_first : Mode::min_combined;
    lowest =
        lowest_finite(dtype).to_number() + (mode == Mode::scaled && c.flag("narrow_range", false) ? 1 : 0);
    highest = highest_finite(dtype).to_number();
  }

  Mode mode;
  double lowest;
  double highest;
};

// The bounds always include zero, and are kept apart.
Interval widened_bounds(Call& c) {
  const Interval given = given_bounds(c);
  const Val least_width =
      maximum(maximum(abs(given.low), abs(given.high)), 1) * c.real("ensure_minimum_range", 0.01F);
  const Val low = minimum(given.low, 0);
  return {low, maximum(maximum(given.high, low + least_width), 0)};
}

Vals quantize(Call& c) {
  const DType dtype = c.attrs.dtype("T");
  const auto [mode, lowest, highest] = Encoding(c, dtype);
  Interval bounds = widened_bounds(c);
  Val levels;
  if (mode == Mode::scaled) {
    const Val factor = minimum(factor_to_reach(c.builder.number(lowest, DType::float32), bounds.low),
                               factor_to_reach(c.builder.number(highest, DType::float32), bounds.high));
    bounds = {lowest / factor, highest / factor};
    levels = round_as(c.text("round_mode", "HALF_AWAY_FROM_ZERO"), bounds.clamped(c[0]) * factor);
  } else if (const Val factor = (highest - lowest) / bounds.width(); mode == Mode::min_first) {
    levels = round_half_away(c[0] * factor) - (round_half_away(bounds.low * factor) - lowest);
  } else {
    levels = (bounds.clamped(c[0]) - bounds.low) * factor;
    levels = lowest < 0 ? round_half_away(levels + lowest) : levels + 0.5;
  }
  constexpr double kLastFloatInInt32 = 0x1.fffffep30;
  const Ints shape = c.integer("axis", kNoAxis) == kNoAxis ? Ints{} : Ints{-1};
  return {cast(clamp(levels, lowest, std::min(highest, kLastFloatInInt32)), dtype),
          reshape(bounds.low, shape), reshape(bounds.high, shape)};
}

Val dequantize(Call& c) {
  const auto [mode, lowest, highest] = Encoding(c, c[0].dtype());
  const Interval bounds = along_axis(c, {c[1], c[2]});
  const Val levels = cast(c[0], DType::float32);
  if (mode == Mode::scaled) {
    return levels *
           (lowest < 0 ? maximum(bounds.low / lowest, bounds.high / highest) : bounds.high / highest);
  }
  const Val step = bounds.width() / (highest - lowest);
  if (mode == Mode::min_combined) return (levels - lowest) * step + bounds.low;
  const Val low =
      select(equal(bounds.low, bounds.high), bounds.low, round_half_away(bounds.low / step) * step);
  return low - lowest * step + levels * step;
}

// The number of boundaries that a value is not below.
Val bucketize(Call& c) {
  const auto& boundaries = c.attrs.get<std::vector<double>>("boundaries");
  require(std::ranges::is_sorted(boundaries), "the boundaries are not sorted");
  const DType dtype = c[0].dtype() == DType::float64 ? DType::float64 : DType::float32;
  const Val limits = c.builder.constant(convert(Tensor::of({1, std::ssize(boundaries)}, boundaries), dtype));
  return reshape(search_sorted(limits, reshape(cast(c[0], dtype), {1, -1}), true), shape_of(c[0]));
}

constexpr Lowering kLowerings[] = {
    {"FakeQuantWithMinMaxArgs", [](Call& c) { return fake_quant_args(c); }},
    {"FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel",
     [](Call& c) { return fake_quant(c, {c[1], c[2]}); }},
    {"QuantizeAndDequantize QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4",
     [](Call& c) { return quantize_and_dequantize(c); }},
    {"QuantizeV2", [](Call& c) { return quantize(c); }},
    {"Dequantize", [](Call& c) { return cast(dequantize(c), c.dtype("dtype", DType::float32)); }},
    {"Bucketize", [](Call& c) { return bucketize(c); }},

    {"QuantizedConv2D", [](Call& c) { return quantized_conv(c); }},
    {"QuantizedMatMul", [](Call& c) { return quantized_matmul(c); }},
    {"QuantizedMul", [](Call& c) { return quantized_mul(c); }},
    {"QuantizedAdd", [](Call& c) { return quantized_add(c); }},
    {"QuantizedBiasAdd", [](Call& c) { return quantized_bias_add(c); }},
    {"QuantizedRelu QuantizedRelu6", [](Call& c) { return quantized_relu(c); }},
    {"QuantizedMaxPool QuantizedAvgPool", [](Call& c) { return quantized_pool(c); }},
    {"QuantizedConcat", [](Call& c) { return quantized_concat(c); }},
    {"QuantizedReshape", [](Call& c) { return Vals{reshape(c[0], c[1]), c[2], c[3]}; }},
    {"RequantizationRange", [](Call& c) { return used_bounds(c); }},
    {"Requantize", [](Call& c) { return requantize(c, {c[3], c[4]}); }},
    {"QuantizeDownAndShrinkRange", [](Call& c) { return requantize(c, used_bounds(c)); }},
};

}  // namespace

Family quantize_lowerings() { return kLowerings; }

}  // namespace thaw::core
