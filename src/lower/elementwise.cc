// Arithmetic, comparisons, activations and casts.
#include "ops/elementwise.h"

#include "lower/axes.h"
#include "lower/families.h"
#include "lower/recipes.h"
#include "ops/assertion.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/range.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "ops/slice.h"
#include "ops/widen.h"

namespace thaw::core {
namespace {

template <Unary kFunction>
constexpr auto kUnary = [](Call& c) { return unary(kFunction, c[0]); };

template <Binary kFunction>
constexpr auto kBinary = [](Call& c) { return binary(kFunction, c[0], c[1]); };

template <Unary kFunction>
constexpr auto kRounding = [](Call& c) { return is_integer(c[0].dtype()) ? c[0] : unary(kFunction, c[0]); };

bool can_broadcast(const Shape& a, const Shape& b) {
  for (int axis = -std::min(a.rank(), b.rank()); axis < 0; ++axis) {
    if (a[axis] != 1 && b[axis] != 1 && !compatible(a[axis], b[axis])) return false;
  }
  return true;
}

Val compare(Call& c, Binary function) {
  if (!c.flag("incompatible_shape_error", true) && !can_broadcast(c[0].shape(), c[1].shape())) {
    return c.builder.constant(Tensor::scalar(function == Binary::not_equal));
  }
  return binary(function, c[0], c[1]);
}

Val truncate_div(Call& c) {
  const Val quotient = c[0] / c[1];
  return is_float(quotient.dtype()) ? select(less(quotient, 0), ceil(quotient), floor(quotient)) : quotient;
}

Val squared_difference(Call& c) {
  const Val difference = c[0] - c[1];
  return is_complex(difference.dtype()) ? conj(difference) * difference : square(difference);
}

Val add_n(Call& c) {
  Val sum = c[0];
  for (size_t i = 1; i < c.count(); ++i) sum = sum + c[i];
  return sum;
}

// The first Select takes a vector as a condition for each row.
Val select_rows(Call& c) {
  const Val ranked = c[1].shape().has_rank() ? c[1] : c[2];
  const int rank = c[0].shape().rank();
  const bool is_aligned = rank == 0 || rank > 1 || (rank == 1 && ranked.shape().rank() == 1);
  return select(is_aligned ? c[0] : extend_to_rank(c[0], rank_of(ranked)), c[1], c[2]);
}

Val bias_add(Call& c) {
  const int rank = c[0].shape().rank();
  require(c[1].shape().rank() == 1 || !c[1].shape().has_rank(), "a bias cannot have the shape {}",
          c[1].shape());
  if (!c.text("data_format", "NHWC").starts_with("NC") || rank == 2) return c[0] + c[1];
  if (rank < 0) return c[0] + extend_to_rank(c[1], rank_of(c[0]) - 1);
  return to_channels_first(to_channels_last(c[0], rank) + c[1], rank);
}

// Clears the bits that a cast to `dtype` would round away.
Val truncate_mantissa(Val x, DType dtype) {
  const int excess = mantissa_bits(x.dtype()) - mantissa_bits(dtype);
  if (excess <= 0 || element_size(x.dtype()) == 2) return x;
  const Val bits = bitcast(x, mantissa_bits(x.dtype()) == 52 ? DType::int64 : DType::int32);
  const Val cleared = bitcast(binary(Binary::bitwise_and, bits, int64_t{-1} << excess), x.dtype());
  return select(equal(x, x), cleared, x);
}

Val lower_cast(Call& c) {
  const auto has_mantissa = [](DType dtype) { return is_float(dtype) || is_complex(dtype); };
  const DType dtype = c.attrs.dtype("DstT");
  const bool truncates = c.flag("Truncate", false) && has_mantissa(c[0].dtype()) && has_mantissa(dtype);
  return cast(truncates ? truncate_mantissa(c[0], dtype) : c[0], dtype);
}

// Booleans are packed as they are, whatever the threshold.
Val compare_and_bitpack(Call& c) {
  const Val bits = cast(c[0].dtype() == DType::boolean ? c[0] : greater(c[0], c[1]), DType::uint8);
  const Val shape = shape_of(bits);
  const Val octets =
      concat({slice_axis(shape, 0, 0, -1), slice_axis(shape, 0, -1) / 8, c.builder.ints({8})}, 0);
  const Val weights = c.builder.ints({128, 64, 32, 16, 8, 4, 2, 1}, DType::uint8);
  return reduce(Reduction::sum, reshape(bits, octets) * weights, Ints{-1});
}

Val cross(Call& c) {
  const auto next = [&](Val x) {
    require(compatible(x.shape()[-1], 3), "a cross product needs vectors of 3 elements, not {}", x.shape());
    assert_that(equal(dim(x, -1), 3), "a cross product needs vectors of 3 elements");
    return gather(x, c.builder.ints({1, 2, 0}), -1);
  };
  return next(c[0] * next(c[1]) - next(c[0]) * c[1]);
}

Val lin_space(Call& c) {
  assert_that(greater(c[2], 0), "the number of points must be positive", {c[2]});
  const Val last = maximum(c[2] - 1, 1);
  const Val index = range(c[2]);
  const Val step = (c[1] - c[0]) / cast(last, c[0].dtype());
  return select(equal(index, last), c[1], c[0] + step * cast(index, step.dtype()));
}

constexpr Lowering kLowerings[] = {
    {"Abs ComplexAbs", kUnary<Unary::abs>},
    {"Neg", kUnary<Unary::neg>},
    {"Sign", kUnary<Unary::sign>},
    {"Square", kUnary<Unary::square>},
    {"Sqrt", kUnary<Unary::sqrt>},
    {"Rsqrt", kUnary<Unary::rsqrt>},
    {"Reciprocal Inv", [](Call& c) { return is_integer(c[0].dtype()) ? 1 / c[0] : reciprocal(c[0]); }},
    {"Exp", kUnary<Unary::exp>},
    {"Expm1", kUnary<Unary::expm1>},
    {"Log", kUnary<Unary::log>},
    {"Log1p", kUnary<Unary::log1p>},
    {"Sin", kUnary<Unary::sin>},
    {"Cos", kUnary<Unary::cos>},
    {"Tan", kUnary<Unary::tan>},
    {"Asin", kUnary<Unary::asin>},
    {"Acos", kUnary<Unary::acos>},
    {"Atan", kUnary<Unary::atan>},
    {"Sinh", kUnary<Unary::sinh>},
    {"Cosh", kUnary<Unary::cosh>},
    {"Tanh", kUnary<Unary::tanh>},
    {"Asinh", kUnary<Unary::asinh>},
    {"Acosh", kUnary<Unary::acosh>},
    {"Atanh", kUnary<Unary::atanh>},
    {"Erf", kUnary<Unary::erf>},
    {"Erfc", kUnary<Unary::erfc>},
    {"Floor", kRounding<Unary::floor>},
    {"Ceil", kRounding<Unary::ceil>},
    {"Round Rint", kRounding<Unary::round>},
    {"IsNan", kUnary<Unary::is_nan>},
    {"IsInf", kUnary<Unary::is_inf>},
    {"IsFinite", kUnary<Unary::is_finite>},

    {"Sigmoid", kUnary<Unary::sigmoid>},
    {"Relu", kUnary<Unary::relu>},
    {"Relu6", kUnary<Unary::relu6>},
    {"LeakyRelu", [](Call& c) { return leaky_relu(c[0], c.real("alpha", 0.2F)); }},
    {"Elu", kUnary<Unary::elu>},
    {"Selu", kUnary<Unary::selu>},
    {"Softplus", kUnary<Unary::softplus>},
    {"Softsign", [](Call& c) { return softsign(c[0]); }},

    {"Add AddV2", kBinary<Binary::add>},
    {"AddN AccumulateNV2", [](Call& c) { return add_n(c); }},
    {"BiasAdd BiasAddV1", [](Call& c) { return bias_add(c); }},
    {"Sub", kBinary<Binary::sub>},
    {"Mul", kBinary<Binary::mul>},
    {"Div RealDiv", kBinary<Binary::div>},
    {"FloorDiv", [](Call& c) { return floor_div(c[0], c[1]); }},
    {"TruncateDiv", [](Call& c) { return truncate_div(c); }},
    {"Mod TruncateMod", kBinary<Binary::mod>},
    {"FloorMod", kBinary<Binary::floor_mod>},
    {"Pow", kBinary<Binary::pow>},
    {"Minimum", kBinary<Binary::minimum>},
    {"Maximum", kBinary<Binary::maximum>},
    {"ClipByValue", [](Call& c) { return clamp(c[0], c[1], c[2]); }},
    {"Atan2", kBinary<Binary::atan2>},
    {"NextAfter", kBinary<Binary::next_after>},
    {"SquaredDifference", [](Call& c) { return squared_difference(c); }},
    {"DivNoNan", [](Call& c) { return select(equal(c[1], 0), 0, c[0] / c[1]); }},
    {"MulNoNan", [](Call& c) { return select(equal(c[1], 0), 0, c[0] * c[1]); }},
    {"Xdivy", [](Call& c) { return select(equal(c[0], 0), 0, c[0] / c[1]); }},
    {"Xlogy", [](Call& c) { return select(equal(c[0], 0), 0, c[0] * log(c[1])); }},
    {"Xlog1py", [](Call& c) { return select(equal(c[0], 0), 0, c[0] * log1p(c[1])); }},
    {"Cross", [](Call& c) { return cross(c); }},

    {"Equal", [](Call& c) { return compare(c, Binary::equal); }},
    {"NotEqual", [](Call& c) { return compare(c, Binary::not_equal); }},
    {"ApproximateEqual", [](Call& c) { return less_equal(abs(c[0] - c[1]), c.real("tolerance", 1e-5F)); }},
    {"Less", kBinary<Binary::less>},
    {"LessEqual", kBinary<Binary::less_equal>},
    {"Greater", kBinary<Binary::greater>},
    {"GreaterEqual", kBinary<Binary::greater_equal>},
    {"LogicalNot", kUnary<Unary::logical_not>},
    {"LogicalAnd", kBinary<Binary::logical_and>},
    {"LogicalOr", kBinary<Binary::logical_or>},
    {"Select", [](Call& c) { return select_rows(c); }},
    {"SelectV2", [](Call& c) { return select(c[0], c[1], c[2]); }},

    {"Invert", kUnary<Unary::bitwise_not>},
    {"PopulationCount", kUnary<Unary::popcount>},
    {"BitwiseAnd", kBinary<Binary::bitwise_and>},
    {"BitwiseOr", kBinary<Binary::bitwise_or>},
    {"BitwiseXor", kBinary<Binary::bitwise_xor>},
    {"LeftShift", kBinary<Binary::shift_left>},
    {"RightShift", kBinary<Binary::shift_right>},
    {"CompareAndBitpack", [](Call& c) { return compare_and_bitpack(c); }},

    {"Complex", kBinary<Binary::complex>},
    {"Real", kUnary<Unary::real>},
    {"Imag", kUnary<Unary::imag>},
    {"Angle", kUnary<Unary::angle>},
    {"Conj", [](Call& c) { return conj(c[0]); }},

    {"Cast", [](Call& c) { return lower_cast(c); }},
    {"Bitcast", [](Call& c) { return bitcast(c[0], c.attrs.dtype("type")); }},

    {"Range", [](Call& c) { return range(c[0], c[1], c[2]); }},
    {"LinSpace", [](Call& c) { return lin_space(c); }},
};

}  // namespace

Family elementwise_lowerings() { return kLowerings; }

}  // namespace thaw::core
