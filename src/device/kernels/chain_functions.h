#pragma once

#include "device/kernels/chain.h"

// The steps of generated kernels, named as in ops/elementwise.h and ops/activation.h. Each takes wide types,
// and is defined for all their values.

namespace thaw::core::device::kernels::chain {

#define THAW_FROM_C(name, c_name)                          \
  THAW_BODY float name(float x) { return ::c_name##f(x); } \
  THAW_BODY double name(double x) { return ::c_name(x); }
// clang-format off
THAW_FROM_C(sqrt, sqrt) THAW_FROM_C(exp, exp) THAW_FROM_C(expm1, expm1) THAW_FROM_C(log, log)
THAW_FROM_C(log1p, log1p) THAW_FROM_C(sin, sin) THAW_FROM_C(cos, cos) THAW_FROM_C(tan, tan)
THAW_FROM_C(asin, asin) THAW_FROM_C(acos, acos) THAW_FROM_C(atan, atan) THAW_FROM_C(sinh, sinh)
THAW_FROM_C(cosh, cosh) THAW_FROM_C(tanh, tanh) THAW_FROM_C(asinh, asinh) THAW_FROM_C(acosh, acosh)
THAW_FROM_C(atanh, atanh) THAW_FROM_C(erf, erf) THAW_FROM_C(erfc, erfc) THAW_FROM_C(floor, floor)
THAW_FROM_C(ceil, ceil) THAW_FROM_C(round, rint) THAW_FROM_C(abs, fabs)
#undef THAW_FROM_C

THAW_BODY float pow(float a, float b) { return ::powf(a, b); }
THAW_BODY double pow(double a, double b) { return ::pow(a, b); }
THAW_BODY float atan2(float a, float b) { return ::atan2f(a, b); }
THAW_BODY double atan2(double a, double b) { return ::atan2(a, b); }
THAW_BODY float mod(float a, float b) { return ::fmodf(a, b); }
THAW_BODY double mod(double a, double b) { return ::fmod(a, b); }

// NVRTC has no -fwrapv, so integers are added and multiplied without their sign.
template <typename T> THAW_BODY T wrapping(T x) { return x; }
THAW_BODY uint64_t wrapping(int64_t x) { return static_cast<uint64_t>(x); }

// Of any wide type.
template <typename T> THAW_BODY T add(T a, T b) { return static_cast<T>(wrapping(a) + wrapping(b)); }
template <typename T> THAW_BODY T sub(T a, T b) { return static_cast<T>(wrapping(a) - wrapping(b)); }
template <typename T> THAW_BODY T mul(T a, T b) { return static_cast<T>(wrapping(a) * wrapping(b)); }
template <typename T> THAW_BODY T neg(T x) { return static_cast<T>(-wrapping(x)); }
template <typename T> THAW_BODY T square(T x) { return mul(x, x); }
template <typename T> THAW_BODY T sign(T x) { return x > T(0) ? T(1) : T(0) > x ? T(-1) : x + T(0); }
template <typename T> THAW_BODY T relu(T x) { return kernels::greater(x, T(0)); }
template <typename T> THAW_BODY T relu6(T x) { return lesser(relu(x), T(6)); }
template <typename T> THAW_BODY int64_t equal(T a, T b) { return a == b; }
template <typename T> THAW_BODY int64_t not_equal(T a, T b) { return a != b; }
template <typename T> THAW_BODY int64_t less(T a, T b) { return a < b; }
template <typename T> THAW_BODY int64_t less_equal(T a, T b) { return a <= b; }
template <typename T> THAW_BODY int64_t greater(T a, T b) { return a > b; }
template <typename T> THAW_BODY int64_t greater_equal(T a, T b) { return a >= b; }
template <typename T> THAW_BODY int64_t is_nan(T x) { return not_equal(x, x); }
template <typename T> THAW_BODY T minimum(T a, T b) { return is_nan(b) ? b : lesser(a, b); }
template <typename T> THAW_BODY T maximum(T a, T b) { return is_nan(b) ? b : kernels::greater(a, b); }
template <typename T> THAW_BODY T select(int64_t condition, T a, T b) { return condition ? a : b; }

// Of floats.
template <typename T> THAW_BODY T reciprocal(T x) { return 1 / x; }
template <typename T> THAW_BODY T rsqrt(T x) { return 1 / sqrt(x); }
template <typename T> THAW_BODY T sigmoid(T x) { return 1 / (1 + exp(-x)); }
template <typename T> THAW_BODY T leaky_relu(T x, T slope) { return x > 0 ? x : x * slope; }
template <typename T> THAW_BODY T elu(T x) { return x < 0 ? expm1(x) : x; }
template <typename T> THAW_BODY T selu(T x) { return T(1.0507009873554805) * (x < 0 ? T(1.6732632423543772) * expm1(x) : x); }
template <typename T> THAW_BODY T softplus(T x) { return relu(x) + log1p(exp(-abs(x))); }
template <typename T> THAW_BODY T swish(T x) { return x * sigmoid(x); }
template <typename T> THAW_BODY T hard_swish(T x) { return x * (relu6(x + 3) / 6); }
template <typename T> THAW_BODY T gelu(T x) { return x * (erfc(x * T(-0.7071067811865475)) * T(0.5)); }
template <typename T> THAW_BODY T gelu_tanh(T x) { return x * sigmoid(x * (x * x * T(0.044715) + 1) * T(1.5957691216057308)); }
template <typename T> THAW_BODY int64_t is_inf(T x) { return abs(x) == T(float_of(0x7F800000)); }
template <typename T> THAW_BODY int64_t is_finite(T x) { return abs(x) < T(float_of(0x7F800000)); }

// Of integers. The distance of a shift must be less than 64.
template <typename T> THAW_BODY T abs(T x) { return less(x, T(0)) ? neg(x) : x; }
template <typename T> THAW_BODY T logical_not(T x) { return x == 0; }
template <typename T> THAW_BODY T logical_and(T a, T b) { return a & b; }
template <typename T> THAW_BODY T logical_or(T a, T b) { return a | b; }
template <typename T> THAW_BODY T bitwise_not(T x) { return ~x; }
template <typename T> THAW_BODY T bitwise_and(T a, T b) { return a & b; }
template <typename T> THAW_BODY T bitwise_or(T a, T b) { return a | b; }
template <typename T> THAW_BODY T bitwise_xor(T a, T b) { return a ^ b; }
template <typename T> THAW_BODY T shift_left(T a, T b) { return static_cast<T>(wrapping(a) << b); }
template <typename T> THAW_BODY T shift_right(T a, T b) { return a >> b; }
// clang-format on

template <typename T>
THAW_BODY int64_t popcount(T x) {
  return count_ones(static_cast<uint32_t>(x)) + count_ones(static_cast<uint32_t>(x >> 32));
}

// An integer's division by zero is flagged by another step.
template <typename T>
THAW_BODY T div(T a, T b) {
  if constexpr (kSame<T, int64_t>) {
    if (b == -1) return neg(a);
  }
  return kIsFloat<T> || b != 0 ? a / b : T(0);
}

template <typename T>
THAW_BODY T mod(T a, T b) {
  return sub(a, mul(div(a, b), b));
}

// Whether a division that truncates, and leaves `rest`, has rounded up.
template <typename T>
THAW_BODY bool rounded_up(T rest, T divisor) {
  return rest != 0 && (rest > 0) != (divisor > 0);
}

template <typename T>
THAW_BODY T floor_div(T a, T b) {
  return sub(div(a, b), T(rounded_up(mod(a, b), b)));
}

template <typename T>
THAW_BODY T floor_mod(T a, T b) {
  const T rest = mod(a, b);
  return rounded_up(rest, b) ? add(rest, b) : rest;
}

template <typename T>
THAW_BODY T pow(T base, T exponent) {
  T result = 1;
  for (; exponent > 0; exponent >>= 1, base = square(base)) {
    if (exponent & 1) result = mul(result, base);
  }
  return result;
}

}  // namespace thaw::core::device::kernels::chain
