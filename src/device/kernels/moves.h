// Kernels that move elements. They count in units of `width` bytes, which may hold several elements.
#pragma once

#include "device/kernels/elements.h"

namespace thaw::core::device::kernels {

constexpr uint32_t kMostAxes = 8;

// A nest of loops through two buffers, the innermost first. Sums wrap, so a stride may stand for a negative
// one.
struct Nest {
  struct Places {
    uint32_t from;
    uint32_t to;
  };
  struct Loop {
    Divisor count;
    Places strides;
  };

  THAW_BODY Places at(uint32_t index) const {
    Places places = start;
    THAW_KEEP_LOOP
    for (uint32_t i = 0; i < depth; ++i) {
      const uint32_t step = loops[i].count.split_off(index);
      places.from += step * loops[i].strides.from;
      places.to += step * loops[i].strides.to;
    }
    return places;
  }

  Places start;
  uint32_t depth;
  Loop loops[kMostAxes];
};

// (from, to)
struct Copy {
  THAW_BODY void operator()(uint32_t index, const Buffers& b) const {
    const Nest::Places at = nest.at(index);
    store_unit(b[1], width, at.to, load_unit(b[0], width, at.from));
  }

  uint32_t width;
  Nest nest;
};

// (from, to): matrices whose rows are read and whose columns are written, so that both are coalesced. A block
// turns one tile, and the width is at most 4.
struct Transpose {
  static constexpr uint32_t kSide = 32;
  struct Shared {
    uint32_t tile[kSide][kSide + 1];  // a column lies in all the banks
  };

  THAW_BODY void operator()(const Block& block, Shared& s, const Buffers& b) const {
    uint32_t matrix = block.index;
    const uint32_t left = tiles_across.split_off(matrix) * kSide;
    const uint32_t top = tiles_down.split_off(matrix) * kSide;
    const Nest::Places at = matrices.at(matrix);
    block.each([&](uint32_t thread) {
      for (uint32_t x = thread % kSide, y = thread / kSide; y < kSide; y += kThreads / kSide) {
        if (top + y < rows && left + x < columns)
          s.tile[y][x] = load_unit(b[0], width, at.from + (top + y) * from_pitch + left + x).at[0];
      }
    });
    block.each([&](uint32_t thread) {
      for (uint32_t y = thread % kSide, x = thread / kSide; x < kSide; x += kThreads / kSide) {
        if (top + y < rows && left + x < columns)
          store_unit(b[1], width, at.to + (left + x) * to_pitch + top + y, {{s.tile[y][x], 0, 0, 0}});
      }
    });
  }

  uint32_t width;
  uint32_t rows, columns;
  uint32_t from_pitch, to_pitch;
  Divisor tiles_down, tiles_across;
  Nest matrices;
};

// (whole, parts...): matrices side by side in a wider one, from its column `first` on, in either direction.
struct Join {
  static constexpr uint32_t kMostParts = kMostBuffers - 1;

  THAW_BODY void operator()(uint32_t index, const Buffers& b) const {
    const uint32_t column = columns.split_off(index);
    uint32_t part = 0;
    while (column >= starts[part + 1]) ++part;
    const uint32_t in_whole = index * pitch + first + column;
    const uint32_t in_part = index * (starts[part + 1] - starts[part]) + column - starts[part];
    if (splits) return store_unit(b[part + 1], width, in_part, load_unit(b[0], width, in_whole));
    store_unit(b[0], width, in_whole, load_unit(b[part + 1], width, in_part));
  }

  uint32_t width;
  bool splits;
  uint32_t pitch;
  uint32_t first;
  Divisor columns;  // of all these parts
  uint32_t starts[kMostParts + 1];
};

// (x, padded)
struct Pad {
  struct Axis {
    Divisor padded;
    uint32_t size;
    uint32_t before;
  };

  THAW_BODY void operator()(uint32_t index, const Buffers& b) const {
    uint32_t source = 0;
    THAW_KEEP_LOOP
    for (uint32_t i = 0, rest = index, stride = 1; i < rank; stride *= axes[i++].size) {
      const Axis& axis = axes[i];
      const uint32_t position = axes[i].padded.split_off(rest);
      uint32_t at = position - axis.before;
      if (at >= axis.size) {
        if (!mirrors) return store_unit(b[1], width, index, margin);
        at = position < axis.before ? gap - 1 - at : 2 * axis.size - 1 - gap - at;
      }
      source += at * stride;
    }
    store_unit(b[1], width, index, load_unit(b[0], width, source));
  }

  Unit margin;
  uint32_t width;
  bool mirrors;
  uint32_t gap;  // the elements at an edge that its mirror image leaves out
  uint32_t rank;
  Axis axes[kMostAxes];  // the innermost first
};

// (x [batches, groups, dims..., slice], indices [batches, picks, depth], [batches, groups, picks, slice],
// fault). An index that is out of range gives zeros.
struct Gather {
  THAW_BODY void operator()(uint32_t index, const Buffers& b) const {
    uint32_t group = index;
    const uint32_t within = slice.split_off(group);
    const uint32_t pick = picks.split_off(group);
    const uint32_t first = (groups.quotient(group) * picks.value + pick) * depth;
    uint32_t source = group;
    THAW_KEEP_LOOP
    for (uint32_t i = 0; i < depth; ++i) {
      const int64_t at = load_integer(b[1], index_type, first + i);
      if (at < 0 || at >= dims[i]) {
        if (at < 0 ? !skips_negative : !skips_large) store<int32_t>(b[3], 0, 1);
        return store_unit(b[2], width, index, {});
      }
      source = source * dims[i] + static_cast<uint32_t>(at);
    }
    store_unit(b[2], width, index, load_unit(b[0], width, source * slice.value + within));
  }

  uint32_t width;
  Element index_type;
  bool skips_negative, skips_large;
  Divisor groups, picks, slice;
  uint32_t depth;
  uint32_t dims[kMostAxes];
};

// (indices [outer, inner], [outer, depth, inner])
struct OneHot {
  THAW_BODY void operator()(uint32_t index, const Buffers& b) const {
    uint32_t outer = index;
    const uint32_t within = inner.split_off(outer);
    const int64_t position = depth.split_off(outer);
    const bool is_on = load_integer(b[0], index_type, outer * inner.value + within) == position;
    store_unit(b[1], width, index, is_on ? on : off);
  }

  Unit on, off;
  uint32_t width;
  Element index_type;
  Divisor depth, inner;
};

// (numbers)
struct Range {
  THAW_BODY void operator()(uint32_t index, const Buffers& b) const {
    if (type == Element::float32)
      return store(b[0], index, real_start + product(static_cast<float>(index), real_step));
    store_integer(b[0], type, index, static_cast<int64_t>(start + index * step));
  }

  Element type;
  uint64_t start = 0, step = 0;
  float real_start = 0, real_step = 0;
};

}  // namespace thaw::core::device::kernels
