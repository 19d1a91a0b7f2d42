#include "cpu/kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/simd/window.cc"
#include <hwy/foreach_target.h>

#include "cpu/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::core::cpu::simd::HWY_NAMESPACE {
namespace {

// Runs a window along one row. `Method` says how taps are gathered:
//   start(channel, width), weight(tap, channel), add(sum, pixel, weight), finish(sum, taps, offset, width)
template <typename Method>
class RowWalker {
 public:
  RowWalker(const WindowRow& row, const Method& method) : row_(row), method_(method) {}

  HWY_INLINE void walk() const {
    const Axis& axis = row_.axis;
    // Between these, all the taps are inside the input.
    const int64_t first = HWY_MIN((axis.before + axis.stride - 1) / axis.stride, axis.output);
    const int64_t room = axis.input - 1 - axis.source(0, axis.size - 1);
    const int64_t end = room < 0 ? first : HWY_MAX(first, HWY_MIN(room / axis.stride + 1, axis.output));
    int64_t x = 0;
    for (; x < first; ++x) edge_pixel(x);
    for (; x + kStrip <= end; x += kStrip) pixels<kStrip, 1>(x, 0, axis.size);
    for (; x + 2 <= end; x += 2) pixels<2, 2>(x, 0, axis.size);
    for (; x < axis.output; ++x) edge_pixel(x);
  }

 private:
  static constexpr int kStrip = 5;  // neighbours that share each weight, and hide each other's latency

  HWY_INLINE void edge_pixel(int64_t x) const {
    const Axis& axis = row_.axis;
    const int64_t origin = axis.source(x, 0);
    const int64_t first = origin >= 0 ? 0 : (axis.dilation - 1 - origin) / axis.dilation;
    const int64_t end = origin >= axis.input ? 0 : (axis.input - 1 - origin) / axis.dilation + 1;
    pixels<1, 4>(x, first, HWY_MAX(first, HWY_MIN(end, axis.size)));
  }

  template <int kPixels, int kVectors>
  HWY_NOINLINE void pixels(int64_t x, int64_t first_tap, int64_t end_tap) const {
    const RowWalker self = *this;  // a copy cannot alias the output, so it stays in registers
    const int64_t channels = row_.channels;
    int64_t c = 0;
    for (; c + kVectors * kLanes <= channels; c += kVectors * kLanes) {
      self.template block<kPixels, kVectors>(x, first_tap, end_tap, c, kLanes);
    }
    for (; c < channels; c += kLanes) self.template block<kPixels, 1>(x, first_tap, end_tap, c, channels - c);
  }

  template <int kPixels, int kVectors>
  HWY_INLINE void block(int64_t x, int64_t first_tap, int64_t end_tap, int64_t c, int64_t width) const {
    const int64_t channels = row_.channels;
    const int64_t pixel_step = row_.axis.stride * channels;
    const int64_t tap_step = row_.axis.dilation * channels;
    const int64_t origin = row_.axis.source(x, first_tap) * channels + c;
    Vec sums[kPixels][kVectors];
    THAW_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Vec initial = method_.start(c + v * kLanes, width);
      THAW_UNROLL for (int p = 0; p < kPixels; ++p) sums[p][v] = initial;
    }
    for (int64_t s = 0; s < row_.source_count; ++s) {
      const WindowRow::Source source = row_.sources[s];
      const float* from = source.pixels + origin;
      for (int64_t tap = first_tap; tap < end_tap; ++tap, from += tap_step) {
        THAW_UNROLL for (int v = 0; v < kVectors; ++v) {
          const Vec weight = method_.weight(source.first_tap + tap, c + v * kLanes);
          THAW_UNROLL for (int p = 0; p < kPixels; ++p) {
            sums[p][v] = Method::add(sums[p][v], load(from + p * pixel_step + v * kLanes, width), weight);
          }
        }
      }
    }
    const int64_t taps = row_.source_count * (end_tap - first_tap);
    THAW_UNROLL for (int p = 0; p < kPixels; ++p) {
      THAW_UNROLL for (int v = 0; v < kVectors; ++v) {
        const int64_t at = (x + p) * channels + c + v * kLanes;
        store(method_.finish(sums[p][v], taps, at, width), row_.output + at, width);
      }
    }
  }

  WindowRow row_;
  Method method_;
};

struct Depthwise {
  HWY_INLINE Vec start(int64_t channel, int64_t width) const {
    return bias ? load(bias + channel, width) : zero();
  }
  HWY_INLINE Vec weight(int64_t tap, int64_t channel) const {
    return load(weights + tap * tap_step + channel);
  }
  static HWY_INLINE Vec add(Vec sum, Vec pixel, Vec weight) { return hn::MulAdd(pixel, weight, sum); }
  HWY_INLINE Vec finish(Vec sum, int64_t /*taps*/, int64_t offset, int64_t width) const {
    return clamp(residual ? sum + load(residual + offset, width) : sum);
  }

  Clamp clamp;
  const float* weights;
  int64_t tap_step;
  const float* bias;
  const float* residual;
};

struct Unweighted {
  static HWY_INLINE Vec weight(int64_t /*tap*/, int64_t /*channel*/) { return zero(); }

  int64_t least_taps;
};

// Like TensorFlow's, it starts from the lowest finite float and passes over NaN.
struct Maximum : Unweighted {
  static HWY_INLINE Vec start(int64_t /*channel*/, int64_t /*width*/) { return splat(-__FLT_MAX__); }
  static HWY_INLINE Vec add(Vec most, Vec pixel, Vec /*weight*/) { return at_least(most, pixel); }
  HWY_INLINE Vec finish(Vec most, int64_t taps, int64_t /*offset*/, int64_t /*width*/) const {
    return taps < least_taps ? at_least(most, zero()) : most;
  }
};

struct Average : Unweighted {
  static HWY_INLINE Vec start(int64_t /*channel*/, int64_t /*width*/) { return zero(); }
  static HWY_INLINE Vec add(Vec sum, Vec pixel, Vec /*weight*/) { return sum + pixel; }
  HWY_INLINE Vec finish(Vec sum, int64_t taps, int64_t /*offset*/, int64_t /*width*/) const {
    return sum / splat(static_cast<float>(HWY_MAX(taps, least_taps)));
  }
};

}  // namespace

void depthwise_row(const WindowRow& row, const float* weights, const Epilogue& epilogue) {
  const int64_t tap_step = (row.channels + kLanes - 1) / kLanes * kLanes;
  RowWalker(row, Depthwise{Clamp(epilogue.activation), weights, tap_step, epilogue.bias, epilogue.residual})
      .walk();
  if (!Clamp::covers(epilogue.activation)) {
    simd::activate(epilogue.activation, row.output, row.output, row.axis.output * row.channels);
  }
}

void max_pool_row(const WindowRow& row, int64_t least_taps) { RowWalker(row, Maximum{{least_taps}}).walk(); }
void average_pool_row(const WindowRow& row, int64_t least_taps) {
  RowWalker(row, Average{{least_taps}}).walk();
}

}  // namespace thaw::core::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::core::cpu::simd {

HWY_EXPORT(depthwise_row);
HWY_EXPORT(max_pool_row);
HWY_EXPORT(average_pool_row);

void depthwise_row(const WindowRow& row, const float* weights, const Epilogue& epilogue) {
  HWY_DYNAMIC_DISPATCH(depthwise_row)(row, weights, epilogue);
}
void max_pool_row(const WindowRow& row, int64_t least_taps) {
  HWY_DYNAMIC_DISPATCH(max_pool_row)(row, least_taps);
}
void average_pool_row(const WindowRow& row, int64_t least_taps) {
  HWY_DYNAMIC_DISPATCH(average_pool_row)(row, least_taps);
}

}  // namespace thaw::core::cpu::simd
#endif
