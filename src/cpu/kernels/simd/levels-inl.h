// Vectors of 8-bit levels. Highway includes it again for each target, hence the toggling guard.
#if defined(THAW_SIMD_LEVELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef THAW_SIMD_LEVELS_INL_H
#undef THAW_SIMD_LEVELS_INL_H
#else
#define THAW_SIMD_LEVELS_INL_H
#endif

#include "cpu/kernels/simd/narrow.h"
#include "cpu/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::core::cpu::simd::HWY_NAMESPACE {

using Int32s = hn::RebindToSigned<Floats>;
using IntVec = hn::Vec<Int32s>;
using LevelBytes = hn::Rebind<uint8_t, Floats>;

// Added to a number of moderate size, this leaves the nearest integer in the lowest bits.
constexpr float kRounder = 0x1.8p23F;

HWY_INLINE Vec to_floats(IntVec x) { return hn::ConvertTo(Floats(), x); }
HWY_INLINE IntVec load_levels(const uint8_t* from) {
  return hn::PromoteTo(Int32s(), hn::LoadU(LevelBytes(), from));
}

// The first `count` lanes, or all if there are fewer.
HWY_INLINE IntVec load_levels(const uint8_t* from, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return load_levels(from);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return hn::PromoteTo(Int32s(), hn::MaskedLoad(hn::FirstN(LevelBytes(), count), LevelBytes(), from));
#else
  uint8_t lanes[kLanes] = {};
  std::memcpy(lanes, from, count);
  return load_levels(lanes);
#endif
}

// Rounds numbers that are between 0 and 255.
HWY_INLINE void store_levels(Vec x, uint8_t* to, int64_t count) {
  const auto bits = hn::BitCast(hn::RebindToUnsigned<Floats>(), x + splat(kRounder));
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  const hn::Vec<LevelBytes> levels{_mm512_maskz_cvtepi32_epi8(0xFFFF, bits.raw)};
  if (HWY_LIKELY(count >= kLanes)) return hn::StoreU(levels, LevelBytes(), to);
  hn::BlendedStore(levels, hn::FirstN(LevelBytes(), count), LevelBytes(), to);
#else
  const auto levels = hn::TruncateTo(LevelBytes(), bits);
  if (HWY_LIKELY(count >= kLanes)) return hn::StoreU(levels, LevelBytes(), to);
  uint8_t lanes[kLanes];
  hn::StoreU(levels, LevelBytes(), lanes);
  std::memcpy(to, lanes, count);
#endif
}

// Unlike Clamp, it gives `low` for NaN.
HWY_INLINE Vec clamp_levels(Vec x, Vec low, Vec high) { return hn::Min(at_least(low, x), high); }

}  // namespace thaw::core::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
