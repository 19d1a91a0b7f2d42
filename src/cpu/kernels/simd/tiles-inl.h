// Tiles for the products that gemm.cc's general one serves badly.
#if defined(THAW_SIMD_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef THAW_SIMD_TILES_INL_H
#undef THAW_SIMD_TILES_INL_H
#else
#define THAW_SIMD_TILES_INL_H
#endif

#include "cpu/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::core::cpu::simd::HWY_NAMESPACE {

// One step down a panel.
template <int kRows, int kVectors>
HWY_INLINE void add_step(const float* const* rows, int64_t k, const float*& b, Vec (&sums)[kRows][kVectors]) {
  Vec weights[kVectors];
  THAW_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = load(b + v * kLanes);
  b += kVectors * kLanes;
  THAW_UNROLL for (int r = 0; r < kRows; ++r) {
    const Vec x = splat(rows[r][k]);
    THAW_UNROLL for (int v = 0; v < kVectors; ++v) add_product(sums[r][v], x, weights[v]);
  }
}

// Where sums are short, starting and storing them counts. This tile does the least of that, and has no more
// sums than the processor can store while it begins the next tile. It makes the same sums as Tile.
template <int kVectors>
class ShallowTile {
 public:
  static constexpr int kRows = HWY_MIN(kTileRows, 12 / kVectors);

  // Whether it suits the product, and has made it.
  static bool multiply(const PanelProduct& p) {
    constexpr int64_t kMostDepth = 64;
    if constexpr (kVectors > 1) {
      if (p.segment_count * p.segment_depth > kMostDepth || p.columns != kVectors * kLanes ||
          p.rows < 8 * kRows || p.accumulates || p.epilogue.residual) {
        return false;
      }
      const bool has_three_pixels = p.segment_depth == 9;  // of a picture
      if (!has_three_pixels && p.segment_depth % 8 != 0) return false;
      (has_three_pixels ? run<9> : run<8>)(p);
    }
    return kVectors > 1;
  }

 private:
  template <int kSteps>
  static HWY_NOINLINE void run(const PanelProduct& product) {
    const PanelProduct p = product;  // a copy cannot alias the output
    const Clamp clamp(p.epilogue.activation);
    Vec bias[kVectors];
    THAW_UNROLL for (int v = 0; v < kVectors; ++v) bias[v] =
        p.epilogue.bias ? load(p.epilogue.bias + v * kLanes) : zero();
    const float* upcoming = p.upcoming_size > 0 ? p.upcoming : p.b;
    const float* const last_upcoming = upcoming + p.upcoming_size;
    for (int64_t next = 0; next < p.rows; next += kRows) {
      const int64_t row = HWY_MIN(next, p.rows - kRows);  // the last tile repeats some rows
      Vec sums[kRows][kVectors];
      const float* rows[kRows];
      THAW_UNROLL for (int r = 0; r < kRows; ++r) {
        rows[r] = p.a + p.a_rows[row + r];
        THAW_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = bias[v];
      }
      if (upcoming < last_upcoming) {
        THAW_UNROLL for (int line = 0; line < 8; ++line, upcoming += 16) __builtin_prefetch(upcoming, 0, 2);
      }
      const float* b = p.b;
      for (const int64_t* segment = p.segments; segment < p.segments + p.segment_count; ++segment) {
        for (int64_t k = *segment, end = k + p.segment_depth; k < end; k += kSteps) {
          hide(k);
          THAW_UNROLL for (int step = 0; step < kSteps; ++step) add_step(rows, k + step, b, sums);
        }
      }
      THAW_UNROLL for (int r = 0; r < kRows; ++r) {
        float* const to = p.c + p.c_rows[row + r];
        THAW_UNROLL for (int v = 0; v < kVectors; ++v) store(clamp(sums[r][v]), to + v * kLanes);
      }
    }
  }
};

#if HWY_TARGET == HWY_AVX3

// A panel of one vector waits for its loads, and one of one and a half wastes a quarter of its
// multiplications. This tile takes two steps at once: a column has a lane for its even steps, and one for its
// odd steps.
template <int kHalves>
class PairedTile {
 public:
  static constexpr int64_t kMostDepth = 256;
  static constexpr int kSteps = 8;

  static HWY_NOINLINE void multiply(const PanelProduct& product) {
    const PanelProduct p = product;
    HWY_ALIGN float pairs[kMostDepth / 2 * kHalves * kLanes];
    interleave(p.b, p.segment_depth, pairs);
    for (int64_t row = 0; row < p.rows; row += kRows) {
      Vec sums[kRows][kHalves];
      const float* rows[kRows];
      THAW_UNROLL for (int r = 0; r < kRows; ++r) {
        rows[r] = p.a + p.segments[0] + p.a_rows[HWY_MIN(row + r, p.rows - 1)];
        THAW_UNROLL for (Vec& sum : sums[r]) sum = zero();
      }
      const float* b = pairs;
      for (int64_t k = 0; k < p.segment_depth; k += kSteps) {
        hide(k);
        THAW_UNROLL for (int step = 0; step < kSteps; step += 2) add_pair(rows, k + step, b, sums);
      }
      THAW_UNROLL for (int r = 0; r < kRows; ++r) {
        if (row + r < p.rows) finish(p, sums[r], p.c_rows[row + r]);
      }
    }
  }

 private:
  static constexpr int kRows = 12 / kHalves;
  static constexpr int kVectors = (kHalves + 1) / 2;

  static HWY_INLINE void interleave(const float* b, int64_t depth, float* to) {
    const hn::RebindToSigned<Floats> ints;
    for (int64_t k = 0; k < depth; k += 2, b += 2 * kVectors * kLanes) {
      THAW_UNROLL for (int half = 0; half < kHalves; ++half, to += kLanes) {
        const auto doubled =
            hn::IndicesFromVec(Floats(), hn::ShiftRight<1>(hn::Iota(ints, half % 2 * kLanes)));
        const float* even = b + half / 2 * kLanes;
        store(hn::OddEven(hn::TableLookupLanes(load(even + kVectors * kLanes), doubled),
                          hn::TableLookupLanes(load(even), doubled)),
              to);
      }
    }
  }

  static HWY_INLINE void add_pair(const float* const* rows, int64_t k, const float*& b,
                                  Vec (&sums)[kRows][kHalves]) {
    Vec weights[kHalves];
    THAW_UNROLL for (int half = 0; half < kHalves; ++half, b += kLanes) weights[half] = load(b);
    THAW_UNROLL for (int r = 0; r < kRows; ++r) {
      double both = 0;
      std::memcpy(&both, rows[r] + k, sizeof(both));
      const Vec x = hn::BitCast(Floats(), hn::Set(hn::Repartition<double, Floats>(), both));
      THAW_UNROLL for (int half = 0; half < kHalves; ++half) add_product(sums[r][half], x, weights[half]);
    }
  }

  static HWY_INLINE void finish(const PanelProduct& p, const Vec (&sums)[kHalves], int64_t at) {
    const Clamp clamp(p.epilogue.activation);
    THAW_UNROLL for (int v = 0; v < kVectors; ++v, at += kLanes) {
      const int64_t width = p.columns - v * kLanes;
      const Vec low = sums[2 * v];
      const Vec high = sums[HWY_MIN(2 * v + 1, kHalves - 1)];
      Vec sum = hn::ConcatEven(Floats(), high, low) + hn::ConcatOdd(Floats(), high, low);
      if (p.epilogue.bias) sum += load(p.epilogue.bias + v * kLanes, width);
      if (p.epilogue.residual) sum += load(p.epilogue.residual + at, width);
      store(clamp(sum), p.c + at, width);
    }
  }
};

// Whether PairedTile suits the product, and has made it. Its sums are in another order than Tile's, so the
// number of rows, which follows from the number of threads, must not decide.
inline bool multiply_in_pairs(const PanelProduct& p) {
  using Narrow = PairedTile<2>;
  if (p.columns > kLanes * 3 / 2 || p.segment_count != 1 || p.accumulates ||
      p.segment_depth > Narrow::kMostDepth || p.segment_depth % Narrow::kSteps != 0) {
    return false;
  }
  (p.columns <= kLanes ? Narrow::multiply : PairedTile<3>::multiply)(p);
  return true;
}

#else

inline bool multiply_in_pairs(const PanelProduct& /*p*/) { return false; }

#endif

}  // namespace thaw::core::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
