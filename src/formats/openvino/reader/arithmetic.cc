// Elementwise functions, reductions and products.
#include <cmath>
#include <limits>

#include "formats/openvino/reader/operation.h"
#include "formats/openvino/reader/weights.h"
#include "lower/activations.h"
#include "lower/eight_bit.h"
#include "lower/equations.h"
#include "lower/recipes.h"
#include "ops/matmul.h"
#include "ops/random.h"

namespace thaw::core::openvino {
namespace {

using N = const Operation&;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

void require_numpy_broadcast(N n) { n.choice("auto_broadcast", "numpy none explicit"); }

Val combine(N n, Binary function) {
  require_numpy_broadcast(n);
  return binary(function, n[0], n[1]);
}

Val combine_bits(N n, Binary bitwise, Binary logical) {
  return combine(n, n[0].dtype() == DType::boolean ? logical : bitwise);
}

// OpenVINO rounds a function of integers to the nearest.
Val of_reals(N n, Unary function) {
  if (!is_integer(n[0].dtype())) return unary(function, n[0]);
  return cast(round_half_away(unary(function, cast(n[0], DType::float64))), n[0].dtype());
}

Val rounded(N n, Unary function) { return is_float(n[0].dtype()) ? unary(function, n[0]) : n[0]; }

Val divide(N n) {
  const bool floors = is_integer(n[0].dtype()) && n.flag("m_pythondiv", true);
  return combine(n, floors ? Binary::floor_div : Binary::div);
}

// It has no Square or Rsqrt, which the rewrites look for.
Val power(N n) {
  require_numpy_broadcast(n);
  const Tensor* known = n[1].known_value();
  if (known && known->size() == 1 && is_float(n[0].dtype()) &&
      known->rank() <= std::max(n[0].shape().rank(), 0)) {
    if (known->to_number() == 2) return square(n[0]);
    if (known->to_number() == -1) return reciprocal(n[0]);
    if (known->to_number() == -0.5) return rsqrt(n[0]);
  }
  return pow(n[0], n[1]);
}

Val clamped(N n) {
  double low = n.real("min"), high = n.real("max");
  if (!is_integer(n[0].dtype())) return low == 0 && high == 6 ? relu6(n[0]) : clamp(n[0], low, high);
  // 2^63 itself would not convert.
  const double count = std::ldexp(1, std::min(static_cast<int>(8 * element_size(n[0].dtype())), 63));
  const double least = is_signed_integer(n[0].dtype()) ? -count / 2 : 0;
  Val x = n[0];
  if (low > least) x = maximum(x, std::ceil(std::min(low, least + count - 1)));
  return high < least + count - 1 ? minimum(x, std::floor(std::max(high, least))) : x;
}

// A vector as long as the channels has a slope for each. Any other goes along the last axis.
Val parametric_relu(N n) {
  const Val x = n[0];
  Val slope = n[1];
  if (const Tensor* known = slope.known_value(); known && known->size() == 1)
    return leaky_relu(x, known->to_number());
  if (slope.shape().rank() == 1 && known_rank(x) > 2 && compatible(slope.shape()[0], x.shape()[1])) {
    const Val count = length_of(slope, 0), is_planar = equal(length_of(x, 1), count);
    Vals shape(known_rank(x) - 1, n.index(1));
    shape.front() = select(is_planar, count, 1);
    shape.back() = select(is_planar, 1, count);
    slope = reshape(slope, stack(shape));
  }
  return select(less(x, 0), x * slope, x);
}

Val scaled_elu(N n) {
  const Val x = n[0];
  return as_scalar(n[2]) * select(greater(x, 0), x, as_scalar(n[1]) * unary(Unary::expm1, x));
}

Val is_infinite(N n) {
  const Val never = less(n[0], n[0]);
  return logical_or(n.flag("detect_negative", true) ? equal(n[0], -kInfinity) : never,
                    n.flag("detect_positive", true) ? equal(n[0], kInfinity) : never);
}

Val fake_quantize(N n) {
  require_numpy_broadcast(n);
  const int64_t levels = n.integer("levels");
  require(levels > 1, "it cannot have {} levels", levels);
  const Val x = n[0], low = n[1], high = n[2], first = n[3], last = n[4];
  const Val level = round((x - low) / (high - low) * (levels - 1));
  return select(less_equal(x, minimum(low, high)), first,
                select(greater(x, maximum(low, high)), last, level / (levels - 1) * (last - first) + first));
}

Val reduced(N n, Reduction function, Val x) { return reduce(function, x, n.vector(1), n.flag("keep_dims")); }

Val multiply_matrices(N n) {
  const Val a = n[0], b = n[1];
  const bool turns_a = n.flag("transpose_a") && a.shape().rank() != 1;
  const bool turns_b = n.flag("transpose_b") && b.shape().rank() != 1;
  if (a.shape().rank() != 1 && b.shape().rank() != 1) return matmul(a, b, turns_a, turns_b);
  return matmul_with_vectors(turns_a ? move_axis(a, -1, -2) : a, turns_b ? move_axis(b, -1, -2) : b);
}

Val attention(N n) {
  if (n.inputs.size() > 5) refuse("a sink is not supported");
  const Val query = n[0];
  const Val scale = n.optional(4) ? as_scalar(n[4]) : rsqrt(cast(length_of(query, -1), query.dtype()));
  Val scores = matmul(query * scale, n[1], false, true);
  Val mask = n.optional(3);
  if (n.flag("causal"))
    mask = less_equal(range(length_of(scores, -1)), expand_dims(range(length_of(scores, -2)), 1));
  if (mask) scores = mask.dtype() == DType::boolean ? select(mask, scores, -kInfinity) : scores + mask;
  return matmul(softmax(scores), n[2]);
}

// With a seed these are TensorFlow's numbers, as they are in OpenVINO.
Val random_uniform(N n) {
  constexpr int64_t kBlocksPerSample = 256;
  const DType dtype = n.dtype("output_type", DType::float32);
  n.choice("alignment", "tensorflow");
  const Val shape = n.vector(0), low = as_scalar(n[1]), high = as_scalar(n[2]);
  const Val generator = build(
      op::random_stream, {reduce(Reduction::prod, shape, Ints{0}) * kBlocksPerSample},
      {{"stream", n.layer.name}, {"seed", n.integer("global_seed", 0)}, {"seed2", n.integer("op_seed", 0)}});
  if (is_integer(dtype)) return build(op::random_integers, {generator, shape, low, high}, {{"dtype", dtype}});
  const Attrs attrs{{"distribution", std::string("uniform")}, {"dtype", dtype}};
  return build(op::random_floats, {generator, shape}, attrs) * (high - low) + low;
}

constexpr OpRule kRules[] = {
    {"Abs", [](N n) { return abs(n[0]); }},
    {"Negative", [](N n) { return -n[0]; }},
    {"Sign", [](N n) { return sign(n[0]); }},
    {"Sqrt", [](N n) { return of_reals(n, Unary::sqrt); }},
    {"Exp", [](N n) { return of_reals(n, Unary::exp); }},
    {"Log", [](N n) { return of_reals(n, Unary::log); }},
    {"Sin", [](N n) { return of_reals(n, Unary::sin); }},
    {"Cos", [](N n) { return of_reals(n, Unary::cos); }},
    {"Tan", [](N n) { return of_reals(n, Unary::tan); }},
    {"Asin", [](N n) { return of_reals(n, Unary::asin); }},
    {"Acos", [](N n) { return of_reals(n, Unary::acos); }},
    {"Atan", [](N n) { return of_reals(n, Unary::atan); }},
    {"Sinh", [](N n) { return of_reals(n, Unary::sinh); }},
    {"Cosh", [](N n) { return of_reals(n, Unary::cosh); }},
    {"Tanh", [](N n) { return of_reals(n, Unary::tanh); }},
    {"Asinh", [](N n) { return of_reals(n, Unary::asinh); }},
    {"Acosh", [](N n) { return of_reals(n, Unary::acosh); }},
    {"Atanh", [](N n) { return of_reals(n, Unary::atanh); }},
    {"Erf", [](N n) { return of_reals(n, Unary::erf); }},
    {"Floor", [](N n) { return rounded(n, Unary::floor); }},
    {"Ceiling", [](N n) { return rounded(n, Unary::ceil); }},
    {"Round",
     [](N n) {
       const bool is_even = n.choice("mode", "half_to_even half_away_from_zero") == "half_to_even";
       return is_even || !is_float(n[0].dtype()) ? rounded(n, Unary::round) : round_half_away(n[0]);
     }},
    {"IsNaN", [](N n) { return is_nan(n[0]); }},
    {"IsFinite", [](N n) { return is_finite(n[0]); }},
    {"IsInf", [](N n) { return is_infinite(n); }},
    {"LogicalNot", [](N n) { return logical_not(cast(n[0], DType::boolean)); }},
    {"BitwiseNot",
     [](N n) {
       return unary(n[0].dtype() == DType::boolean ? Unary::logical_not : Unary::bitwise_not, n[0]);
     }},
    {"Convert",
     [](N n) {
       return cast(n[0], computed_type(parse_dtype(n.data().attribute("destination_type").value())));
     }},
    {"ConvertLike", [](N n) { return cast(n[0], n[1].dtype()); }},

    {"ReLU", [](N n) { return relu(n[0]); }},
    {"Sigmoid", [](N n) { return sigmoid(n[0]); }},
    {"Clamp", [](N n) { return clamped(n); }},
    {"Elu", [](N n) { return elu(n[0], n.real("alpha")); }},
    {"Selu", [](N n) { return scaled_elu(n); }},
    {"PReLU", [](N n) { return parametric_relu(n); }},
    {"Gelu", [](N n) { return gelu(n[0], n.choice("approximation_mode", "erf tanh") == "tanh"); }},
    {"Swish", [](N n) { return n[0] * sigmoid(n.optional(1) ? n[0] * as_scalar(n[1]) : n[0]); }},
    {"HSwish", [](N n) { return n[0] * (relu6(n[0] + 3) * (1.0 / 6)); }},
    {"HSigmoid", [](N n) { return relu6(n[0] + 3) * (1.0 / 6); }},
    {"HardSigmoid", [](N n) { return clamp(n[0] * as_scalar(n[1]) + as_scalar(n[2]), 0, 1); }},
    {"Mish", [](N n) { return n[0] * tanh(softplus(n[0])); }},
    {"SoftPlus", [](N n) { return softplus(n[0]); }},
    {"SoftSign", [](N n) { return softsign(n[0]); }},

    {"Add", [](N n) { return combine(n, Binary::add); }},
    {"Subtract", [](N n) { return combine(n, Binary::sub); }},
    {"Multiply", [](N n) { return combine(n, Binary::mul); }},
    {"Divide", [](N n) { return divide(n); }},
    {"Mod", [](N n) { return combine(n, Binary::mod); }},
    {"FloorMod", [](N n) { return combine(n, Binary::floor_mod); }},
    {"Power", [](N n) { return power(n); }},
    {"SquaredDifference", [](N n) { return square(combine(n, Binary::sub)); }},
    {"Minimum", [](N n) { return combine(n, Binary::minimum); }},
    {"Maximum", [](N n) { return combine(n, Binary::maximum); }},
    {"Equal", [](N n) { return combine(n, Binary::equal); }},
    {"NotEqual LogicalXor Xor", [](N n) { return combine(n, Binary::not_equal); }},
    {"Less", [](N n) { return combine(n, Binary::less); }},
    {"LessEqual", [](N n) { return combine(n, Binary::less_equal); }},
    {"Greater", [](N n) { return combine(n, Binary::greater); }},
    {"GreaterEqual", [](N n) { return combine(n, Binary::greater_equal); }},
    {"LogicalAnd", [](N n) { return combine(n, Binary::logical_and); }},
    {"LogicalOr", [](N n) { return combine(n, Binary::logical_or); }},
    {"BitwiseAnd", [](N n) { return combine_bits(n, Binary::bitwise_and, Binary::logical_and); }},
    {"BitwiseOr", [](N n) { return combine_bits(n, Binary::bitwise_or, Binary::logical_or); }},
    {"BitwiseXor", [](N n) { return combine_bits(n, Binary::bitwise_xor, Binary::not_equal); }},
    {"BitwiseLeftShift", [](N n) { return combine(n, Binary::shift_left); }},
    {"BitwiseRightShift", [](N n) { return combine(n, Binary::shift_right); }},
    {"Select",
     [](N n) {
       require_numpy_broadcast(n);
       return select(n[0], n[1], n[2]);
     }},
    {"FakeQuantize", [](N n) { return fake_quantize(n); }},

    {"ReduceSum", [](N n) { return reduced(n, Reduction::sum, n[0]); }},
    {"ReduceMean", [](N n) { return reduced(n, Reduction::mean, n[0]); }},
    {"ReduceProd", [](N n) { return reduced(n, Reduction::prod, n[0]); }},
    {"ReduceMin", [](N n) { return reduced(n, Reduction::min, n[0]); }},
    {"ReduceMax", [](N n) { return reduced(n, Reduction::max, n[0]); }},
    {"ReduceLogicalAnd", [](N n) { return reduced(n, Reduction::all, n[0]); }},
    {"ReduceLogicalOr", [](N n) { return reduced(n, Reduction::any, n[0]); }},
    {"ReduceL1", [](N n) { return reduced(n, Reduction::sum, abs(n[0])); }},
    {"ReduceL2", [](N n) { return sqrt(reduced(n, Reduction::sum, square(n[0]))); }},
    {"CumSum",
     [](N n) {
       return cumulative(Reduction::sum, n[0], n.scalar(1, 0, DType::int64), n.flag("exclusive"),
                         n.flag("reverse"));
     }},
    {"MatMul", [](N n) { return multiply_matrices(n); }},
    {"Einsum", [](N n) { return general_einsum(n.data().attribute("equation").value(), n.inputs); }},
    {"ScaledDotProductAttention", [](N n) { return attention(n); }},
    {"RandomUniform", [](N n) { return random_uniform(n); }},
};

}  // namespace

OpRules arithmetic_rules() { return kRules; }

}  // namespace thaw::core::openvino
