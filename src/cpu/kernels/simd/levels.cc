#include "cpu/kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/simd/levels.cc"
#include <hwy/foreach_target.h>

#include "cpu/kernels/simd/levels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::core::cpu::simd::HWY_NAMESPACE {
namespace {

// The taps of one output pixel along the row that are inside the input.
struct Taps {
  int64_t offset;
  int64_t step;
  int64_t count;
};

HWY_INLINE Taps find_taps(const Axis& axis, int64_t position, int64_t channels) {
  int64_t first = 0;
  int64_t end = axis.size;
  const int64_t start = axis.source(position, 0);
  if (start < 0) first = (axis.dilation - 1 - start) / axis.dilation;
  if (axis.source(position, end - 1) >= axis.input)
    end = (axis.input - start + axis.dilation - 1) / axis.dilation;
  return {axis.source(position, first) * channels, axis.dilation * channels, HWY_MAX(end - first, 0)};
}

// Whole vectors of bytes. Returns the number of channels that it has done.
HWY_INLINE int64_t pool_largest_bytes(const LevelPoolRow& row, const Taps& taps, uint8_t* to) {
  const hn::ScalableTag<uint8_t> bytes;
  constexpr int64_t kBytes = hn::MaxLanes(hn::ScalableTag<uint8_t>());
  int64_t c = 0;
  for (; c + kBytes <= row.channels; c += kBytes) {
    auto best = hn::Zero(bytes);
    for (int64_t s = 0; s < row.source_count; ++s) {
      for (int64_t t = 0; t < taps.count; ++t)
        best = hn::Max(best, hn::LoadU(bytes, row.sources[s] + taps.offset + t * taps.step + c));
    }
    hn::StoreU(best, bytes, to + c);
  }
  return c;
}

}  // namespace

void pool_level_row(const LevelPoolRow& row) {
  for (int64_t position = 0; position < row.axis.output; ++position) {
    const Taps taps = find_taps(row.axis, position, row.channels);
    uint8_t* to = row.output + position * row.channels;
    const Vec divisor =
        splat(row.averages ? static_cast<float>(HWY_MAX(taps.count * row.source_count, 1)) : 1);
    for (int64_t c = row.averages ? 0 : pool_largest_bytes(row, taps, to); c < row.channels; c += kLanes) {
      IntVec result = hn::Zero(Int32s());
      for (int64_t s = 0; s < row.source_count; ++s) {
        for (int64_t t = 0; t < taps.count; ++t) {
          const IntVec x = load_levels(row.sources[s] + taps.offset + t * taps.step + c, row.channels - c);
          result = row.averages ? result + x : hn::Max(result, x);
        }
      }
      store_levels(to_floats(result) / divisor, to + c, row.channels - c);
    }
  }
}

void quantize(const float* from, float scale, int zero_point, uint8_t* to, int64_t count) {
  const Vec offset = splat(static_cast<float>(zero_point));
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vec level = hn::Round(load(from + i, count - i) / splat(scale)) + offset;
    store_levels(clamp_levels(level, zero(), splat(255)), to + i, count - i);
  }
}

void dequantize(const uint8_t* from, float scale, int zero_point, float* to, int64_t count) {
  const IntVec offset = hn::Set(Int32s(), zero_point);
  for (int64_t i = 0; i < count; i += kLanes)
    store(to_floats(load_levels(from + i, count - i) - offset) * splat(scale), to + i, count - i);
}

}  // namespace thaw::core::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::core::cpu::simd {

HWY_EXPORT(pool_level_row);
HWY_EXPORT(quantize);
HWY_EXPORT(dequantize);

void pool_level_row(const LevelPoolRow& row) { HWY_DYNAMIC_DISPATCH(pool_level_row)(row); }
void quantize(const float* from, float scale, int zero_point, uint8_t* to, int64_t count) {
  HWY_DYNAMIC_DISPATCH(quantize)(from, scale, zero_point, to, count);
}
void dequantize(const uint8_t* from, float scale, int zero_point, float* to, int64_t count) {
  HWY_DYNAMIC_DISPATCH(dequantize)(from, scale, zero_point, to, count);
}

}  // namespace thaw::core::cpu::simd
#endif
