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

// Up to kStrip outputs of a row, and the inputs that they read.
struct Strip {
  const float* input;  // at the first tap row that is inside; its first column may be outside
  const float* weights;
  int64_t tap_rows;
  int64_t output;  // an offset
  int64_t outputs;
  uint32_t inside;  // bit i: the input's column i exists
};

// With a dilation, a strip's pixels are that far apart.
template <int kTaps, int kStride, bool kIsGrouped, bool kAtEdge>
HWY_NOINLINE void run_strip(const DepthwiseRows& r, const Strip strip, int64_t first, int64_t end) {
  constexpr int kSpan = (kStrip - 1) * kStride + kTaps;
  const hn::RebindToSigned<Floats> ints;
  const int64_t members = kIsGrouped ? r.group_size : 1;
  const int64_t pixel_step = r.width.dilation * r.channels;
  const int64_t row_step = r.height.dilation * r.width.input * r.channels;
  const int64_t weight_row = (r.channels + kLanes - 1) / kLanes * kLanes;
  const int64_t last = r.channels - kLanes;
  const Clamp clamp(r.epilogue.activation);
  const float* const bias = r.epilogue.bias;
  const float* const residual = r.epilogue.residual;
  float* const output = r.output;
  const auto group_starts = hn::And(hn::Iota(ints, 0), hn::Set(ints, static_cast<int32_t>(-members)));

  for (int64_t next = first; next < end; next += kLanes) {
    const int64_t c = HWY_MIN(next, last);  // a short last vector repeats some channels
    Vec sums[kStrip];
    THAW_UNROLL for (Vec& sum : sums) sum = bias ? load(bias + c) : zero();
    for (int64_t row = 0; row < strip.tap_rows; ++row) {
      for (int64_t member = 0; member < members; ++member) {
        const auto spread =
            hn::IndicesFromVec(Floats(), group_starts + hn::Set(ints, static_cast<int32_t>(member)));
        Vec weights[kTaps];
        THAW_UNROLL for (int tap = 0; tap < kTaps; ++tap) {
          weights[tap] = load(strip.weights + ((row * kTaps + tap) * members + member) * weight_row + c);
        }
        const float* from = strip.input + row * row_step + c;
        _Pragma("GCC unroll 32") for (int i = 0; i < kSpan; ++i, from += pixel_step) {
          asm("" : "+r"(from));  // or GCC keeps a pointer for each column, and spills them
          if (kAtEdge && HWY_UNLIKELY(!(strip.inside >> i & 1))) continue;
          const Vec x = kIsGrouped ? hn::TableLookupLanes(load(from), spread) : load(from);
          THAW_UNROLL for (int p = 0; p < kStrip; ++p) {
            const int tap = i - p * kStride;
            if (tap >= 0 && tap < kTaps) add_product(sums[p], x, weights[tap]);
          }
        }
      }
    }
    int64_t at = strip.output + c;
    THAW_UNROLL for (int p = 0; p < kStrip; ++p, at += pixel_step) {
      if (kAtEdge && p == strip.outputs) break;
      store(clamp(residual ? sums[p] + load(residual + at) : sums[p]), output + at);
    }
  }
}

template <int kTaps, int kStride, bool kIsGrouped>
void run_column(const DepthwiseRows& r, int64_t x) {
  constexpr int kSpan = (kStrip - 1) * kStride + kTaps;
  const Axis& width = r.width;
  const int64_t origin = width.source(x, 0);
  Strip strip{};
  while (strip.outputs < kStrip && x + strip.outputs * width.dilation < width.output) ++strip.outputs;
  for (int i = 0; i < kSpan; ++i) {
    const int64_t column = origin + i * width.dilation;
    strip.inside |= static_cast<uint32_t>(column >= 0 && column < width.input) << i;
  }
  const bool is_whole = strip.outputs == kStrip && strip.inside + 1 == 1U << kSpan;
  const int64_t tap_row = kTaps * r.group_size * ((r.channels + kLanes - 1) / kLanes * kLanes);
  for (int64_t c = 0; c < r.channels; c += kBlockChannels) {
    for (int64_t y = r.first_row; y < r.end_row; ++y) {
      int64_t first = 0;
      int64_t end = r.height.size;
      while (first < end && r.height.source(y, first) < 0) ++first;
      while (first < end && r.height.source(y, end - 1) >= r.height.input) --end;
      strip.input = r.input + (r.height.source(y, first) * width.input + origin) * r.channels;
      strip.weights = r.weights + first * tap_row;
      strip.tap_rows = end - first;
      strip.output = (y * width.output + x) * r.channels;
      (is_whole ? run_strip<kTaps, kStride, kIsGrouped, false>
                : run_strip<kTaps, kStride, kIsGrouped, true>)(r, strip, c,
                                                               HWY_MIN(c + kBlockChannels, r.channels));
    }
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
