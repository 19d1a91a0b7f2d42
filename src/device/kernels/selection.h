// Kernels that find the elements that are not zero, and the largest.
#pragma once

#include "device/kernels/elements.h"
#include "device/kernels/moves.h"
#include "device/kernels/teamwork.h"

namespace thaw::core::device::kernels {

// (x, uint32 counts [blocks], int64 coordinates), in two passes: each block counts its span of x, and then
// writes after those before it.
struct Nonzero {
  static constexpr uint32_t kRun = 4;  // the neighbours that a thread takes at a time
  static constexpr uint32_t kTile = kRun * kThreads;
  struct Shared {
    RunningSum sum;
  };

  // A bit for each element of a run.
  THAW_BODY uint32_t found_at(const Bytes& x, uint32_t first) const {
    const bool is_float = type == Element::float32 || type == Element::float16;
    uint32_t found = 0;
    for (uint32_t i = 0; i < kRun && first + i < size; ++i) {
      if (is_float ? load_float(x, type, first + i) != 0 : load_integer(x, type, first + i) != 0)
        found |= 1U << i;
    }
    return found;
  }

  THAW_BODY void write_coordinates(const Bytes& coordinates, uint32_t row, uint32_t position) const {
    THAW_KEEP_LOOP
    for (uint32_t axis = rank; axis-- > 0;)
      store<int64_t>(coordinates, row * rank + axis, dims[axis].split_off(position));
  }

  THAW_BODY void operator()(const Block& block, Shared& s, const Buffers& b) const {
    const uint32_t begin = block.index * span, end = lesser(begin + span, size);
    s.sum.add_up(block, [&](uint32_t thread) {
      uint32_t count = 0;
      if (writes) {
        for (uint32_t i = thread; i < block.index; i += kThreads) count += load<uint32_t>(b[1], i);
      } else {
        THAW_KEEP_LOOP
        for (uint32_t i = begin + thread * kRun; i < end; i += kTile) count += count_ones(found_at(b[0], i));
      }
      return count;
    });
    if (!writes) return block.once([&] { store(b[1], block.index, s.sum.total()); });
    if (load<uint32_t>(b[1], block.index) == 0) return;
    for (uint32_t tile = begin, written = s.sum.total(); tile < end;
         tile += kTile, written += s.sum.total()) {
      s.sum.add_up(block, [&](uint32_t thread) { return count_ones(found_at(b[0], tile + thread * kRun)); });
      block.each([&](uint32_t thread) {
        const uint32_t first = tile + thread * kRun, found = found_at(b[0], first);
        THAW_KEEP_LOOP
        for (uint32_t i = 0, row = written + s.sum.before(thread); i < kRun; ++i) {
          if (found >> i & 1) write_coordinates(b[2], row++, first + i);
        }
      });
    }
  }

  Element type;
  bool writes;
  uint32_t size;
  uint32_t span;  // a multiple of kTile
  uint32_t rank;
  Divisor dims[kMostAxes];
};

// What the kernels of top-k share. Their buffers are (x [rows, length], values [rows, k], indices [rows, k],
// lists to write, lists to read), and x is float32 or int32.
struct Ranking {
  // The Keys of the best of each `span` elements of a row, the largest first.
  struct Lists {
    THAW_BODY uint32_t start(uint32_t row, uint32_t list) const {
      return (row * count.value + list) * room.value;
    }

    uint32_t span;
    Divisor count;  // for each row
    Divisor room;   // for each list
  };

  THAW_BODY Key key(const Bytes& x, uint32_t row, uint32_t position) const {
    const auto bits = load<uint32_t>(x, row * length + position);
    return key_of(is_float ? order_of(float_of(bits)) : order_of(static_cast<int32_t>(bits)), position);
  }
  THAW_BODY uint32_t size_of(const Lists& lists, uint32_t list) const {
    return lesser(lists.room.value, length - list * lists.span);
  }
  THAW_BODY void give(const Buffers& b, uint32_t row, uint32_t place, uint32_t position) const {
    store(b[1], row * k + place, load<uint32_t>(b[0], row * length + position));
    store_integer(b[2], index_type, row * k + place, position);
  }
  // A row's only list is the result.
  THAW_BODY void put(const Buffers& b, const Lists& lists, uint32_t row, uint32_t list, uint32_t place,
                     Key key) const {
    if (place >= lists.room.value) return;
    if (lists.count.value == 1) return give(b, row, place, position_in(key));
    store(b[3], lists.start(row, list) + place, key);
  }

  bool is_float;
  Element index_type;
  uint32_t length, k;
};

// A block makes one list.
struct SortSpans {
  static constexpr uint32_t kSpan = 1024;
  struct Shared {
    Key keys[kSpan];
  };

  THAW_BODY void operator()(const Block& block, Shared& s, const Buffers& b) const {
    uint32_t row = block.index;
    const uint32_t list = to.count.split_off(row);
    const uint32_t count = lesser(ranking.length - list * kSpan, uint32_t{kSpan});
    block.each([&](uint32_t thread) {
      for (uint32_t i = thread; i < count; i += kThreads)
        s.keys[i] = ranking.key(b[0], row, list * kSpan + i);
    });
    sort_keys(block, s.keys, count);
    block.each([&](uint32_t thread) {
      THAW_KEEP_LOOP
      for (uint32_t i = thread; i < count; i += kThreads) ranking.put(b, to, row, list, i, s.keys[i]);
    });
  }

  Ranking ranking;
  Ranking::Lists to;
};

// An index is a key, whose place among several lists is the number of larger keys in them all.
struct MergeLists {
  static constexpr uint32_t kWays = 4;

  THAW_BODY void operator()(uint32_t index, const Buffers& b) const {
    uint32_t row = index;
    uint32_t place = from.room.split_off(row);
    const uint32_t own = from.count.split_off(row);
    if (place >= ranking.size_of(from, own)) return;
    const auto key = load<Key>(b[4], index);
    const uint32_t first = own / kWays * kWays;
    THAW_KEEP_LOOP
    for (uint32_t list = first; list < lesser(first + kWays, from.count.value); ++list) {
      uint32_t low = 0, high = list == own ? 0 : ranking.size_of(from, list);
      while (low < high) {
        const uint32_t middle = (low + high) / 2;
        if (load<Key>(b[4], from.start(row, list) + middle) > key) {
          low = middle + 1;
        } else {
          high = middle;
        }
      }
      place += low;
    }
    ranking.put(b, to, row, own / kWays, place, key);
  }

  Ranking ranking;
  Ranking::Lists from, to;
};

// TensorFlow's heap, with the steps of libstdc++, which decide the order of an unsorted result and the fate
// of NaN. An index is a row, whose heap of k + 1 positions is in the lists to write. After the kernels above,
// only a row that has NaN, which they put first, is done again.
struct HeapTopK {
  struct Heap {
    THAW_BODY uint32_t at(uint32_t i) const { return load<uint32_t>(b[3], row * (ranking.k + 1) + i); }
    THAW_BODY void set(uint32_t i, uint32_t position) const {
      store(b[3], row * (ranking.k + 1) + i, position);
    }
    // NaN ties with everything.
    THAW_BODY bool precedes(uint32_t i, uint32_t j) const {
      const Key first = ranking.key(b[0], row, i), second = ranking.key(b[0], row, j);
      return ranking.is_float && greater(first, second) >> 32 == UINT32_MAX ? i < j : first > second;
    }
    THAW_BODY void raise(uint32_t hole, uint32_t top, uint32_t position) const {
      for (; hole > top && precedes(at((hole - 1) / 2), position); hole = (hole - 1) / 2)
        set(hole, at((hole - 1) / 2));
      set(hole, position);
    }
    THAW_BODY void settle(uint32_t top, uint32_t size, uint32_t position) const {
      uint32_t hole = top;
      for (uint32_t child = 2 * hole + 1; child < size; hole = child, child = 2 * hole + 1) {
        if (child + 1 < size && !precedes(at(child + 1), at(child))) ++child;
        set(hole, at(child));
      }
      raise(hole, top, position);
    }
    THAW_BODY void pop(uint32_t size) const {
      const uint32_t last = at(size - 1);
      set(size - 1, at(0));
      if (size > 1) settle(0, size - 1, last);
    }

    const Ranking& ranking;
    const Buffers& b;
    uint32_t row;
  };

  THAW_BODY void operator()(uint32_t row, const Buffers& b) const {
    const uint32_t k = ranking.k, size = lesser(k + 1, ranking.length);
    if (sorts && order_of(load<float>(b[1], row * k)) != UINT32_MAX) return;
    const Heap heap{ranking, b, row};
    THAW_KEEP_LOOP
    for (uint32_t i = 0; i < size; ++i) heap.set(i, i);
    for (uint32_t i = size / 2; i-- > 0;) heap.settle(i, size, heap.at(i));
    if (size > k) heap.pop(size);
    for (uint32_t i = size; i < ranking.length; ++i) {
      if (!heap.precedes(i, heap.at(0))) continue;
      heap.pop(k);
      heap.raise(k - 1, 0, i);
    }
    for (uint32_t left = k; sorts && left > 1; --left) heap.pop(left);
    THAW_KEEP_LOOP
    for (uint32_t i = 0; i < k; ++i) ranking.give(b, row, i, heap.at(i));
  }

  Ranking ranking;
  bool sorts;
};

}  // namespace thaw::core::device::kernels
