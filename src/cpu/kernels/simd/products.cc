#include "cpu/kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/simd/products.cc"
#include <hwy/foreach_target.h>

#include "cpu/kernels/simd/math-inl.h"
#include "cpu/kernels/simd/products.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::core::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr int kMostVectors = HWY_ARCH_X86 && kLanes < 16 ? 2 : 4;
constexpr int kLineFloats = 16;
constexpr int kSumsInFlight = 8;  // that keep two multipliers busy

// With `kIsRagged`, B's rows end within the tile's one vector.
template <int kRows, int kVectors, bool kIsRagged = false>
class PlainTile {
 public:
  static HWY_NOINLINE void run(const PlainProduct& p, int64_t first_row, int64_t count, int64_t column) {
    for (int64_t row = first_row; row < first_row + count * kRows; row += kRows) {
      PlainTile tile;
      tile.add_products(p, row, column);
      tile.finish(p, row, column);
    }
  }

 private:
  // One or two rows have too few sums, so each is split among several that take turns.
  static constexpr int kTurns =
      kRows >= kLeastRowsOfBlock ? 1 : HWY_MAX(1, kSumsInFlight / (kRows * kMostVectors));
  static constexpr int kUnroll = HWY_MAX(kTurns, 2);

  // Few rows outrun the CPU's own prefetching.
  static constexpr int kPrefetchedLines = kRows <= 4 ? kVectors * kLanes / kLineFloats : 0;
  static constexpr int64_t kRowsAhead = 256 / (kVectors * kLanes);

  HWY_INLINE void add_products(const PlainProduct& p, int64_t row, int64_t column) {
    const float* a[kRows];
    THAW_UNROLL for (int r = 0; r < kRows; ++r) {
      a[r] = p.a.data + (row + r) * p.a.step;
      THAW_UNROLL for (int i = 0; i < kTurns * kVectors; ++i) sums_[r][i] = zero();
      THAW_UNROLL for (int i = 0; i < kPrefetchedLines; ++i) {
        if (p.addend.data)
          __builtin_prefetch(p.addend.data + (row + r) * p.addend.step + column + i * kLineFloats);
      }
    }
    const float* b = p.b.data + column;
    const int64_t b_step = p.b.step;
    const int64_t depth = p.depth;
    const int64_t width = kIsRagged ? p.columns - column : kLanes;
    const auto add_step = [&](int64_t k, int turn) THAW_INLINE_LAMBDA {
      Vec weights[kVectors];
      THAW_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = load(b + v * kLanes, width);
      THAW_UNROLL for (int i = 0; i < kPrefetchedLines; ++i)
          __builtin_prefetch(b + kRowsAhead * b_step + i * kLineFloats);
      b += b_step;
      THAW_UNROLL for (int r = 0; r < kRows; ++r) {
        const Vec x = splat(a[r][k]);
        THAW_UNROLL for (int v = 0; v < kVectors; ++v)
            add_product(sums_[r][turn * kVectors + v], x, weights[v]);
      }
    };
    int64_t k = 0;
    for (; k + kUnroll <= depth; k += kUnroll) {
      THAW_UNROLL for (int step = 0; step < kUnroll; ++step) add_step(k + step, step % kTurns);
    }
    _Pragma("GCC unroll 1") for (; k < depth; ++k) add_step(k, 0);
  }

  HWY_INLINE void finish(const PlainProduct& p, int64_t row, int64_t column) {
    const int64_t last_width = p.columns - column - (kVectors - 1) * kLanes;
    const auto for_each = [&](const auto& visit) THAW_INLINE_LAMBDA {
      THAW_UNROLL for (int r = 0; r < kRows; ++r) {
        THAW_UNROLL for (int v = 0; v < kVectors; ++v) visit(r, v, v + 1 < kVectors ? kLanes : last_width);
      }
    };
    THAW_UNROLL for (int turn = 1; turn < kTurns; ++turn) {
      for_each([&](int r, int v, int64_t)
                   THAW_INLINE_LAMBDA { sums_[r][v] += sums_[r][turn * kVectors + v]; });
    }
    _Pragma("GCC unroll 1") for (const Rows& term : {Rows{p.bias, 0}, p.addend}) {
      if (!term.data) continue;
      const float* first = term.data + row * term.step + column;
      for_each([&](int r, int v, int64_t width)
                   THAW_INLINE_LAMBDA { sums_[r][v] += load(first + r * term.step + v * kLanes, width); });
    }
    const int64_t c_step = p.c_step;
    float* const c = p.c + row * c_step + column;
    for_each([&](int r, int v, int64_t width)
                 THAW_INLINE_LAMBDA { store(sums_[r][v], c + r * c_step + v * kLanes, width); });
  }

  Vec sums_[kRows][kTurns * kVectors];
};

// Tiles of nearly equal height: a short last one would wait on its own sums.
template <int kVectors, bool kIsRagged = false>
void multiply_strip(const PlainProduct& p, int64_t column) {
  static constexpr decltype(&PlainTile<1, 1>::run) kByRows[kTileRows] = {
      PlainTile<1, kVectors, kIsRagged>::run, PlainTile<2, kVectors, kIsRagged>::run,
      PlainTile<3, kVectors, kIsRagged>::run, PlainTile<4, kVectors, kIsRagged>::run,
      PlainTile<5, kVectors, kIsRagged>::run, PlainTile<6, kVectors, kIsRagged>::run};
  if (p.rows <= kTileRows) return kByRows[p.rows - 1](p, 0, 1, column);
  const int64_t tiles = (p.rows + kTileRows - 1) / kTileRows;
  const int64_t height = p.rows / tiles;
  const int64_t taller = p.rows % tiles;
  if (taller > 0) kByRows[height](p, 0, taller, column);
  kByRows[height - 1](p, taller * (height + 1), tiles - taller, column);
}

template <int kVectors = kMostVectors>
void multiply_vectors(const PlainProduct& p, int64_t column, int64_t vectors) {
  for (; vectors >= kVectors; vectors -= kVectors, column += kVectors * kLanes)
    multiply_strip<kVectors>(p, column);
  if constexpr (kVectors > 1) {
    if (vectors > 0) multiply_vectors<kVectors - 1>(p, column, vectors);
  }
}

template <int kCount>
HWY_INLINE void dot_rows(const float* a, Rows b, int64_t depth, float* to) {
  Vec sums[kCount];
  THAW_UNROLL for (int j = 0; j < kCount; ++j) sums[j] = zero();
  for (int64_t k = 0; k < depth; k += kLanes) {
    const Vec x = load(a + k, depth - k);
    THAW_UNROLL for (int j = 0; j < kCount; ++j)
        add_product(sums[j], x, load(b.data + j * b.step + k, depth - k));
  }
  THAW_UNROLL for (int j = 0; j < kCount; ++j) to[j] = sum_of(sums[j]);
}

#if HWY_TARGET == HWY_SCALAR
constexpr int64_t kSquare = 1;
HWY_INLINE void transpose_square(const float* from, int64_t /*step*/, float* to, int64_t /*to_step*/) {
  *to = *from;
}
#else
constexpr int64_t kSquare = 4;
HWY_INLINE void transpose_square(const float* from, int64_t step, float* to, int64_t to_step) {
  const hn::FixedTag<float, kSquare> four;
  const auto row = [&](int i) THAW_INLINE_LAMBDA { return hn::LoadU(four, from + i * step); };
  const auto left_even = hn::InterleaveLower(four, row(0), row(2));
  const auto left_odd = hn::InterleaveLower(four, row(1), row(3));
  const auto right_even = hn::InterleaveUpper(four, row(0), row(2));
  const auto right_odd = hn::InterleaveUpper(four, row(1), row(3));
  hn::StoreU(hn::InterleaveLower(four, left_even, left_odd), four, to);
  hn::StoreU(hn::InterleaveUpper(four, left_even, left_odd), four, to + to_step);
  hn::StoreU(hn::InterleaveLower(four, right_even, right_odd), four, to + 2 * to_step);
  hn::StoreU(hn::InterleaveUpper(four, right_even, right_odd), four, to + 3 * to_step);
}
#endif

// Applies the rule to a row, and gives its largest score.
HWY_INLINE float mask_row(const ScoreRule& rule, const float* mask, float* scores, int64_t columns) {
  const Vec scale = splat(rule.scale);
  const Vec fill = splat(rule.fill);
  const bool fills = rule.fills;
  const bool repeats = !mask || rule.mask.repeats;
  const Vec first = splat(mask ? *mask : 0);
  return hn::GetLane(row_maximum(columns, [&](int64_t i, int64_t count) THAW_INLINE_LAMBDA {
    const Vec term = repeats ? first : load(mask + i, count);
    const Vec scaled = load(scores + i, count) * scale;
    const Vec score = fills ? hn::IfThenElse(hn::Eq(term, zero()), fill, scaled) : scaled + term;
    store(score, scores + i, count);
    return score;
  }));
}

}  // namespace

void multiply_plain(const PlainProduct& p) {
  const int64_t whole = (p.b_is_padded ? p.columns + kLanes - 1 : p.columns) / kLanes;
  multiply_vectors(p, 0, whole);
  if (whole * kLanes < p.columns) multiply_strip<1, true>(p, whole * kLanes);
}

void multiply_transposed(const PlainProduct& p) {
  constexpr int kTogether = 4;
  for (int64_t column = 0; column < p.columns;) {
    const Rows b{p.b.data + column * p.b.step, p.b.step};
    const bool is_full = column + kTogether <= p.columns;
    for (int64_t row = 0; row < p.rows; ++row) {
      const float* a = p.a.data + row * p.a.step;
      float* to = p.c + row * p.c_step + column;
      is_full ? dot_rows<kTogether>(a, b, p.depth, to) : dot_rows<1>(a, b, p.depth, to);
    }
    column += is_full ? kTogether : 1;
  }
  for (const Rows& term : {Rows{p.bias, 0}, p.addend}) {
    for (int64_t row = 0; term.data && row < p.rows; ++row) {
      for (int64_t column = 0; column < p.columns; ++column)
        p.c[row * p.c_step + column] += term.data[row * term.step + column];
    }
  }
}

void transpose(Rows from, int64_t rows, int64_t columns, float* to, int64_t to_step) {
  const int64_t whole_rows = rows / kSquare * kSquare;
  const int64_t whole_columns = columns / kSquare * kSquare;
  for (int64_t row = 0; row < whole_rows; row += kSquare) {
    for (int64_t column = 0; column < whole_columns; column += kSquare)
      transpose_square(from.data + row * from.step + column, from.step, to + column * to_step + row, to_step);
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = row < whole_rows ? whole_columns : 0; column < columns; ++column)
      to[column * to_step + row] = from.data[row * from.step + column];
  }
}

// In two passes over the rows, so that no row waits for its own maximum.
void weigh_scores(const ScoreRule& rule, float* scores, int64_t row_step, int64_t rows, int64_t columns,
                  float* inverse_sums) {
  for (int64_t row = 0; row < rows; ++row) {
    const float* mask = rule.mask.data ? rule.mask.data + row * rule.mask.row_step : nullptr;
    inverse_sums[row] = mask_row(rule, mask, scores + row * row_step, columns);
  }
  for (int64_t row = 0; row < rows; ++row, scores += row_step) {
    const Vec most = splat(inverse_sums[row]);
    Vec sum = zero();
    for (int64_t i = 0; i < columns; i += kLanes) {
      const Vec weight =
          first_lanes(exp_of_negative(load(scores + i, columns - i) - most), columns - i, zero());
      store(weight, scores + i, columns - i);
      sum += weight;
    }
    inverse_sums[row] = 1 / sum_of(sum);
  }
}

void scale_rows(Rows from, const float* factors, int64_t rows, int64_t columns, float* to, int64_t to_step) {
  for (int64_t row = 0; row < rows; ++row, from.data += from.step, to += to_step) {
    const Vec factor = splat(factors ? factors[row] : 1);
    for (int64_t i = 0; i < columns; i += kLanes)
      store(load(from.data + i, columns - i) * factor, to + i, columns - i);
  }
}

}  // namespace thaw::core::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::core::cpu::simd {

HWY_EXPORT(multiply_plain);
HWY_EXPORT(multiply_transposed);
HWY_EXPORT(transpose);
HWY_EXPORT(weigh_scores);
HWY_EXPORT(scale_rows);

void multiply_plain(const PlainProduct& product) { HWY_DYNAMIC_DISPATCH(multiply_plain)(product); }
void multiply_transposed(const PlainProduct& product) { HWY_DYNAMIC_DISPATCH(multiply_transposed)(product); }
void transpose(Rows from, int64_t rows, int64_t columns, float* to, int64_t to_step) {
  HWY_DYNAMIC_DISPATCH(transpose)(from, rows, columns, to, to_step);
}
void weigh_scores(const ScoreRule& rule, float* scores, int64_t row_step, int64_t rows, int64_t columns,
                  float* inverse_sums) {
  HWY_DYNAMIC_DISPATCH(weigh_scores)(rule, scores, row_step, rows, columns, inverse_sums);
}
void scale_rows(Rows from, const float* factors, int64_t rows, int64_t columns, float* to, int64_t to_step) {
  HWY_DYNAMIC_DISPATCH(scale_rows)(from, factors, rows, columns, to, to_step);
}

}  // namespace thaw::core::cpu::simd
#endif
