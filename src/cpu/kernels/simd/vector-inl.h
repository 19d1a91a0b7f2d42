// What the files of this folder share. Highway includes it again for each target, hence the toggling guard.
#if defined(THAW_SIMD_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef THAW_SIMD_VECTOR_INL_H
#undef THAW_SIMD_VECTOR_INL_H
#else
#define THAW_SIMD_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <cstring>

#include "cpu/kernels/simd/api.h"

// GCC keeps an array of vectors in registers only if every loop over it is unrolled.
#define THAW_UNROLL _Pragma("GCC unroll 16")
// A lambda does not inherit the target of the function around it.
#define THAW_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace thaw::core::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vec = hn::Vec<Floats>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());

HWY_INLINE Vec splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vec zero() { return hn::Zero(Floats()); }
HWY_INLINE Vec load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void store(Vec value, float* to) { hn::StoreU(value, Floats(), to); }

// The first `count` lanes, or all if there are fewer; the others load as zero.
HWY_INLINE Vec load(const float* from, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return load(from);
#if HWY_MEM_OPS_MIGHT_FAULT
  HWY_ALIGN float lanes[kLanes] = {};
  for (int64_t i = 0; i < kLanes; ++i) {
    if (i < count) lanes[i] = from[i];
  }
  return load(lanes);
#else
  return hn::MaskedLoad(hn::FirstN(Floats(), count), Floats(), from);
#endif
}

HWY_INLINE void store(Vec value, float* to, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return store(value, to);
#if HWY_MEM_OPS_MIGHT_FAULT
  HWY_ALIGN float lanes[kLanes];
  store(value, lanes);
  for (int64_t i = 0; i < kLanes; ++i) {
    if (i < count) to[i] = lanes[i];
  }
#else
  hn::BlendedStore(value, hn::FirstN(Floats(), count), Floats(), to);
#endif
}

// Keeps GCC from deriving a loop's addresses from `value` ahead of time, which takes more registers than it
// has.
template <typename T>
HWY_INLINE void hide(T& value) {
  asm volatile("" : "+r"(value));
}

// In place. Left to itself, GCC gives some sums the register of `x`, and then copies and spills to sort them
// out.
HWY_INLINE void add_product(Vec& sum, Vec x, Vec weight) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  asm("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(weight.raw));
#else
  sum = hn::MulAdd(x, weight, sum);
#endif
}

// These give `x` if either is NaN. On x86 that is what the instructions do with their second operand.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
HWY_INLINE Vec at_least(Vec x, Vec low) { return hn::Max(low, x); }
HWY_INLINE Vec at_most(Vec x, Vec high) { return hn::Min(high, x); }
#else
HWY_INLINE Vec at_least(Vec x, Vec low) { return hn::IfThenElse(hn::Gt(low, x), low, x); }
HWY_INLINE Vec at_most(Vec x, Vec high) { return hn::IfThenElse(hn::Lt(high, x), high, x); }
#endif

// The part of an activation that is done in registers. Any other kind is a second pass, in the cache.
struct Clamp {
  explicit HWY_INLINE Clamp(const Activation& activation)
      : low(splat(activation.kind == Activation::clamp ? activation.a : -__builtin_inff())),
        high(splat(activation.kind == Activation::clamp ? activation.b : __builtin_inff())) {}
  HWY_INLINE Vec operator()(Vec x) const { return at_most(at_least(x, low), high); }
  static HWY_INLINE bool covers(const Activation& activation) { return activation.kind <= Activation::clamp; }

  Vec low, high;
};

}  // namespace thaw::core::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
