// Transcendental functions to a few units in the last place, which keep NaN and infinities. (Highway's own
// Exp turns NaN into 0.)
#if defined(THAW_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef THAW_SIMD_MATH_INL_H
#undef THAW_SIMD_MATH_INL_H
#else
#define THAW_SIMD_MATH_INL_H
#endif

#include "cpu/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::core::cpu::simd::HWY_NAMESPACE {

// The coefficients start with the constant term.
template <typename... Higher>
HWY_INLINE Vec polynomial(Vec x, float first, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(first);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat(first));
  }
}

constexpr float kLog2E = 1.44269504F;

HWY_INLINE float sum_of(Vec x) { return hn::GetLane(hn::SumOfLanes(Floats(), x)); }

HWY_INLINE Vec first_lanes(Vec x, int64_t count, Vec otherwise) {
  return HWY_LIKELY(count >= kLanes) ? x : hn::IfThenElse(hn::FirstN(Floats(), count), x, otherwise);
}

// In every lane. `read(first, count)` gives each vector of the row, once. What a NaN does is left open.
template <typename Read>
HWY_INLINE Vec row_maximum(int64_t columns, const Read& read) {
  const Vec least = splat(-__builtin_inff());
  Vec most[2] = {least, least};
  int64_t i = 0;
  for (; i + 2 * kLanes <= columns; i += 2 * kLanes) {
    THAW_UNROLL for (int j = 0; j < 2; ++j) most[j] = hn::Max(most[j], read(i + j * kLanes, kLanes));
  }
  for (; i < columns; i += kLanes)
    most[0] = hn::Max(most[0], first_lanes(read(i, columns - i), columns - i, least));
  return hn::MaxOfLanes(Floats(), hn::Max(most[0], most[1]));
}

// For x from -127, which gives 0, to 128, which gives infinity. The polynomial is the minimax one.
HWY_INLINE Vec exp2_in_range(Vec x) {
  // Adding this rounds x to a whole number, and leaves the biased exponent in the lowest bits.
  const Vec rounder = splat(0x1.8p23F + 127);
  const Vec rounded = x + rounder;
  const Vec power =
      hn::BitCast(Floats(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<Floats>(), rounded)));
  return power * polynomial(x - (rounded - rounder), 1.F, 0.693146978F, 0.24022242F, 0.0555073375F,
                            0.00967151668F, 0.00132647388F);
}

// Quicker than `exp`. Its relative error grows with the size of x, as the result shrinks.
HWY_INLINE Vec exp_of_negative(Vec x) { return exp2_in_range(at_least(x * splat(kLog2E), splat(-127))); }

// 2^n e^r, where x = n ln 2 + r.
HWY_INLINE Vec exp(Vec x) {
  const hn::RebindToSigned<Floats> ints;
  x = at_most(at_least(x, splat(-105)), splat(89));
  const auto n = hn::NearestInt(x * splat(kLog2E));
  const Vec whole = hn::ConvertTo(Floats(), n);
  // ln 2 in two parts, the first short enough for its product to be exact.
  const Vec r = hn::NegMulAdd(whole, splat(-2.12194440e-4F), hn::NegMulAdd(whole, splat(0.693359375F), x));
  const Vec series =
      polynomial(r, 1.F, 0.999999707F, 0.499991494F, 0.166676362F, 0.0418979468F, 0.00829032197F);
  // Two factors, as 2^n itself may be out of range when the result is not.
  const auto half = hn::ShiftRight<1>(n);
  const auto bias = hn::Set(ints, 127);
  return series * hn::BitCast(Floats(), hn::ShiftLeft<23>(half + bias)) *
         hn::BitCast(Floats(), hn::ShiftLeft<23>(n - half + bias));
}

HWY_INLINE Vec sigmoid(Vec x) { return splat(1) / (splat(1) + exp(hn::Neg(x))); }

// x / (1 + 2^power)
HWY_INLINE Vec times_sigmoid(Vec x, Vec power) {
  return x / (splat(1) + exp2_in_range(at_most(at_least(power, splat(-127)), splat(128))));
}

// The normal distribution's tail is a power of two, whose exponent is a minimax polynomial. Good to 2e-7.
HWY_INLINE Vec gelu(Vec x) {
  const Vec size = hn::Abs(x);
  const Vec power = polynomial(size, -1.F, -1.15111255F, -0.459126103F, -0.0527895564F, 0.00753467784F,
                               -0.000521685216F, -2.17936682e-05F, 4.66063154e-06F);
  const Vec tail = hn::IfThenElseZero(hn::Lt(size, splat(6)), exp2_in_range(power));
  return x * hn::IfThenElse(hn::Gt(x, zero()), splat(1) - tail, tail);
}

// (1 + tanh(y)) / 2 is the sigmoid of 2y.
HWY_INLINE Vec gelu_tanh(Vec x) {
  constexpr float kSlope = -2 * 0.797884561F * kLog2E;
  return times_sigmoid(x, x * polynomial(x * x, kSlope, kSlope * 0.044715F));
}

HWY_INLINE Vec elu(Vec x, float slope, float depth) {
  const Vec near = x * polynomial(x, 1.F, 1.F / 2, 1.F / 6, 1.F / 24, 1.F / 120, 1.F / 720, 1.F / 5040);
  const Vec below = hn::IfThenElse(hn::Gt(x, splat(-0.4F)), near, exp_of_negative(x) - splat(1));
  return hn::IfThenElse(hn::Lt(x, zero()), below * splat(depth), x * splat(slope));
}

// log((2 + s) / (2 - s)), for s up to two thirds.
HWY_INLINE Vec log_ratio(Vec s) {
  return s * polynomial(s * s, 1.F, 1.F / 12, 1.F / 80, 1.F / 448, 1.F / 2304, 1.F / 11264, 1.F / 53248);
}

// n ln 2 + log(m), where x = 2^n m and m is near 1. Denormals count as zero.
HWY_INLINE Vec log(Vec x) {
  const hn::RebindToSigned<Floats> ints;
  const auto bits = hn::BitCast(ints, x);
  const auto n = hn::ShiftRight<23>(bits - hn::BitCast(ints, splat(0.70710678F)));
  const Vec m = hn::BitCast(Floats(), bits - hn::ShiftLeft<23>(n));
  const Vec y = hn::MulAdd(hn::ConvertTo(Floats(), n), splat(0.693147181F),
                           log_ratio((m - splat(1)) / polynomial(m, 0.5F, 0.5F)));
  const Vec at_edge = hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0x1p-126F)), splat(-__builtin_inff()),
                                     hn::IfThenElse(hn::Lt(x, zero()), splat(__builtin_nanf("")), x));
  return hn::IfThenElse(hn::And(hn::Ge(x, splat(0x1p-126F)), hn::Lt(x, splat(__builtin_inff()))), y, at_edge);
}

HWY_INLINE Vec softplus(Vec x) {
  const Vec small = exp(hn::Neg(hn::Abs(x)));
  return at_least(x, zero()) + log_ratio(small / polynomial(small, 1.F, 0.5F));
}

// Near zero both of these use their Taylor series, as the other form cancels there.
HWY_INLINE Vec tanh(Vec x) {
  const Vec size = hn::Abs(x);
  const Vec near = x * polynomial(x * x, 1.F, -1.F / 3, 2.F / 15, -17.F / 315, 62.F / 2835);
  const Vec far = splat(1) - splat(2) / (exp(size + size) + splat(1));
  return hn::IfThenElse(hn::Lt(size, splat(0.3F)), near, hn::CopySign(far, x));
}

// Away from zero: Abramowitz and Stegun's formula 7.1.26, good to 1.5e-7.
HWY_INLINE Vec erf(Vec x) {
  const Vec size = hn::Abs(x);
  const Vec square = x * x;
  const Vec near =
      x * splat(1.12837917F) * polynomial(square, 1.F, -1.F / 3, 1.F / 10, -1.F / 42, 1.F / 216, -1.F / 1320);
  const Vec t = splat(1) / hn::MulAdd(size, splat(0.3275911F), splat(1));
  const Vec tail = t * polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F);
  const Vec far = hn::NegMulAdd(tail, exp(hn::Neg(square)), splat(1));
  return hn::IfThenElse(hn::Lt(size, splat(0.5F)), near, hn::CopySign(far, x));
}

}  // namespace thaw::core::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
