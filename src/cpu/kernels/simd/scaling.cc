#include "cpu/kernels/simd/targets.h"

#include "cpu/kernels/simd/scaling.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/simd/scaling.cc"
#include <hwy/foreach_target.h>

#include "cpu/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::core::cpu::simd::HWY_NAMESPACE {

void scale_rows(const RowScaling& scaling) {
  RowScaling s = scaling;
  const Clamp clamp(s.clamp);
  const auto scale = [&](int64_t c, int64_t width) THAW_INLINE_LAMBDA {
    store(clamp((load(s.from + c, width) - load(s.mean + c, width)) * load(s.factor + c, width) +
                load(s.shift + c, width)),
          s.to + c, width);
  };
  for (int64_t row = 0; row < s.rows; ++row, s.from += s.columns, s.to += s.to_step) {
    int64_t c = 0;
    for (; c + kLanes <= s.columns; c += kLanes) scale(c, kLanes);
    if (c < s.columns) scale(c, s.columns - c);
  }
}

}  // namespace thaw::core::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::core::cpu::simd {

HWY_EXPORT(scale_rows);

void scale_rows(const RowScaling& scaling) { HWY_DYNAMIC_DISPATCH(scale_rows)(scaling); }

}  // namespace thaw::core::cpu::simd
#endif
