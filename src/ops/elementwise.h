#pragma once

#include <concepts>
#include <variant>

#include "ir/builder.h"

namespace thaw::core {

namespace op {
extern const OpDef unary;   // (x) {function}
extern const OpDef binary;  // (a, b) {function}, of one type and broadcast as in numpy
extern const OpDef select;  // (condition, if true, if false), all broadcast
extern const OpDef cast;    // (x) {dtype}; see convert_into
// (x) {dtype} -> the same bytes. A narrower type adds a last axis, and a wider one uses it up.
extern const OpDef bitcast;
}  // namespace op

enum class Unary : uint8_t {
  abs,  // real for a complex number
  neg,
  sign,
  square,
  sqrt,
  rsqrt,
  reciprocal,
  exp,
  expm1,
  log,
  log1p,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  tanh,
  asinh,
  acosh,
  atanh,
  erf,
  erfc,
  floor,
  ceil,
  round,  // halves go to the even neighbour
  sigmoid,
  relu,
  relu6,
  leaky_relu,  // with the slope in the attribute "alpha"
  elu,
  selu,
  softplus,
  is_nan,
  is_inf,
  is_finite,
  logical_not,
  bitwise_not,
  popcount,  // gives uint8
  real,
  imag,
  angle,
  conj,
};

enum class Binary : uint8_t {
  add,  // also joins strings
  sub,
  mul,
  div,  // of integers: towards zero
  floor_div,
  mod,        // with the sign of the dividend
  floor_mod,  // with the sign of the divisor
  pow,
  minimum,  // NaN if either is, like maximum and relu
  maximum,
  atan2,
  next_after,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  logical_and,
  logical_or,
  bitwise_and,
  bitwise_or,
  bitwise_xor,
  shift_left,  // the distance is clamped to the width of the type
  shift_right,
  complex,  // from the real and the imaginary part
};

// The attribute "function" as an enumerator, and back.
Unary unary_function(const Attrs& attrs);
Binary binary_function(const Attrs& attrs);
std::string to_string(Unary function);
std::string to_string(Binary function);

// A Val, or a plain number that takes the type of the Val beside it.
class Operand {
 public:
  Operand(Val value) : value_(value) {}
  Operand(double number) : value_(number) {}
  template <std::integral Integer>
  Operand(Integer number) : value_(static_cast<int64_t>(number)) {}

  Val beside(const Operand& other) const;

 private:
  std::variant<Val, double, int64_t> value_;
};

Val unary(Unary function, Val x);
Val binary(Binary function, Operand a, Operand b);
Val select(Val condition, Operand if_true, Operand if_false);
// These two give `x` itself if it has that type already.
Val cast(Val x, DType dtype);
Val bitcast(Val x, DType dtype);

inline Val operator-(Val x) { return unary(Unary::neg, x); }
inline Val abs(Val x) { return unary(Unary::abs, x); }
inline Val sign(Val x) { return unary(Unary::sign, x); }
inline Val square(Val x) { return unary(Unary::square, x); }
inline Val sqrt(Val x) { return unary(Unary::sqrt, x); }
inline Val rsqrt(Val x) { return unary(Unary::rsqrt, x); }
inline Val reciprocal(Val x) { return unary(Unary::reciprocal, x); }
inline Val exp(Val x) { return unary(Unary::exp, x); }
inline Val log(Val x) { return unary(Unary::log, x); }
inline Val log1p(Val x) { return unary(Unary::log1p, x); }
inline Val tanh(Val x) { return unary(Unary::tanh, x); }
inline Val erf(Val x) { return unary(Unary::erf, x); }
inline Val floor(Val x) { return unary(Unary::floor, x); }
inline Val ceil(Val x) { return unary(Unary::ceil, x); }
inline Val round(Val x) { return unary(Unary::round, x); }
inline Val sigmoid(Val x) { return unary(Unary::sigmoid, x); }
inline Val relu(Val x) { return unary(Unary::relu, x); }
inline Val relu6(Val x) { return unary(Unary::relu6, x); }
inline Val softplus(Val x) { return unary(Unary::softplus, x); }
inline Val is_nan(Val x) { return unary(Unary::is_nan, x); }
inline Val is_finite(Val x) { return unary(Unary::is_finite, x); }
inline Val logical_not(Val x) { return unary(Unary::logical_not, x); }
Val leaky_relu(Val x, double alpha);
inline Val conj(Val x) { return is_complex(x.dtype()) ? unary(Unary::conj, x) : x; }

inline Val operator+(Operand a, Operand b) { return binary(Binary::add, a, b); }
inline Val operator-(Operand a, Operand b) { return binary(Binary::sub, a, b); }
inline Val operator*(Operand a, Operand b) { return binary(Binary::mul, a, b); }
inline Val operator/(Operand a, Operand b) { return binary(Binary::div, a, b); }
inline Val floor_mod(Operand a, Operand b) { return binary(Binary::floor_mod, a, b); }
inline Val pow(Operand a, Operand b) { return binary(Binary::pow, a, b); }
inline Val minimum(Operand a, Operand b) { return binary(Binary::minimum, a, b); }
inline Val maximum(Operand a, Operand b) { return binary(Binary::maximum, a, b); }
inline Val equal(Operand a, Operand b) { return binary(Binary::equal, a, b); }
inline Val not_equal(Operand a, Operand b) { return binary(Binary::not_equal, a, b); }
inline Val less(Operand a, Operand b) { return binary(Binary::less, a, b); }
inline Val less_equal(Operand a, Operand b) { return binary(Binary::less_equal, a, b); }
inline Val greater(Operand a, Operand b) { return binary(Binary::greater, a, b); }
inline Val greater_equal(Operand a, Operand b) { return binary(Binary::greater_equal, a, b); }
inline Val logical_and(Operand a, Operand b) { return binary(Binary::logical_and, a, b); }
inline Val logical_or(Operand a, Operand b) { return binary(Binary::logical_or, a, b); }
Val floor_div(Operand a, Operand b);  // of integers or floats
inline Val clamp(Val x, Operand low, Operand high) { return maximum(minimum(x, high), low); }

}  // namespace thaw::core
