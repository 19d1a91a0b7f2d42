// Elementwise functions that other formats lack, or define in another way.
#include <numbers>

#include "formats/export/recipes.h"
#include "ops/matmul.h"
#include "ops/quantize.h"
#include "rewrite/match.h"

namespace thaw::core::exporting {
namespace {

int64_t bit_count(Val x) { return static_cast<int64_t>(8 * element_size(x.dtype())); }

// Kahan's forms, in which the rounding error of 1 + x cancels.
Val exact_log1p(Val x) {
  const Val sum = x + 1;
  return select(logical_or(equal(sum, 1), equal(x, kInfinity)), x, log(sum) * (x / (sum - 1)));
}

Val exact_expm1(Val x) {
  const Val power = exp(x);
  return select(equal(power, 1), x, select(less(abs(x), 1), (power - 1) * x / log(power), power - 1));
}

// Abramowitz and Stegun's 7.1.14, a continued fraction, takes over where 1 - erf(x) has few digits left.
Val exact_erfc(Val x) {
  constexpr double kTailStart = 1.5;
  constexpr int kTerms = 20;
  const Val far = maximum(x, kTailStart);
  Val fraction = far;
  for (int term = kTerms; term > 0; --term) fraction = far + 0.5 * term / fraction;
  return select(greater(x, kTailStart), exp(-(far * far)) * std::numbers::inv_sqrtpi / fraction, 1 - erf(x));
}

// As in GELU, where the tail is as good as zero.
bool only_scales(const Value& value) {
  return std::ranges::all_of(value.users(), [](const Node* user) { return is_binary(user, Binary::mul); });
}

Val popcount(Val x) {
  Val count;
  for (int64_t bit = 0; bit < bit_count(x); ++bit) {
    const Val mask = cast(x.builder().constant(Tensor::scalar(uint64_t{1} << bit)), x.dtype());
    const Val one = cast(not_equal(binary(Binary::bitwise_and, x, mask), 0), DType::int32);
    count = count ? count + one : one;
  }
  return cast(count, DType::uint8);
}

Replacement expand_integer_unary(Unary function, Val x) {
  using enum Unary;
  if (function == floor || function == ceil || function == round) return x;
  if (function == relu) return maximum(x, 0);
  if (function == relu6) return clamp(x, 0, 6);
  if (function == square) return x * x;
  if (function == reciprocal) return 1 / x;
  if (function == popcount) return exporting::popcount(x);
  return {};
}

Replacement expand_unary(const Site& s) {
  const Val x = s[0];
  const Unary function = unary_function(s.attrs);
  if (is_integer(x.dtype())) return expand_integer_unary(function, x);
  if (!is_float(x.dtype())) return {};
  switch (function) {
    case Unary::square:
      return x * x;
    case Unary::rsqrt:
      return reciprocal(sqrt(x));
    case Unary::expm1:
      return exact_expm1(x);
    case Unary::log1p:
      return exact_log1p(x);
    case Unary::erfc:
      return only_scales(*s.node.output()) ? 1 - erf(x) : exact_erfc(x);
    case Unary::is_inf:
      return equal(abs(x), kInfinity);
    case Unary::is_finite:
      return less(abs(x), kInfinity);
    default:
      return {};
  }
}

// Whether a remainder with the sign of the dividend is not the one with the sign of the divisor.
Val has_other_sign(Val remainder, Val divisor) {
  return logical_and(not_equal(remainder, 0), not_equal(less(remainder, 0), less(divisor, 0)));
}

// Other engines take integer powers in floating point, which loses their low bits.
Val integer_power(Val base, Val exponent) {
  const Val one = base.builder().number(1, base.dtype());
  Val power = broadcast_to(one, broadcast_shapes(dims(base), dims(exponent)));
  const Tensor* known = exponent.known_value();
  int64_t most = (int64_t{1} << (bit_count(base) - 2)) - 1 + (int64_t{1} << (bit_count(base) - 2));
  if (known && known->size() > 0) most = std::ranges::max(known->to_ints());
  for (; most > 0; most /= 2) {
    power = power * select(equal(floor_mod(exponent, 2), 1), base, one);
    base = base * base;
    exponent = exponent / 2;
  }
  return power;
}

Val atan2(Val y, Val x) {
  constexpr double kPi = std::numbers::pi;
  // The reciprocal tells -0 from 0.
  const auto is_negative = [](Val value) { return less(value + 1 / value, 0); };
  const auto unit = [&](Val value) { return 1 - 2 * cast(is_negative(value), value.dtype()); };
  const Val slope =
      select(equal(y, 0), select(is_nan(x), x, y), select(equal(abs(x), abs(y)), unit(x) * unit(y), y / x));
  const Val angle = unary(Unary::atan, slope);
  return select(is_negative(x), angle + kPi * unit(y), angle);
}

Val shift(Val x, Val distance, bool is_left) {
  const int64_t last = bit_count(x) - 1;
  std::vector<uint64_t> powers;
  for (int64_t bit = 0; bit <= last; ++bit) powers.push_back(uint64_t{1} << bit);
  const Val table = cast(x.builder().constant(Tensor::of<uint64_t>({last + 1}, powers)), x.dtype());
  const Val bits = as_long(clamp(distance, 0, last));
  if (is_left) return x * gather(table, bits);
  if (!is_signed_integer(x.dtype())) return x / gather(table, bits);
  // The highest power is negative, so that shift takes two steps.
  const Val first = minimum(bits, last - 1);
  return floor_div(floor_div(x, gather(table, first)), gather(table, bits - first));
}

Replacement expand_binary(const Site& s) {
  const Val a = s[0], b = s[1];
  const bool is_whole = is_integer(a.dtype());
  if (!is_whole && !is_float(a.dtype())) return {};
  switch (binary_function(s.attrs)) {
    case Binary::floor_div: {
      if (!is_whole) return floor(a / b);
      const Val quotient = a / b;
      if (!is_signed_integer(a.dtype())) return quotient;
      return quotient - cast(has_other_sign(a - quotient * b, b), a.dtype());
    }
    case Binary::mod:
      return is_whole ? Replacement(a - a / b * b) : Replacement();
    case Binary::floor_mod: {
      if (is_whole) return {};
      const Val remainder = binary(Binary::mod, a, b);
      return select(has_other_sign(remainder, b), remainder + b, remainder);
    }
    case Binary::pow:
      return is_whole ? Replacement(integer_power(a, b)) : Replacement();
    case Binary::atan2:
      return atan2(a, b);
    case Binary::shift_left:
      return shift(a, b, true);
    case Binary::shift_right:
      return shift(a, b, false);
    default:
      return {};
  }
}

// Adding the step again and again, as other engines do, adds up its rounding errors.
Replacement expand_range(const Site& s) {
  if (!is_float(s.result().dtype)) return {};
  const DType wide = s.result().dtype == DType::float64 ? DType::float64 : DType::float32;
  const Val start = cast(s[0], wide), step = cast(s[2], wide);
  const Val count = reshape(as_long(ceil(abs((cast(s[1], wide) - start) / step))), Ints{});
  return cast(start + cast(range(count), wide) * step, s.result().dtype);
}

Replacement expand_matmul(const Site& s) {
  const bool turns_a = s.attrs.flag("transpose_a"), turns_b = s.attrs.flag("transpose_b");
  if (!turns_a && !turns_b) return {};
  const auto turned = [](Val x) { return move_axis(x, known_rank(x) - 1, known_rank(x) - 2); };
  return matmul(turns_a ? turned(s[0]) : s[0], turns_b ? turned(s[1]) : s[1]);
}

// Weights of float16 are folded, so that they can be laid out and scaled, and are narrowed again at the end.
Replacement expand_widen_weights(const Site& s) {
  if (s.count() == 1) return as_float(s[0]);
  return build(scaled_weights, {s[0], s[1]}, {{"axis", known_rank(s[0]) - 1}});
}

Replacement transpose_scaled_weights(const Site& s) {
  const Node* scaling = s.node.input(0)->produced_by(scaled_weights);
  const std::optional<Ints> order = known_ints(s.node.input(1));
  if (!scaling || !order) return {};
  const auto place = std::ranges::find(*order, scaling->attrs().integer("axis"));
  if (place == order->end()) return {};
  const Vals operands = inputs_of(*scaling, s.builder);
  return build(scaled_weights, {transpose(operands[0], *order), operands[1]},
               {{"axis", place - order->begin()}});
}

// Many ops of other engines fail on an empty tensor, and none need compute one.
Replacement replace_empty_results(Node& node, Builder& builder) {
  const auto is_empty = [](const auto& output) {
    return !is_object(output->type.dtype) && output->type.shape.is_static() && output->type.shape.size() == 0;
  };
  if (node.effects() != 0 || !std::ranges::all_of(node.outputs(), is_empty)) return {};
  Vals empties;
  for (const auto& output : node.outputs()) {
    empties.push_back(builder.constant(Tensor::zeros(output->type.dtype, output->type.shape)));
  }
  return empties;
}

}  // namespace

Rules arithmetic_rules() {
  return {
      {"replace_empty_results", nullptr, replace_empty_results},
      {"expand_unary", &op::unary, expanding<expand_unary>},
      {"expand_binary", &op::binary, expanding<expand_binary>},
      {"expand_matmul", &op::matmul, expanding<expand_matmul>},
      {"expand_widen_weights", &op::widen_weights, expanding<expand_widen_weights>},
      {"transpose_scaled_weights", &op::transpose, expanding<transpose_scaled_weights>},
      {"expand_range", &op::range, expanding<expand_range>},
  };
}

}  // namespace thaw::core::exporting
