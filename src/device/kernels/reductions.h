// Kernels that go along lines of elements.
#pragma once

#include <cfloat>

#include "device/kernels/elements.h"
#include "device/kernels/teamwork.h"

namespace thaw::core::device::kernels {

enum class Fold : uint8_t { sum, prod, min, max };

// The least and the most are NaN if either operand is.
THAW_BODY float folded(Fold fold, float a, float b) {
  if (fold == Fold::sum) return a + b;
  if (fold == Fold::prod) return a * b;
  return b != b || (fold == Fold::min ? b < a : a < b) ? b : a;
}

THAW_BODY int64_t folded(Fold fold, int64_t a, int64_t b) {
  if (fold == Fold::sum) return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  if (fold == Fold::prod) return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  return fold == Fold::min ? lesser(a, b) : greater(a, b);
}

// How Reduce reads, combines and writes: floats, integers, or the Keys that tell where an extreme is.
struct FloatFolding {
  using Total = float;
  THAW_BODY float read(const Bytes& x, uint32_t i, uint32_t /*position*/) const {
    return load_float(x, from, i);
  }
  THAW_BODY float combine(float a, float b) const { return folded(fold, a, b); }
  THAW_BODY void write(const Bytes& y, uint32_t i, float total) const {
    store_float(y, to, i, total / divisor);
  }

  Element from, to;
  Fold fold;
  float identity, divisor;
};

struct IntegerFolding {
  using Total = int64_t;
  THAW_BODY int64_t read(const Bytes& x, uint32_t i, uint32_t /*position*/) const {
    return load_integer(x, from, i);
  }
  THAW_BODY int64_t combine(int64_t a, int64_t b) const { return folded(fold, a, b); }
  THAW_BODY void write(const Bytes& y, uint32_t i, int64_t total) const {
    store_integer(y, to, i, total / divisor);
  }

  Element from, to;
  Fold fold;
  int64_t identity, divisor;
};

// Between passes the keys themselves are stored, as int64.
struct KeyFolding {
  using Total = Key;
  THAW_BODY Key read(const Bytes& x, uint32_t i, uint32_t position) const {
    if (from == Element::int64) return load<Key>(x, i);
    if (from == Element::int32)
      return key_of(order_of(load<int32_t>(x, i)) ^ (finds_least ? ~0U : 0), position);
    const float value = finds_least ? -load_float(x, from, i) : load_float(x, from, i);
    return key_of(order_of(value > -FLT_MAX ? value : -FLT_MAX), position);  // which passes over NaN
  }
  THAW_BODY Key combine(Key a, Key b) const { return greater(a, b); }
  THAW_BODY void write(const Bytes& y, uint32_t i, Key key) const {
    store_integer(y, to, i, static_cast<int64_t>(is_last ? position_in(key) : key));
  }

  Element from, to;
  bool finds_least, is_last;
  Key identity = 0;
};

// (x [outer, length, inner], totals [outer, pieces, inner]). A team makes one total, of one piece of a line.
template <typename Folding>
struct Reduce {
  using Total = typename Folding::Total;
  using Shared = Totals<Total>;

  THAW_BODY Total fold_lane(const Bytes& x, uint32_t outer, uint32_t lane) const {
    const uint32_t within = inner.split_off(outer);
    const uint32_t begin = pieces.split_off(outer) * piece;
    const uint32_t end = lesser(begin + piece, length);
    Total total = folding.identity;
    THAW_UNROLL_BY_4
    for (uint32_t i = begin + lane; i < end; i += teams.lanes())
      total = folding.combine(total, folding.read(x, (outer * length + i) * inner.value + within, i));
    return total;
  }

  THAW_BODY void operator()(const Block& block, Shared& totals, const Buffers& b) const {
    const uint32_t first = block.index * teams.count();
    totals.fold(
        block, teams,
        [&](uint32_t team, uint32_t lane) {
          return first + team < count ? fold_lane(b[0], first + team, lane) : folding.identity;
        },
        [&](Total x, Total y) { return folding.combine(x, y); });
    block.each([&](uint32_t team) {
      if (team < teams.count() && first + team < count) folding.write(b[1], first + team, totals.of[team]);
    });
  }

  Folding folding;
  Teams teams;
  uint32_t count;  // of the totals
  uint32_t length, piece;
  Divisor pieces, inner;
};

// (x [outer, length, inner], y). An index is a line, which is taken in order so that it rounds as on the CPU.
struct Cumulative {
  template <typename T, typename Read, typename Write>
  THAW_BODY void scan(uint32_t outer, const Read& read, const Write& write) const {
    const uint32_t within = inner.split_off(outer);
    T total = fold == Fold::sum ? 0 : 1;
    THAW_KEEP_LOOP
    for (uint32_t i = 0; i < length; ++i) {
      const uint32_t at = (outer * length + (reverses ? length - 1 - i : i)) * inner.value + within;
      const T next = folded(fold, total, read(at));
      write(at, excludes ? total : next);
      total = next;
    }
  }

  THAW_BODY void operator()(uint32_t index, const Buffers& b) const {
    if (type == Element::float32) {
      return scan<float>(
          index, [&](uint32_t i) { return load<float>(b[0], i); },
          [&](uint32_t i, float y) { store(b[1], i, y); });
    }
    scan<int64_t>(
        index, [&](uint32_t i) { return load_integer(b[0], type, i); },
        [&](uint32_t i, int64_t y) { store_integer(b[1], type, i, y); });
  }

  Element type;
  Fold fold;
  bool excludes, reverses;
  uint32_t length;
  Divisor inner;
};

// Rows of floats, each for one team, which reads it from the cache after the first time.
struct Rows {
  // Calls `visit(place, column)` for a lane's share of its team's row.
  template <typename Visit>
  THAW_BODY void walk(const Block& block, uint32_t team, uint32_t lane, const Visit& visit) const {
    const uint32_t row = block.index * teams.count() + team;
    if (row >= count) return;
    THAW_KEEP_LOOP
    for (uint32_t column = lane; column < reads; column += teams.lanes()) visit(row * reads + column, column);
  }

  // Combines `term(team, element)` over each row.
  template <typename Term>
  THAW_BODY void fold(const Block& block, const Bytes& x, Fold how, Totals<float>& totals,
                      const Term& term) const {
    const auto combine = [how](float a, float b) { return folded(how, a, b); };
    const auto of_lane = [&](uint32_t team, uint32_t lane) {
      float total = how == Fold::sum ? 0 : -FLT_MAX;
      walk(block, team, lane, [&](uint32_t place, uint32_t /*column*/) {
        const Quad quad = from.read(x, place);
        const Quad terms = quad_of([&](int c) { return term(team, quad.at[c]); });
        total = combine(total, from.is_packed ? combine(combine(terms.at[0], terms.at[1]),
                                                        combine(terms.at[2], terms.at[3]))
                                              : terms.at[0]);
      });
      return total;
    };
    totals.fold(block, teams, of_lane, combine);
  }

  Floats from, to;
  Teams teams;
  uint32_t count;
  uint32_t reads;  // in a row
};

// (x, y)
struct Softmax {
  struct Shared {
    Totals<float> largest, sum;
  };

  THAW_BODY void operator()(const Block& block, Shared& s, const Buffers& b) const {
    rows.fold(block, b[0], Fold::max, s.largest, [](uint32_t /*team*/, float x) { return x; });
    rows.fold(block, b[0], Fold::sum, s.sum,
              [&](uint32_t team, float x) { return expf(x - s.largest.of[team]); });
    block.each([&](uint32_t thread) {
      const uint32_t team = rows.teams.team(thread);
      const float largest = s.largest.of[team];
      // The sum is zero only if all are minus infinity, and TensorFlow then gives NaN.
      const float sum = s.sum.of[team] == 0 ? float_of(0x7FC00000) : s.sum.of[team];
      const float norm = gives_log ? logf(sum) : 1 / sum;
      rows.walk(block, team, rows.teams.lane(thread), [&](uint32_t place, uint32_t /*column*/) {
        const Quad x = rows.from.read(b[0], place);
        rows.to.write(b[1], place, quad_of([&](int c) {
                        return gives_log ? x.at[c] - largest - norm : expf(x.at[c] - largest) * norm;
                      }));
      });
    });
  }

  Rows rows;
  bool gives_log;
};

// (x, scale, offset, y)
struct LayerNorm {
  struct Shared {
    Totals<float> sum, squares;
  };

  THAW_BODY void operator()(const Block& block, Shared& s, const Buffers& b) const {
    if (centers) {
      rows.fold(block, b[0], Fold::sum, s.sum, [](uint32_t /*team*/, float x) { return x; });
    }
    block.each([&](uint32_t team) {
      if (team < rows.teams.count()) s.sum.of[team] = centers ? s.sum.of[team] / length : 0;
    });
    const float* means = s.sum.of;
    rows.fold(block, b[0], Fold::sum, s.squares,
              [&](uint32_t team, float x) { return (x - means[team]) * (x - means[team]); });
    block.each([&](uint32_t thread) {
      const uint32_t team = rows.teams.team(thread);
      const float mean = means[team], norm = 1 / sqrtf(s.squares.of[team] / length + epsilon);
      rows.walk(block, team, rows.teams.lane(thread), [&](uint32_t place, uint32_t column) {
        const Quad x = rows.from.read(b[0], place);
        const Quad scale = scales.read(b[1], column), offset = offsets.read(b[2], column);
        rows.to.write(b[3], place,
                      quad_of([&](int c) { return (x.at[c] - mean) * norm * scale.at[c] + offset.at[c]; }));
      });
    });
  }

  Rows rows;
  Floats scales, offsets;
  bool centers;
  float length, epsilon;
};

}  // namespace thaw::core::device::kernels
