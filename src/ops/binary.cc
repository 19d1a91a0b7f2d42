#include <cmath>

#include "ops/broadcast.h"
#include "ops/elementwise.h"
#include "ops/function_table.h"
#include "ops/widen.h"

namespace thaw::core {
namespace {

constexpr Kinds kAll = kNumbers | kBooleans | kStrings;

constexpr FunctionRow<Binary> kFunctions[] = {
    {Binary::add, "add", kNumbers | kStrings},
    {Binary::sub, "sub", kNumbers},
    {Binary::mul, "mul", kNumbers},
    {Binary::div, "div", kNumbers},
    {Binary::floor_div, "floor_div", kIntegers},
    {Binary::mod, "mod", kReals},
    {Binary::floor_mod, "floor_mod", kReals},
    {Binary::pow, "pow", kNumbers},
    {Binary::minimum, "minimum", kReals},
    {Binary::maximum, "maximum", kReals},
    {Binary::atan2, "atan2", kFloats},
    {Binary::next_after, "next_after", kFloats},
    {Binary::equal, "equal", kAll},
    {Binary::not_equal, "not_equal", kAll},
    {Binary::less, "less", kReals},
    {Binary::less_equal, "less_equal", kReals},
    {Binary::greater, "greater", kReals},
    {Binary::greater_equal, "greater_equal", kReals},
    {Binary::logical_and, "logical_and", kBooleans},
    {Binary::logical_or, "logical_or", kBooleans},
    {Binary::bitwise_and, "bitwise_and", kIntegers},
    {Binary::bitwise_or, "bitwise_or", kIntegers},
    {Binary::bitwise_xor, "bitwise_xor", kIntegers},
    {Binary::shift_left, "shift_left", kIntegers},
    {Binary::shift_right, "shift_right", kIntegers},
    {Binary::complex, "complex", kFloats},
};

constexpr int64_t kCostOfAnElement = 2;

DType result_type(Binary function, DType dtype) {
  if (function >= Binary::equal && function <= Binary::greater_equal) return DType::boolean;
  if (function == Binary::complex) return dtype == DType::float64 ? DType::complex128 : DType::complex64;
  return dtype;
}

void infer_binary(Infer& in) {
  const auto& [function, name, domain] = find_function(kFunctions, in.attrs);
  const DType dtype = in.common_dtype(0, 2);
  require_kind(dtype, domain, name);
  in.result(result_type(function, dtype), broadcast(in.shape(0), in.shape(1)));
}

struct Run {
  const std::byte* a;
  int64_t a_step;
  const std::byte* b;
  int64_t b_step;
  std::byte* y;
  int64_t count;
};

void run_loop(const Tensor& a, const Tensor& b, DType result, Tensor& output, FunctionRef<void(Run)> loop) {
  const BroadcastWalk walk(output.shape(), {&a.shape(), &b.shape()});
  const size_t width = element_size(a.dtype());
  const size_t result_width = element_size(result);
  write_as(result, output, [&](Tensor& y) {
    walk.walk_in_parallel(kCostOfAnElement, [&](int64_t position, const auto& offsets, int64_t count) {
      loop({a.bytes() + offsets[0] * width, walk.steps()[0], b.bytes() + offsets[1] * width, walk.steps()[1],
            y.bytes() + position * result_width, count});
    });
  });
}

// Applies a function to each pair of elements of two widened operands.
template <typename T>
struct Zip {
  template <typename Function>
  void operator()(Function function) const {
    using Result = decltype(function(T{}, T{}));
    run_loop(a, b, kDTypeOf<Result>, k.output(), [&](Run run) {
      const T* left = reinterpret_cast<const T*>(run.a);
      const T* right = reinterpret_cast<const T*>(run.b);
      Result* y = reinterpret_cast<Result*>(run.y);
      for (int64_t i = 0; i < run.count; ++i) y[i] = function(left[i * run.a_step], right[i * run.b_step]);
    });
  }

  KernelCall& k;
  const Tensor& a;
  const Tensor& b;
};

// The processor traps on a divisor of 0, and on -1 when the quotient overflows.
template <std::integral T>
T quotient(T a, T b) {
  require(b != 0, "an integer is divided by zero");
  return std::is_signed_v<T> && b == T(-1) ? -a : a / b;
}

template <typename T>
T truncated_rest(T a, T b) {
  if constexpr (std::integral<T>) {
    return a - quotient(a, b) * b;
  } else {
    return std::fmod(a, b);
  }
}

// Whether a division that truncates, and leaves `rest`, has rounded up.
template <typename T>
bool rounded_up(T rest, T divisor) {
  return rest != 0 && (rest > 0) != (divisor > 0);
}

template <std::integral T>
T power(T base, T exponent) {
  require(exponent >= T(0), "an integer is raised to the negative power {}", exponent);
  T result = 1;
  for (; exponent > 0; exponent >>= 1, base *= base) {
    if (exponent & 1) result *= base;
  }
  return result;
}

// For every type.
template <typename T>
void zip_any(Binary function, Zip<T> zip) {
  switch (function) {
      // clang-format off
    case Binary::add: return zip([](const T& a, const T& b) { return a + b; });
    case Binary::equal: return zip([](const T& a, const T& b) { return a == b; });
    case Binary::not_equal: return zip([](const T& a, const T& b) { return a != b; });
    default: refuse_dtype(kDTypeOf<T>);
      // clang-format on
  }
}

// For floats and integers alike.
template <typename T>
void zip_ordered(Binary function, Zip<T> zip) {
  switch (function) {
      // clang-format off
    case Binary::sub: return zip([](T a, T b) { return a - b; });
    case Binary::mul: return zip([](T a, T b) { return a * b; });
    case Binary::minimum: return zip([](T a, T b) { return std::isnan(b) ? b : std::min(a, b); });
    case Binary::maximum: return zip([](T a, T b) { return std::isnan(b) ? b : std::max(a, b); });
    case Binary::less: return zip([](T a, T b) { return a < b; });
    case Binary::less_equal: return zip([](T a, T b) { return a <= b; });
    case Binary::greater: return zip([](T a, T b) { return a > b; });
    case Binary::greater_equal: return zip([](T a, T b) { return a >= b; });
    case Binary::mod: return zip([](T a, T b) { return truncated_rest(a, b); });
    // clang-format on
    case Binary::floor_mod:
      return zip([](T a, T b) {
        const T rest = truncated_rest(a, b);
        return rounded_up(rest, b) ? rest + b : rest;
      });
    default:
      return zip_any(function, zip);
  }
}

template <std::floating_point T>
void zip_function(Binary function, Zip<T> zip) {
  switch (function) {
      // clang-format off
    case Binary::div: return zip([](T a, T b) { return a / b; });
    case Binary::pow: return zip([](T a, T b) { return std::pow(a, b); });
    case Binary::atan2: return zip([](T a, T b) { return std::atan2(a, b); });
    case Binary::next_after: return zip([](T a, T b) { return std::nextafter(a, b); });
    case Binary::complex: return zip([](T a, T b) { return std::complex<T>(a, b); });
    default: return zip_ordered(function, zip);
      // clang-format on
  }
}

template <std::integral T>
void zip_function(Binary function, Zip<T> zip) {
  const auto longest = static_cast<T>(8 * element_size(zip.k[0].dtype()) - 1);
  switch (function) {
      // clang-format off
    case Binary::div: return zip([](T a, T b) { return quotient(a, b); });
    case Binary::floor_div: return zip([](T a, T b) { return quotient(a, b) - rounded_up(truncated_rest(a, b), b); });
    case Binary::pow: return zip([](T a, T b) { return power(a, b); });
    case Binary::logical_and: case Binary::bitwise_and: return zip([](T a, T b) { return a & b; });
    case Binary::logical_or: case Binary::bitwise_or: return zip([](T a, T b) { return a | b; });
    case Binary::bitwise_xor: return zip([](T a, T b) { return a ^ b; });
    case Binary::shift_left: return zip([=](T a, T b) { return a << std::clamp(b, T(0), longest); });
    case Binary::shift_right: return zip([=](T a, T b) { return a >> std::clamp(b, T(0), longest); });
    default: return zip_ordered(function, zip);
      // clang-format on
  }
}

void zip_function(Binary function, Zip<Complex128> zip) {
  using T = Complex128;
  switch (function) {
      // clang-format off
    case Binary::sub: return zip([](T a, T b) { return a - b; });
    case Binary::mul: return zip([](T a, T b) { return a * b; });
    case Binary::div: return zip([](T a, T b) { return a / b; });
    case Binary::pow: return zip([](T a, T b) { return std::pow(a, b); });
    default: return zip_any(function, zip);
      // clang-format on
  }
}

void zip_function(Binary function, Zip<std::string> zip) { zip_any(function, zip); }

void run_binary(KernelCall& k) {
  // int32 is not widened: loop counters and shape arithmetic should cost no allocations.
  const DType dtype = k[0].dtype() == DType::int32 ? DType::int32 : compute_type(k[0].dtype());
  const Tensor a = convert(k[0], dtype);
  const Tensor b = convert(k[1], dtype);
  dispatch<float, int32_t, int64_t, double, uint64_t, Complex128, std::string>(
      dtype, [&]<typename T>() { zip_function(binary_function(k.attrs), Zip<T>{k, a, b}); });
}

}  // namespace

const OpDef op::binary{.name = "Binary", .operands = {2}, .infer = infer_binary, .reference = run_binary};

Binary binary_function(const Attrs& attrs) { return find_function(kFunctions, attrs).function; }

std::string to_string(Binary function) { return function_name(kFunctions, function); }

Val binary(Binary function, Operand a, Operand b) {
  return build(op::binary, {a.beside(b), b.beside(a)}, {{"function", to_string(function)}});
}

Val floor_div(Operand a, Operand b) {
  const Val dividend = a.beside(b);
  return is_float(dividend.dtype()) ? floor(dividend / b) : binary(Binary::floor_div, dividend, b);
}

}  // namespace thaw::core
