#include <bit>
#include <cmath>

#include "base/parallel.h"
#include "ops/elementwise.h"
#include "ops/function_table.h"
#include "ops/widen.h"

namespace thaw::core {
namespace {

constexpr FunctionRow<Unary> kFunctions[] = {
    {Unary::abs, "abs", kNumbers},
    {Unary::neg, "neg", kNumbers},
    {Unary::sign, "sign", kNumbers},
    {Unary::square, "square", kNumbers},
    {Unary::sqrt, "sqrt", kInexact},
    {Unary::rsqrt, "rsqrt", kInexact},
    {Unary::reciprocal, "reciprocal", kInexact},
    {Unary::exp, "exp", kInexact},
    {Unary::expm1, "expm1", kInexact},
    {Unary::log, "log", kInexact},
    {Unary::log1p, "log1p", kInexact},
    {Unary::sin, "sin", kInexact},
    {Unary::cos, "cos", kInexact},
    {Unary::tan, "tan", kInexact},
    {Unary::asin, "asin", kInexact},
    {Unary::acos, "acos", kInexact},
    {Unary::atan, "atan", kInexact},
    {Unary::sinh, "sinh", kInexact},
    {Unary::cosh, "cosh", kInexact},
    {Unary::tanh, "tanh", kInexact},
    {Unary::asinh, "asinh", kInexact},
    {Unary::acosh, "acosh", kInexact},
    {Unary::atanh, "atanh", kInexact},
    {Unary::erf, "erf", kFloats},
    {Unary::erfc, "erfc", kFloats},
    {Unary::floor, "floor", kFloats},
    {Unary::ceil, "ceil", kFloats},
    {Unary::round, "round", kFloats},
    {Unary::sigmoid, "sigmoid", kInexact},
    {Unary::relu, "relu", kReals},
    {Unary::relu6, "relu6", kReals},
    {Unary::leaky_relu, "leaky_relu", kFloats},
    {Unary::elu, "elu", kFloats},
    {Unary::selu, "selu", kFloats},
    {Unary::softplus, "softplus", kFloats},
    {Unary::is_nan, "is_nan", kFloats},
    {Unary::is_inf, "is_inf", kFloats},
    {Unary::is_finite, "is_finite", kFloats},
    {Unary::logical_not, "logical_not", kBooleans},
    {Unary::bitwise_not, "bitwise_not", kIntegers},
    {Unary::popcount, "popcount", kIntegers},
    {Unary::real, "real", kComplexes},
    {Unary::imag, "imag", kComplexes},
    {Unary::angle, "angle", kComplexes},
    {Unary::conj, "conj", kComplexes},
};

constexpr double kSeluScale = 1.0507009873554805;
constexpr double kSeluAlpha = 1.6732632423543772;
constexpr int64_t kCostOfAnElement = 4;

DType result_type(Unary function, DType dtype) {
  using enum Unary;
  if (function == is_nan || function == is_inf || function == is_finite) return DType::boolean;
  if (function == popcount) return DType::uint8;
  if (is_complex(dtype) && (function == abs || function == real || function == imag || function == angle)) {
    return dtype == DType::complex64 ? DType::float32 : DType::float64;
  }
  return dtype;
}

void infer_unary(Infer& in) {
  const auto& [function, name, domain] = find_function(kFunctions, in.attrs);
  require_kind(in.dtype(0), domain, name);
  in.result(result_type(function, in.dtype(0)), in.shape(0));
}

using Loop = FunctionRef<void(const std::byte* x, std::byte* y, int64_t count)>;

void run_loop(const Tensor& x, DType result, Tensor& output, Loop loop) {
  write_as(result, output, [&](Tensor& y) {
    parallel_ranges(x.size(), kCostOfAnElement, [&](int64_t begin, int64_t end) {
      loop(x.bytes() + begin * element_size(x.dtype()), y.bytes() + begin * element_size(result),
           end - begin);
    });
  });
}

// Applies a function to each element of a widened operand.
template <typename T>
struct Map {
  template <typename Function>
  void operator()(Function function) const {
    using Result = decltype(function(T{}));
    run_loop(x, kDTypeOf<Result>, k.output(), [&](const std::byte* from, std::byte* to, int64_t count) {
      const T* source = reinterpret_cast<const T*>(from);
      Result* target = reinterpret_cast<Result*>(to);
      for (int64_t i = 0; i < count; ++i) target[i] = function(source[i]);
    });
  }

  KernelCall& k;
  const Tensor& x;
};

// For floats and complex numbers alike.
template <typename T>
void map_analytic(Unary function, Map<T> map) {
  switch (function) {
      // clang-format off
    case Unary::abs: return map([](T x) { return std::abs(x); });
    case Unary::neg: return map([](T x) { return -x; });
    case Unary::square: return map([](T x) { return x * x; });
    case Unary::sqrt: return map([](T x) { return std::sqrt(x); });
    case Unary::rsqrt: return map([](T x) { return T(1) / std::sqrt(x); });
    case Unary::reciprocal: return map([](T x) { return T(1) / x; });
    case Unary::exp: return map([](T x) { return std::exp(x); });
    case Unary::log: return map([](T x) { return std::log(x); });
    case Unary::sin: return map([](T x) { return std::sin(x); });
    case Unary::cos: return map([](T x) { return std::cos(x); });
    case Unary::tan: return map([](T x) { return std::tan(x); });
    case Unary::asin: return map([](T x) { return std::asin(x); });
    case Unary::acos: return map([](T x) { return std::acos(x); });
    case Unary::atan: return map([](T x) { return std::atan(x); });
    case Unary::sinh: return map([](T x) { return std::sinh(x); });
    case Unary::cosh: return map([](T x) { return std::cosh(x); });
    case Unary::tanh: return map([](T x) { return std::tanh(x); });
    case Unary::asinh: return map([](T x) { return std::asinh(x); });
    case Unary::acosh: return map([](T x) { return std::acosh(x); });
    case Unary::atanh: return map([](T x) { return std::atanh(x); });
    case Unary::sigmoid: return map([](T x) { return T(1) / (T(1) + std::exp(-x)); });
    default: refuse_dtype(kDTypeOf<T>);
      // clang-format on
  }
}

// For floats and integers alike. The comparisons are those that let NaN through.
template <typename T>
bool map_ordered(Unary function, Map<T> map) {
  switch (function) {
      // clang-format off
    case Unary::sign: map([](T x) { return x > T(0) ? T(1) : x < T(0) ? T(-1) : x + T(0); }); return true;
    case Unary::relu: map([](T x) { return std::max(x, T(0)); }); return true;
    case Unary::relu6: map([](T x) { return std::min(std::max(x, T(0)), T(6)); }); return true;
    default: return false;
      // clang-format on
  }
}

template <std::floating_point T>
void map_function(Unary function, Map<T> map) {
  switch (function) {
      // clang-format off
    case Unary::expm1: return map([](T x) { return std::expm1(x); });
    case Unary::log1p: return map([](T x) { return std::log1p(x); });
    case Unary::erf: return map([](T x) { return std::erf(x); });
    case Unary::erfc: return map([](T x) { return std::erfc(x); });
    case Unary::floor: return map([](T x) { return std::floor(x); });
    case Unary::ceil: return map([](T x) { return std::ceil(x); });
    case Unary::round: return map([](T x) { return std::rint(x); });
    case Unary::is_nan: return map([](T x) { return std::isnan(x); });
    case Unary::is_inf: return map([](T x) { return std::isinf(x); });
    case Unary::is_finite: return map([](T x) { return std::isfinite(x); });
    case Unary::elu: return map([](T x) { return x < 0 ? std::expm1(x) : x; });
    case Unary::selu: return map([](T x) { return T(kSeluScale) * (x < 0 ? T(kSeluAlpha) * std::expm1(x) : x); });
    case Unary::softplus: return map([](T x) { return std::max(x, T(0)) + std::log1p(std::exp(-std::abs(x))); });
    // clang-format on
    case Unary::leaky_relu:
      return map([alpha = static_cast<T>(map.k.attrs.real("alpha"))](T x) { return x > 0 ? x : x * alpha; });
    default:
      if (!map_ordered(function, map)) map_analytic(function, map);
  }
}

template <std::integral T>
void map_function(Unary function, Map<T> map) {
  const uint64_t own_bits = ~uint64_t{0} >> (64 - 8 * element_size(map.k[0].dtype()));
  switch (function) {
      // clang-format off
    case Unary::abs: return map([](T x) { return x < T(0) ? -x : x; });
    case Unary::neg: return map([](T x) { return -x; });
    case Unary::square: return map([](T x) { return x * x; });
    case Unary::logical_not: return map([](T x) { return x == 0; });
    case Unary::bitwise_not: return map([](T x) { return ~x; });
    case Unary::popcount: return map([=](T x) { return std::popcount(x & own_bits); });
    default: if (!map_ordered(function, map)) refuse_dtype(kDTypeOf<T>);
      // clang-format on
  }
}

void map_function(Unary function, Map<Complex128> map) {
  using T = Complex128;
  switch (function) {
      // clang-format off
    case Unary::sign: return map([](T x) { return x == 0.0 ? x : x / std::abs(x); });
    case Unary::expm1: return map([](T x) { return std::abs(x) < 1 ? 2.0 * std::exp(x / 2.0) * std::sinh(x / 2.0) : std::exp(x) - 1.0; });
    case Unary::log1p: return map([](T x) { return std::abs(x) < 0.5 ? 2.0 * std::atanh(x / (2.0 + x)) : std::log(1.0 + x); });
    case Unary::real: return map([](T x) { return x.real(); });
    case Unary::imag: return map([](T x) { return x.imag(); });
    case Unary::angle: return map([](T x) { return std::arg(x); });
    case Unary::conj: return map([](T x) { return std::conj(x); });
    default: return map_analytic(function, map);
      // clang-format on
  }
}

void run_unary(KernelCall& k) {
  const Tensor x = widened(k[0]);
  dispatch(NumberTypes{}, x.dtype(),
           [&]<typename T>() { map_function(unary_function(k.attrs), Map<T>{k, x}); });
}

}  // namespace

const OpDef op::unary{.name = "Unary", .operands = {1}, .infer = infer_unary, .reference = run_unary};

Unary unary_function(const Attrs& attrs) { return find_function(kFunctions, attrs).function; }

std::string to_string(Unary function) { return function_name(kFunctions, function); }

Val unary(Unary function, Val x) { return build(op::unary, {x}, {{"function", to_string(function)}}); }

Val leaky_relu(Val x, double alpha) {
  return build(op::unary, {x}, {{"function", to_string(Unary::leaky_relu)}, {"alpha", alpha}});
}

}  // namespace thaw::core
