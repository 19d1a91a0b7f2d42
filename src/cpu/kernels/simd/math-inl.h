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

// 2^n e^r, where x = n ln 2 + r.
HWY_INLINE Vec exp(Vec x) {
  const hn::RebindToSigned<Floats> ints;
  x = at_most(at_least(x, splat(-105)), splat(89));
  const auto n = hn::NearestInt(x * splat(1.44269504F));
  const Vec whole = hn::ConvertTo(Floats(), n);
  // ln 2 in two parts, the first short enough for its product to be exact.
  const Vec r = hn::NegMulAdd(whole, splat(-2.12194440e-4F), hn::NegMulAdd(whole, splat(0.693359375F), x));
  const Vec series = polynomial(r, 1.F, 1.F, 1.F / 2, 1.F / 6, 1.F / 24, 1.F / 120, 1.F / 720, 1.F / 5040);
  // Two factors, as 2^n itself may be out of range when the result is not.
  const auto half = hn::ShiftRight<1>(n);
  const auto bias = hn::Set(ints, 127);
  return series * hn::BitCast(Floats(), hn::ShiftLeft<23>(half + bias)) *
         hn::BitCast(Floats(), hn::ShiftLeft<23>(n - half + bias));
}

HWY_INLINE Vec sigmoid(Vec x) { return splat(1) / (splat(1) + exp(hn::Neg(x))); }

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
