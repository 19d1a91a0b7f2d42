#include "cpu/kernels/simd/targets.h"

#include "cpu/kernels/simd/depthwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/simd/depthwise.cc"
#include <hwy/foreach_target.h>

#include "cpu/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::core::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr int kStrip = 7;  // neighbouring outputs; with as many weights they fill 16 registers
// Going down a strip with no more channels than these, the rows that windows share stay in the first cache.
constexpr int64_t kBlockChannels = 192;

// Up to kStrip outputs in each row, and the inputs that they read. With a dilation, they are that far apart.
struct Strip {
  int64_t x;
  int64_t outputs;
  uint32_t inside;  // bit i: the input's column i exists
};

// One vector of channels. Unless kAtEdge, all the strip's inputs and outputs exist.
template <int kTaps, int kStride, bool kAtEdge>
struct Sums {
  static constexpr int kSpan = (kStrip - 1) * kStride + kTaps;

  template <typename Load>
  HWY_INLINE void add_row(const Load& load_pixel, const float* from, int64_t pixel_step, uint32_t inside,
                          const float* weight, int64_t tap_step) {
    Vec weights[kTaps];
    THAW_UNROLL for (int tap = 0; tap < kTaps; ++tap, weight += tap_step) {
      hide(weight);
      weights[tap] = load(weight);
    }
    _Pragma("GCC unroll 32") for (int i = 0; i < kSpan; ++i, from += pixel_step) {
      hide(from);
      if (kAtEdge && !(inside >> i & 1)) continue;
      const Vec x = load_pixel(from);
      THAW_UNROLL for (int p = 0; p < kStrip; ++p) {
        const int tap = i - p * kStride;
        if (tap >= 0 && tap < kTaps) add_product(sums[p], x, weights[tap]);
      }
    }
  }

  template <typename T, typename Visit>
  HWY_INLINE void for_each_output(T* pixel, int64_t pixel_step, int64_t outputs, const Visit& visit) {
    THAW_UNROLL for (int p = 0; p < kStrip; ++p, pixel += pixel_step) {
      hide(pixel);
      if (!kAtEdge || p < outputs) visit(sums[p], pixel);
    }
  }

  Vec sums[kStrip];
};

template <int kTaps, int kStride, bool kIsGrouped, bool kAtEdge>
HWY_NOINLINE void run_strip(const DepthwiseRows& r, const Strip strip, int64_t first, int64_t end) {
  const hn::RebindToSigned<Floats> ints;
  const int64_t members = kIsGrouped ? r.group_size : 1;
  const int64_t pixel_step = r.width.dilation * r.channels;
  const int64_t row_step = r.height.dilation * r.width.input * r.channels;
  const int64_t weight_row = (r.channels + kLanes - 1) / kLanes * kLanes;
  const int64_t tap_step = members * weight_row;
  const Clamp clamp(r.epilogue.activation);
  const auto group_starts = hn::And(hn::Iota(ints, 0), hn::Set(ints, static_cast<int32_t>(-members)));

  for (int64_t y = r.first_row; y < r.end_row; ++y) {
    int64_t first_tap = 0;
    int64_t end_tap = r.height.size;
    while (first_tap < end_tap && r.height.source(y, first_tap) < 0) ++first_tap;
    while (first_tap < end_tap && r.height.source(y, end_tap - 1) >= r.height.input) --end_tap;
    const float* const input =
        r.input + (r.height.source(y, first_tap) * r.width.input + r.width.source(strip.x, 0)) * r.channels;
    const float* const weights = r.weights + first_tap * kTaps * tap_step;
    const int64_t output = (y * r.width.output + strip.x) * r.channels;

    for (int64_t next = first; next < end; next += kLanes) {
      const int64_t c = HWY_MIN(next, r.channels - kLanes);  // a short last vector repeats some channels
      Sums<kTaps, kStride, kAtEdge> sums;
      const Vec bias = r.epilogue.bias ? load(r.epilogue.bias + c) : zero();
      THAW_UNROLL for (Vec& sum : sums.sums) sum = bias;
      const float* from = input + c;
      const float* weight = weights + c;
      for (int64_t left = end_tap - first_tap; left > 0;
           --left, from += row_step, weight += kTaps * tap_step) {
        for (int64_t member = 0; member < members; ++member) {
          const auto spread =
              hn::IndicesFromVec(Floats(), group_starts + hn::Set(ints, static_cast<int32_t>(member)));
          const auto load_pixel = [&](const float* pixel) THAW_INLINE_LAMBDA {
            return kIsGrouped ? hn::TableLookupLanes(load(pixel), spread) : load(pixel);
          };
          sums.add_row(load_pixel, from, pixel_step, strip.inside, weight + member * weight_row, tap_step);
        }
      }
      if (HWY_UNLIKELY(r.epilogue.residual)) {
        sums.for_each_output(r.epilogue.residual + output + c, pixel_step, strip.outputs,
                             [](Vec& sum, const float* pixel) THAW_INLINE_LAMBDA { sum += load(pixel); });
      }
      sums.for_each_output(r.output + output + c, pixel_step, strip.outputs,
                           [&](Vec& sum, float* pixel) THAW_INLINE_LAMBDA { store(clamp(sum), pixel); });
    }
  }
}

template <int kTaps, int kStride, bool kIsGrouped>
void run_column(const DepthwiseRows& r, int64_t x) {
  constexpr int kSpan = Sums<kTaps, kStride, false>::kSpan;
  const Axis& width = r.width;
  Strip strip{x};
  while (strip.outputs < kStrip && x + strip.outputs * width.dilation < width.output) ++strip.outputs;
  for (int i = 0; i < kSpan; ++i) {
    const int64_t column = width.source(x, i);
    strip.inside |= static_cast<uint32_t>(column >= 0 && column < width.input) << i;
  }
  const bool is_whole = strip.outputs == kStrip && strip.inside + 1 == 1U << kSpan;
  for (int64_t c = 0; c < r.channels; c += kBlockChannels) {
    (is_whole
         ? run_strip<kTaps, kStride, kIsGrouped, false>
         : run_strip<kTaps, kStride, kIsGrouped, true>)(r, strip, c, HWY_MIN(c + kBlockChannels, r.channels));
  }
}

auto* column_for(const DepthwiseRows& r) {
  const bool is_strided = r.width.stride == 2;
  if (r.group_size > 1) return is_strided ? run_column<3, 2, true> : run_column<3, 1, true>;
  if (r.width.size == 3) return is_strided ? run_column<3, 2, false> : run_column<3, 1, false>;
  if (r.width.size == 5) return is_strided ? run_column<5, 2, false> : run_column<5, 1, false>;
  return run_column<7, 1, false>;
}

}  // namespace

void depthwise_rows(const DepthwiseRows& r) {
  const auto run = column_for(r);
  const int64_t dilation = r.width.dilation;
  for (int64_t phase = 0; phase < HWY_MIN(dilation, r.width.output); ++phase) {
    for (int64_t x = phase; x < r.width.output; x += kStrip * dilation) run(r, x);
  }
  if (Clamp::covers(r.epilogue.activation)) return;
  const int64_t row_size = r.width.output * r.channels;
  float* const rows = r.output + r.first_row * row_size;
  simd::activate(r.epilogue.activation, rows, rows, (r.end_row - r.first_row) * row_size);
}

}  // namespace thaw::core::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::core::cpu::simd {

HWY_EXPORT(depthwise_rows);

bool has_depthwise_rows(const Axis& width, int64_t channels, int64_t group_size) {
  const int64_t lanes = target().lanes;
  const bool is_plain = group_size == 1;
  const bool has_size =
      width.size == 3 || (is_plain && (width.size == 5 || (width.size == 7 && width.stride == 1)));
  return has_size && (width.stride == 1 || (width.stride == 2 && width.dilation == 1)) && channels >= lanes &&
         lanes % group_size == 0;
}

void depthwise_rows(const DepthwiseRows& rows) { HWY_DYNAMIC_DISPATCH(depthwise_rows)(rows); }

}  // namespace thaw::core::cpu::simd
#endif
