#include "cpu/kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/simd/gemm.cc"
#include <hwy/foreach_target.h>

#include "cpu/kernels/simd/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::core::cpu::simd::HWY_NAMESPACE {
namespace {

// A tile's sums, a row of B and a broadcast of A must fit in the registers: 32 of them, or 16.
constexpr int kPanelVectors = HWY_ARCH_X86 && kLanes < 16 ? 2 : 4;
constexpr int kDepthUnroll = 4;
constexpr int64_t kLineBytes = 64;

struct Prefetcher {
  HWY_INLINE void advance() {
    __builtin_prefetch(next, 0, 2);
    next += step;
  }
  const char* next;
  int64_t step;
};

template <int kRows, int kVectors>
class Tile {
 public:
  // A few for each pass of the unrolled loop, so that four tiles can fetch as much as they read.
  static constexpr int kPrefetches = kVectors * kLanes > 16 ? kVectors* kLanes / 16 : 1;

  static HWY_NOINLINE void run(const PanelProduct& p, int64_t first_row, int64_t count, Prefetcher& shared) {
    Prefetcher prefetcher = shared;
    for (int64_t row = first_row; row < first_row + count * kRows; row += kRows) {
      Tile tile;
      tile.start(p, p.c_rows + row);
      const float* b = p.b;
      const float* rows[kRows];
      THAW_UNROLL for (int r = 0; r < kRows; ++r) rows[r] = p.a + p.a_rows[row + r];
      for (int64_t segment = 0; segment < p.segment_count; ++segment) {
        tile.add_segment(rows, p.segments[segment], p.segment_depth, b, prefetcher);
      }
      tile.finish(p, p.c_rows + row);
    }
    shared = prefetcher;
  }

 private:
  // One vector of sums a row is too few to hide the latency of adding, so odd steps have their own.
  static constexpr bool kHasTwoSets = kVectors == 1;

  // Only a panel's last vector can be short.
  static HWY_INLINE int64_t width(const PanelProduct& p, int v) {
    return v + 1 < kVectors ? kLanes : p.columns - v * kLanes;
  }

  HWY_INLINE void start(const PanelProduct& p, const int64_t* c_rows) {
    const float* bias = p.epilogue.bias;
    THAW_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Vec initial = bias ? load(bias + v * kLanes, width(p, v)) : zero();
      THAW_UNROLL for (int r = 0; r < kRows; ++r) sums_[r][v] = initial;
    }
    THAW_UNROLL for (int r = 0; r < kRows; ++r) odd_sums_[r][0] = zero();
    if (p.accumulates) add_rows(p, p.c, c_rows);
    // What `finish` touches arrives while the sums are made.
    prefetch_rows(p.c, c_rows);
    if (p.epilogue.residual) prefetch_rows(p.epilogue.residual, c_rows);
  }

  static HWY_INLINE void prefetch_rows(const float* matrix, const int64_t* rows) {
    THAW_UNROLL for (int r = 0; r < kRows; ++r) {
      THAW_UNROLL for (int line = 0; line < kPrefetches; ++line)
          __builtin_prefetch(matrix + rows[r] + line * 16);
    }
  }

  HWY_INLINE void add_rows(const PanelProduct& p, const float* matrix, const int64_t* rows) {
    THAW_UNROLL for (int r = 0; r < kRows; ++r) {
      THAW_UNROLL for (int v = 0; v < kVectors; ++v) sums_[r][v] +=
          load(matrix + rows[r] + v * kLanes, width(p, v));
    }
  }

  HWY_INLINE void add_segment(const float* const* rows, int64_t k, int64_t depth, const float*& b,
                              Prefetcher& prefetcher) {
    const int64_t end = k + depth;
    for (; k + kDepthUnroll <= end; k += kDepthUnroll) {
      hide(k);
      THAW_UNROLL for (int step = 0; step < kDepthUnroll; ++step) {
        if (step < kPrefetches) prefetcher.advance();
        add_step(rows, k + step, b, kHasTwoSets && step % 2 ? odd_sums_ : sums_);
      }
    }
    _Pragma("GCC unroll 1") for (; k < end; ++k) {
      hide(k);
      add_step(rows, k, b, sums_);
    }
  }

  HWY_INLINE void finish(const PanelProduct& p, const int64_t* c_rows) {
    if (kHasTwoSets) {
      THAW_UNROLL for (int r = 0; r < kRows; ++r) sums_[r][0] += odd_sums_[r][0];
    }
    if (p.epilogue.residual) add_rows(p, p.epilogue.residual, c_rows);
    if (p.epilogue.activation.kind == Activation::clamp) {
      const Clamp clamp(p.epilogue.activation);
      THAW_UNROLL for (int r = 0; r < kRows; ++r) {
        THAW_UNROLL for (int v = 0; v < kVectors; ++v) sums_[r][v] = clamp(sums_[r][v]);
      }
    }
    const int64_t last_width = width(p, kVectors - 1);
    float* const c = p.c;
    THAW_UNROLL for (int r = 0; r < kRows; ++r) {
      float* const to = c + c_rows[r];
      THAW_UNROLL for (int v = 0; v < kVectors; ++v) {
        store(sums_[r][v], to + v * kLanes, v + 1 < kVectors ? kLanes : last_width);
      }
    }
  }

  Vec sums_[kRows][kVectors];
  Vec odd_sums_[kRows][kVectors];
};

template <int kVectors>
void multiply_tiles(const PanelProduct& p) {
  if (ShallowTile<kVectors>::multiply(p)) return;
  static constexpr decltype(&Tile<1, kVectors>::run) kByRows[kTileRows] = {
      Tile<1, kVectors>::run, Tile<2, kVectors>::run, Tile<3, kVectors>::run,
      Tile<4, kVectors>::run, Tile<5, kVectors>::run, Tile<6, kVectors>::run};
  // Tiles of nearly equal height: a short last one would wait on its own sums.
  const int64_t tiles = (p.rows + kTileRows - 1) / kTileRows;
  const int64_t height = p.rows / tiles;
  const int64_t taller = p.rows % tiles;

  const int64_t prefetches =
      tiles * p.segment_count * (p.segment_depth / kDepthUnroll) * Tile<1, kVectors>::kPrefetches;
  const int64_t step = prefetches ? (p.upcoming_size * 4 + prefetches - 1) / prefetches : 0;
  Prefetcher prefetcher{reinterpret_cast<const char*>(step ? p.upcoming : p.b), HWY_MIN(step, kLineBytes)};

  if (taller > 0) kByRows[height](p, 0, taller, prefetcher);
  kByRows[height - 1](p, taller * (height + 1), tiles - taller, prefetcher);
}

template <int kVectors = kPanelVectors>
void multiply_by_width(const PanelProduct& p) {
  if constexpr (kVectors > 1) {
    if (p.columns <= (kVectors - 1) * kLanes) return multiply_by_width<kVectors - 1>(p);
  }
  multiply_tiles<kVectors>(p);
}

}  // namespace

void multiply_panel(const PanelProduct& p) {
  if (!multiply_in_pairs(p)) multiply_by_width(p);
  if (!Clamp::covers(p.epilogue.activation))
    simd::activate_rows(p.epilogue.activation, p.c, p.c, {p.c_rows, static_cast<size_t>(p.rows)}, p.columns);
}

void pack_panel(const float* from, int64_t row_step, int64_t rows, int64_t columns, const float* scale,
                float* to) {
  for (int64_t row = 0; row < rows; ++row, from += row_step) {
    for (int64_t column = 0; column < columns; column += kLanes, to += kLanes) {
      const Vec weights = load(from + column, columns - column);
      store(scale ? weights * load(scale + column, columns - column) : weights, to);
    }
  }
}

void describe(Target& target) { target = {hwy::TargetName(HWY_TARGET), kLanes, kPanelVectors}; }

}  // namespace thaw::core::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::core::cpu::simd {

HWY_EXPORT(multiply_panel);
HWY_EXPORT(pack_panel);
HWY_EXPORT(describe);

void multiply_panel(const PanelProduct& product) { HWY_DYNAMIC_DISPATCH(multiply_panel)(product); }

void pack_panel(const float* from, int64_t row_step, int64_t rows, int64_t columns, const float* scale,
                float* to) {
  HWY_DYNAMIC_DISPATCH(pack_panel)(from, row_step, rows, columns, scale, to);
}

Target target() {
  Target found{};
  HWY_DYNAMIC_DISPATCH(describe)(found);
  return found;
}

}  // namespace thaw::core::cpu::simd
#endif
