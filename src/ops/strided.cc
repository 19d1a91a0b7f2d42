#include "ops/strided.h"

#include <utility>

#include "base/parallel.h"
#include "ir/op.h"

namespace thaw::core {
namespace {

using Loop = StridedCopy::Loop;

constexpr Loop kOnce{1, 0, 0};
constexpr int64_t kTileBytes = 1 << 14;  // a tile and its copy stay in the first cache together
constexpr int64_t kTransposedSide = 32;
constexpr int64_t kLongRunBytes = 256;  // from here on, the call of memcpy costs nothing beside its work
constexpr int64_t kBytesPerOperation = 8;

// The two innermost loops, or a part of them, at some place.
struct Tile {
  int64_t from;
  int64_t to;
  Loop rows;
  Loop columns;
};

bool is_run(const Loop& loop) { return loop.from_stride == 1 && loop.to_stride == 1; }

// The loops of a copy, arranged as outer ones around a plane that is cut into tiles.
class Nest {
 public:
  Nest(std::span<const Loop> loops, int64_t width, int64_t from, int64_t to) : plane{from, to} {
    for (const Loop& loop : loops) outer_[depth_++] = loop;
    plane.columns = pop();
    if (is_run(plane.columns) && plane.columns.count * width < kLongRunBytes) {
      run_length = std::exchange(plane.columns, pop()).count;
    }
    run_bytes_ = run_length * width;
    is_transposing = std::abs(plane.columns.from_stride) > run_length && move_reading_loop_inside();
    plane.rows = pop();
  }

  void for_each_tile(FunctionRef<void(const Tile&)> copy) {
    const int64_t runs = kTileBytes / run_bytes_;
    if (depth_ == 0 && plane.rows.count * plane.columns.count <= runs) return copy(plane);
    const int64_t least_rows = is_transposing ? std::min(plane.rows.count, kTransposedSide) : 1;
    const int64_t most_columns = least_rows == kTransposedSide ? kTransposedSide : runs / least_rows;
    const int64_t columns = std::min(plane.columns.count, most_columns);
    const int64_t rows = std::min(plane.rows.count, std::max(least_rows, runs / columns));
    push_tiles(plane.rows, rows);
    push_tiles(plane.columns, columns);
    int64_t tiles = 1;
    for (int i = 0; i < depth_; ++i) tiles *= outer_[i].count;
    parallel_ranges(tiles, ceil_div(rows * columns * run_bytes_, kBytesPerOperation),
                    [&](int64_t first, int64_t last) { walk(first, last, rows, columns, copy); });
  }

  Tile plane;
  int64_t run_length = 1;  // the neighbouring elements that one step of the plane copies
  // Whether the plane's rows are neighbours in the source, and its columns far apart.
  bool is_transposing = false;

 private:
  using Counters = std::array<int64_t, StridedCopy::kMaxLoops + 2>;

  Loop pop() { return depth_ > 0 ? outer_[--depth_] : kOnce; }

  void push_tiles(const Loop& loop, int64_t step) {
    outer_[depth_++] = {ceil_div(loop.count, step), loop.from_stride * step, loop.to_stride * step};
  }

  bool move_reading_loop_inside() {
    Loop* const end = outer_.data() + depth_;
    Loop* const found = std::ranges::find(outer_.data(), end, run_length, &Loop::from_stride);
    if (found == end) return false;
    std::rotate(found, found + 1, end);
    return true;
  }

  void walk(int64_t first, int64_t last, int64_t rows, int64_t columns,
            FunctionRef<void(const Tile&)> copy) const {
    Counters at{};
    Tile tile = plane;
    const auto step = [&](int i, int64_t steps) {
      at[i] += steps;
      tile.from += steps * outer_[i].from_stride;
      tile.to += steps * outer_[i].to_stride;
    };
    int64_t rest = first;
    for (int i = depth_ - 1; rest > 0; rest /= outer_[i--].count) step(i, rest % outer_[i].count);
    for (int64_t left = last - first; left > 0; --left) {
      tile.rows.count = std::min(rows, plane.rows.count - at[depth_ - 2] * rows);
      tile.columns.count = std::min(columns, plane.columns.count - at[depth_ - 1] * columns);
      copy(tile);
      int i = depth_ - 1;
      for (; i > 0 && at[i] + 1 == outer_[i].count; --i) step(i, -at[i]);
      step(i, 1);
    }
  }

  std::array<Loop, std::tuple_size_v<Counters>> outer_;
  int depth_ = 0;
  int64_t run_bytes_;
};

template <typename Copy>
void copy_steps(Tile tile, Copy copy) {
  // The longer loop goes inside: the tile is in the cache either way.
  if (tile.columns.count < 4 && tile.rows.count > tile.columns.count) std::swap(tile.rows, tile.columns);
  for (int64_t row = 0; row < tile.rows.count; ++row) {
    int64_t from = tile.from + row * tile.rows.from_stride;
    int64_t to = tile.to + row * tile.rows.to_stride;
    for (int64_t left = tile.columns.count; left > 0; --left) {
      copy(from, to);
      from += tile.columns.from_stride;
      to += tile.columns.to_stride;
    }
  }
}

void copy_rows(const Tensor& from, Tensor& to, const Tile& tile) {
  with_run_copier(from, to, tile.columns.count, [&](auto copy) {
    for (int64_t row = 0; row < tile.rows.count; ++row) {
      copy(tile.from + row * tile.rows.from_stride, tile.to + row * tile.rows.to_stride);
    }
  });
}

// Each row of the target is one run of the source, again and again. Doubling makes that a few long copies.
void repeat_along_rows(const Tensor& from, Tensor& to, const Tile& tile, int64_t run_length) {
  const int64_t length = tile.columns.count * run_length;
  for (int64_t row = 0; row < tile.rows.count; ++row) {
    const int64_t start = tile.to + row * tile.rows.to_stride;
    copy_elements(from, tile.from + row * tile.rows.from_stride, to, start, run_length);
    for (int64_t done = run_length; done < length; done *= 2) {
      copy_elements(to, start, to, start + done, std::min(done, length - done));
    }
  }
}

// Transposes four-byte elements in squares of four by four.
void transpose_words(const std::byte* from, std::byte* to, const Tile& tile) {
  using Quad = uint32_t __attribute__((vector_size(16)));
  constexpr int64_t kWidth = sizeof(uint32_t);
  const int64_t from_step = tile.columns.from_stride * kWidth;
  const int64_t to_step = tile.rows.to_stride * kWidth;
  const int64_t rows = tile.rows.count / 4 * 4;
  const int64_t columns = tile.columns.count / 4 * 4;
  const auto load = [](const std::byte* source) {
    Quad quad;
    std::memcpy(&quad, source, sizeof quad);
    return quad;
  };
  const auto store = [](std::byte* target, Quad quad) { std::memcpy(target, &quad, sizeof quad); };
  for (int64_t row = 0; row < rows; row += 4) {
    const std::byte* source = from + (tile.from + row) * kWidth;
    std::byte* target = to + tile.to * kWidth + row * to_step;
    for (int64_t column = 0; column < columns; column += 4, source += 4 * from_step, target += sizeof(Quad)) {
      const Quad a = load(source), b = load(source + from_step);
      const Quad c = load(source + 2 * from_step), d = load(source + 3 * from_step);
      const Quad ab_low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
      const Quad ab_high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
      const Quad cd_low = __builtin_shufflevector(c, d, 0, 4, 1, 5);
      const Quad cd_high = __builtin_shufflevector(c, d, 2, 6, 3, 7);
      store(target, __builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5));
      store(target + to_step, __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7));
      store(target + 2 * to_step, __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5));
      store(target + 3 * to_step, __builtin_shufflevector(ab_high, cd_high, 2, 3, 6, 7));
    }
  }
  const auto copy_edge = [&](int64_t row, int64_t row_end, int64_t column) {
    if (row == row_end || column == tile.columns.count) return;
    Tile edge = tile;
    edge.from += row + column * tile.columns.from_stride;
    edge.to += row * tile.rows.to_stride + column;
    edge.rows.count = row_end - row;
    edge.columns.count -= column;
    copy_steps(edge, [=](int64_t i, int64_t j) { std::memcpy(to + j * kWidth, from + i * kWidth, kWidth); });
  };
  copy_edge(0, rows, columns);
  copy_edge(rows, tile.rows.count, 0);
}

}  // namespace

PerAxis broadcast_strides(const Shape& shape, int rank) {
  const PerAxis own = row_major_strides(shape);
  PerAxis strides{};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != 1) strides[rank - shape.rank() + axis] = own[axis];
  }
  return strides;
}

StridedCopy& StridedCopy::loop(int64_t count, int64_t from_stride, int64_t to_stride) {
  is_empty_ |= count <= 0;
  if (count <= 1) return *this;
  Loop* const last = depth_ > 0 ? &loops_[depth_ - 1] : nullptr;
  if (last && last->from_stride == count * from_stride && last->to_stride == count * to_stride) {
    *last = {last->count * count, from_stride, to_stride};
  } else {
    loops_.at(depth_++) = {count, from_stride, to_stride};
  }
  return *this;
}

StridedCopy StridedCopy::inverse() const {
  StridedCopy back(to_offset, from_offset);
  back.is_empty_ = is_empty_;
  for (int i = 0; i < depth_; ++i) back.loop(loops_[i].count, loops_[i].to_stride, loops_[i].from_stride);
  return back;
}

bool StridedCopy::is_contiguous() const {
  return !is_empty_ && (depth_ == 0 || (depth_ == 1 && is_run(loops_[0])));
}

void StridedCopy::run(const Tensor& from, Tensor& to) const {
  if (from.dtype() != to.dtype()) panic("cannot copy from {} to {}", from, to);
  if (is_empty_) return;
  const auto width = static_cast<int64_t>(element_size(from.dtype()));
  const int64_t count = depth_ == 0 ? 1 : loops_[0].count;
  if (is_contiguous() && count * width <= kTileBytes) {
    return copy_elements(from, from_offset, to, to_offset, count);
  }

  Nest nest({loops_.begin(), loops_.begin() + depth_}, width, from_offset, to_offset);
  const int64_t run_length = nest.run_length;
  const Loop& columns = nest.plane.columns;
  const bool writes_rows = columns.to_stride == run_length;
  if (run_length == 1 && is_run(columns)) {
    nest.for_each_tile([&](const Tile& tile) { copy_rows(from, to, tile); });
  } else if (writes_rows && columns.from_stride == 0 && columns.count >= kLongRunBytes) {
    nest.for_each_tile([&](const Tile& tile) { repeat_along_rows(from, to, tile, run_length); });
  } else if (writes_rows && nest.is_transposing && run_length == 1 && width == sizeof(uint32_t)) {
    nest.for_each_tile([&](const Tile& tile) { transpose_words(from.bytes(), to.bytes(), tile); });
  } else {
    with_run_copier(from, to, run_length, [&](auto copy) {
      nest.for_each_tile([&](const Tile& tile) { copy_steps(tile, copy); });
    });
  }
}

void emit_copy(KernelCall& k, int i, const StridedCopy& copy) {
  if (copy.is_contiguous() && !k[0].is_borrowed()) {
    k.set_output(i, k[0].subrange(copy.from_offset, k.output_type(i).shape));
  } else {
    copy.run(k[0], k.output(i));
  }
}

void fill_elements(Tensor& tensor, const Tensor& value) {
  StridedCopy().loop(tensor.size(), 0, 1).run(value, tensor);
}

void fill_with_zeros(Tensor& tensor) { fill_elements(tensor, Tensor::zeros(tensor.dtype(), {})); }

}  // namespace thaw::core
