// Ops that take regular parts of a tensor, or reorder it.
#include <bit>

#include "formats/export/recipes.h"
#include "ops/blocks.h"
#include "ops/diagonal.h"
#include "ops/sequence.h"

namespace thaw::core::exporting {
namespace {

constexpr int64_t kToStart = -kToEnd;

// An element of an integer vector, as a constant if it is known.
Val element(Val vector, int64_t i) {
  const std::optional<Ints> known = vector.type().partial_ints();
  if (vector.known_value() || (known && known->at(i) != kUnknownElement)) {
    return vector.builder().constant(Tensor::scalar(known->at(i)));
  }
  return as_long(gather(vector, vector.builder().constant(Tensor::scalar(i))));
}

std::optional<int64_t> known_number(Val scalar) {
  return scalar.known_value() ? std::optional(scalar.known_value()->to_int()) : std::nullopt;
}

// Gathers the axes of one Cut.
class Cutter {
 public:
  explicit Cutter(Val x) : x_(x) {}

  void add(int64_t axis, Val start, Val end, int64_t step) {
    const int64_t size = x_.shape()[axis] == kUnknown ? kToEnd : x_.shape()[axis];
    if (step == 1 && known_number(start) == 0 && known_number(end) >= size) return;
    axes_.push_back(axis);
    starts_.emplace_back(start);
    ends_.emplace_back(end);
    steps_.push_back(step);
  }
  Val number(int64_t value) const { return x_.builder().constant(Tensor::scalar(value)); }
  Val result() const {
    return cut(x_, longs(x_.builder(), starts_), longs(x_.builder(), ends_), axes_, steps_);
  }

 private:
  Val x_;
  Ints axes_, steps_;
  std::vector<Operand> starts_, ends_;
};

Replacement expand_slice(const Site& s) {
  Cutter cutter(s[0]);
  if (!s.result().shape.has_rank()) refuse("{}", kOpenRank);
  for (int axis = 0; axis < s.result().shape.rank(); ++axis) {
    const Val start = element(s[1], axis), size = element(s[2], axis);
    const bool is_rest = known_number(size) == -1;
    Val end = is_rest ? cutter.number(kToEnd) : start + size;
    if (!known_number(size)) end = select(less(size, 0), kToEnd, end);
    cutter.add(axis, start, end, 1);
  }
  return cutter.result();
}

void add_range(Cutter& cutter, const Site& s, int64_t entry, int64_t axis, int64_t step) {
  const SliceMasks masks = SliceMasks::of(s.attrs);
  const bool has_start = (masks.begin >> entry & 1) == 0, has_end = (masks.end >> entry & 1) == 0;
  const Val start = has_start ? element(s[1], entry) : cutter.number(step > 0 ? 0 : -1);
  Val end = has_end ? element(s[2], entry) : cutter.number(step > 0 ? kToEnd : kToStart);
  // Backwards from before the first element is nothing, where other engines start at the first.
  if (step < 0 && has_start && known_number(start).value_or(-2) < -1) {
    end = select(less(start, -length(s[0], axis)), 0, end);
  }
  cutter.add(axis, start, end, step);
}

// x[..., i, ...] is one Gather if the index can be counted from the start.
std::optional<int64_t> only_index(const Site& s, int64_t entries) {
  const SliceMasks masks = SliceMasks::of(s.attrs);
  const int64_t last = int64_t{1} << (entries - 1), others = last - 1;
  if (masks.shrink_axis != last || masks.ellipsis != 0 || masks.new_axis != 0 ||
      (masks.begin & masks.end & others) != others ||
      std::ranges::count(s[3].known_value()->to_ints(), 1) != entries) {
    return std::nullopt;
  }
  const std::optional<int64_t> index = known_number(element(s[1], entries - 1));
  if (!index || *index >= 0) return index;
  const int64_t size = s[0].shape()[entries - 1];
  return size == kUnknown ? std::nullopt : std::optional(*index + size);
}

// Axes after an ellipsis count from the end, so the rank need not be known.
Replacement expand_strided_slice(const Site& s) {
  const Ints steps = fixed_ints(s[3], "the strides");
  const int64_t entries = std::ssize(steps);
  if (entries == 0) return s[0];
  require(entries < 32, "a slice cannot have {} entries", entries);
  Cutter cutter(s[0]);
  if (const std::optional<int64_t> index = only_index(s, entries)) {
    return gather(s[0], cutter.number(*index), entries - 1);
  }
  const SliceMasks masks = SliceMasks::of(s.attrs);
  const auto count_after = [&](int64_t entry, int64_t mask) {
    return std::popcount(static_cast<uint64_t>(mask & ((int64_t{1} << entries) - 1)) >> (entry + 1));
  };
  Ints dropped, added_first, added_last;
  int64_t axis = 0, result_axis = 0;
  for (int64_t entry = 0; entry < entries; ++entry) {
    if (masks.ellipsis >> entry & 1) {
      axis = -count_after(entry, ~masks.new_axis);
      result_axis = -count_after(entry, masks.new_axis | ~masks.shrink_axis);
    } else if (masks.new_axis >> entry & 1) {
      (result_axis < 0 ? added_last : added_first).push_back(result_axis);
      ++result_axis;
    } else if (masks.shrink_axis >> entry & 1) {
      const Val index = element(s[1], entry);
      cutter.add(axis, index, select(equal(index, -1), kToEnd, index + 1), 1);
      dropped.push_back(axis++);
    } else {
      require(steps[entry] != 0, "the stride of a slice cannot be 0");
      add_range(cutter, s, entry, axis++, steps[entry]);
      ++result_axis;
    }
  }
  Val x = dropped.empty() ? cutter.result() : squeeze(cutter.result(), dropped);
  added_first.insert(added_first.end(), added_last.rbegin(), added_last.rend());
  for (const int64_t added : added_first) x = expand_dims(x, added);
  return x;
}

Replacement expand_update_slice(const Site& s) {
  const Val places = strided_slice(reshape(range(size_of(s[0], DType::int64)), dims(s[0])), s[1], s[2], s[3],
                                   SliceMasks::of(s.attrs));
  const Val values = broadcast_to(s[4], broadcast_shapes(dims(s[4]), dims(places)));
  return reshape(scatter_rows(Combine::replace, flat(s[0]), flat(places), flat(values)), dims(s[0]));
}

Replacement expand_reverse(const Site& s) {
  Cutter cutter(s[0]);
  for (const int64_t axis : fixed_ints(s[1], "the axes")) {
    cutter.add(axis, cutter.number(-1), cutter.number(kToStart), -1);
  }
  return cutter.result();
}

Replacement expand_roll(const Site& s) {
  Val x = s[0];
  const Ints axes = fixed_ints(s[2], "the axes");
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const Val size = length(x, axes[i]);
    x = gather(x, floor_mod(range(size) - element(flat(s[1]), i), maximum(size, 1)), axes[i]);
  }
  return x;
}

Replacement expand_symmetric_pad(const Site& s) {
  if (s.attrs.text("mode") != "symmetric") return {};
  Val x = s[0];
  for (int64_t axis = 0; axis < known_rank(x); ++axis) {
    const Val before = element(flat(s[1]), 2 * axis), after = element(flat(s[1]), 2 * axis + 1);
    if (known_number(before) == 0 && known_number(after) == 0) continue;
    const Val size = length(x, axis);
    const Val at = range(before + size + after) - before;
    x = gather(x, minimum(maximum(at, -1 - at), 2 * size - 1 - at), axis);
  }
  return x;
}

Replacement check_transpose(const Site& s) {
  fixed_ints(s[1], "the permutation");
  return {};
}

Replacement expand_broadcast_shapes(const Site& s) {
  const Val a = with_shape(s[0], Shape::of_rank(1)), b = with_shape(s[1], Shape::of_rank(1));
  const Val rank = maximum(length(a), length(b)), one = s.builder.number(1, a.dtype());
  const auto lengthened = [&](Val x) {
    return known_number(rank - length(x)) == 0 ? x : pad_axis(x, 0, rank - length(x), 0, one);
  };
  return select(equal(lengthened(a), 1), lengthened(b), lengthened(a));
}

Replacement expand_reverse_sequences(const Site& s) {
  const int batch = positive_axis(s[0], s.attrs.integer("batch_axis"));
  int time = positive_axis(s[0], s.attrs.integer("time_axis"));
  if (time < batch) ++time;
  const Val x = move_axis(move_axis(s[0], batch, 0), time, 1);
  const Val steps = positions(x, 1), last = expand_dims(flat(as_long(s[1])) - 1, 1);
  const Val reversed = gather(x, select(less_equal(steps, last), last - steps, steps), 1, 1);
  return move_axis(move_axis(reversed, 1, time), 0, batch);
}

Val block_margins(const Site& s, int64_t blocked, int64_t side, int64_t axis) {
  return axis >= 1 && axis <= blocked ? element(flat(s[2]), 2 * (axis - 1) + side)
                                      : s.builder.number(0, DType::int64);
}

Replacement expand_space_to_batch(const Site& s) {
  const Ints block = fixed_ints(s[1], "the block");
  const int rank = known_rank(s[0]), blocked = static_cast<int>(block.size());
  std::vector<Operand> margins;
  for (int i = 0; i < 2 * rank; ++i) margins.emplace_back(block_margins(s, blocked, i % 2, i / 2));
  const Val x = pad(s[0], reshape(longs(s.builder, margins), Ints{rank, 2}));
  std::vector<Operand> split{length(x)}, joined{length(x) * Shape(block).size()};
  Ints order;
  for (int i = 0; i < blocked; ++i) {
    split.insert(split.end(), {length(x, i + 1) / block[i], block[i]});
    joined.emplace_back(length(x, i + 1) / block[i]);
    order.push_back(2 * i + 2);
  }
  order.push_back(0);
  for (int i = 0; i <= blocked; ++i) order.push_back(2 * i + 1);
  split.emplace_back(product_of_dims(x, blocked + 1, rank));
  joined.emplace_back(dims(x, blocked + 1));
  return reshaped(transpose(reshaped(x, split), order), joined);
}

Replacement expand_batch_to_space(const Site& s) {
  const Ints block = fixed_ints(s[1], "the block");
  const Val x = s[0], batch = length(x) / Shape(block).size();
  const int blocked = static_cast<int>(block.size());
  std::vector<Operand> joined{batch};
  Ints order{blocked};
  for (int i = 0; i < blocked; ++i) {
    joined.emplace_back(length(x, i + 1) * block[i]);
    order.insert(order.end(), {blocked + 1 + i, i});
  }
  order.push_back(2 * blocked + 1);
  joined.emplace_back(dims(x, blocked + 1));
  const Val split =
      reshaped(x, {s[1], batch, dims(x, 1, blocked + 1), product_of_dims(x, blocked + 1, known_rank(x))});
  const Val whole = reshaped(transpose(split, order), joined);
  Cutter cutter(whole);
  for (int axis = 1; axis <= blocked; ++axis) {
    cutter.add(axis, block_margins(s, blocked, 0, axis),
               length(whole, axis) - block_margins(s, blocked, 1, axis), 1);
  }
  return cutter.result();
}

// These two work on planes, as they lie between convolutions.
Replacement expand_space_to_depth(const Site& s) {
  const Val x = planar(with_shape(s[0], Shape::of_rank(4)));
  const int64_t block = s.attrs.integer("block");
  const Val height = length(x, 2) / block, width = length(x, 3) / block;
  const Val split = reshaped(x, {dims(x, 0, 2), height, block, width, block});
  return interleaved(reshaped(transpose(split, {0, 3, 5, 1, 2, 4}),
                              {length(x), length(x, 1) * block * block, height, width}));
}

Replacement expand_depth_to_space(const Site& s) {
  const Val x = planar(with_shape(s[0], Shape::of_rank(4)));
  const int64_t block = s.attrs.integer("block");
  const Val channels = length(x, 1) / block / block;
  const Val split = reshaped(x, {length(x), block, block, channels, dims(x, 2)});
  return interleaved(reshaped(transpose(split, {0, 3, 4, 1, 5, 2}),
                              {length(x), channels, length(x, 2) * block, length(x, 3) * block}));
}

// The number of each element's diagonal in a matrix.
Val diagonal_numbers(Val rows, Val columns) { return range(columns) - expand_dims(range(rows), 1); }

Replacement expand_keep_band(const Site& s) {
  const Val diagonals = diagonal_numbers(length(s[0], -2), length(s[0], -1));
  const auto is_within = [](Val distance, Val most) {
    return logical_or(less(most, 0), less_equal(distance, as_long(most)));
  };
  return select(logical_and(is_within(-diagonals, s[1]), is_within(diagonals, s[2])), s[0],
                s.builder.constant(Tensor::zeros(s[0].dtype(), {})));
}

int64_t single_diagonal(Val band) {
  const Ints ends = fixed_ints(band, "the diagonal");
  if (ends.at(0) != ends.back()) refuse("only a single diagonal can be written");
  return ends[0];
}

Val with_diagonal(Val others, Val values, int64_t diagonal, Val rows, Val columns) {
  const Val along = diagonal < 0 ? expand_dims(range(columns), 0) : expand_dims(range(rows), 1);
  const Val spread = gather(pad_axis(values, -1, 0, 1), minimum(along, length(values, -1)), -1);
  return select(equal(diagonal_numbers(rows, columns), diagonal), spread, others);
}

Replacement expand_pack_band(const Site& s) {
  const int64_t diagonal = single_diagonal(s[1]);
  const int64_t row = std::max<int64_t>(-diagonal, 0), column = std::max<int64_t>(diagonal, 0);
  const Val rows = length(s[0], -2), columns = length(s[0], -1);
  const Val steps = range(maximum(minimum(rows - row, columns - column), 0));
  const Val lines = reshaped(s[0], {dims(s[0], 0, known_rank(s[0]) - 2), rows * columns});
  return gather(lines, (steps + row) * columns + steps + column, -1);
}

Replacement expand_unpack_band(const Site& s) {
  const int64_t diagonal = single_diagonal(s[1]);
  const Val size = length(s[0], -1), rows = as_long(s[2]), columns = as_long(s[3]);
  const Val is_square = logical_and(less(rows, 0), less(columns, 0));
  const auto side = [&](Val given, int64_t offset) {
    return select(is_square, size + std::abs(diagonal),
                  select(less(given, 0), size + std::max<int64_t>(offset, 0), given));
  };
  return with_diagonal(s[4], s[0], diagonal, side(rows, -diagonal), side(columns, diagonal));
}

Replacement expand_set_band(const Site& s) {
  return with_diagonal(s[0], s[1], single_diagonal(s[2]), length(s[0], -2), length(s[0], -1));
}

// A shape with one open size needs no computing, and has no 0 for a format to misread. That of an operand
// whose size is known stays, as all it can do is fail.
Replacement spell_out_reshape(const Site& s) {
  const Shape& shape = s.result().shape;
  if (s[1].known_value() || s[0].shape().is_static() || !shape.has_rank() ||
      std::ranges::count(shape, kUnknown) > 1 || std::ranges::count(shape, 0) > 0) {
    return {};
  }
  return reshape(s[0], Ints(shape.begin(), shape.end()));
}

}  // namespace

Rules slicing_rules() {
  return {
      {"spell_out_reshape", &op::reshape, expanding<spell_out_reshape>},
      {"expand_slice", &op::slice, expanding<expand_slice>},
      {"expand_strided_slice", &op::strided_slice, expanding<expand_strided_slice>},
      {"expand_update_slice", &op::update_slice, expanding<expand_update_slice>},
      {"expand_reverse", &op::reverse, expanding<expand_reverse>},
      {"expand_roll", &op::roll, expanding<expand_roll>},
      {"expand_symmetric_pad", &op::pad, expanding<expand_symmetric_pad>},
      {"check_transpose", &op::transpose, expanding<check_transpose>},
      {"expand_broadcast_shapes", &op::broadcast_shapes, expanding<expand_broadcast_shapes>},
      {"expand_reverse_sequences", &op::reverse_sequences, expanding<expand_reverse_sequences>},
      {"expand_space_to_batch", &op::space_to_batch, expanding<expand_space_to_batch>},
      {"expand_batch_to_space", &op::batch_to_space, expanding<expand_batch_to_space>},
      {"expand_space_to_depth", &op::space_to_depth, expanding<expand_space_to_depth>},
      {"expand_depth_to_space", &op::depth_to_space, expanding<expand_depth_to_space>},
      {"expand_keep_band", &op::keep_band, expanding<expand_keep_band>},
      {"expand_pack_band", &op::pack_band, expanding<expand_pack_band>},
      {"expand_unpack_band", &op::unpack_band, expanding<expand_unpack_band>},
      {"expand_set_band", &op::set_band, expanding<expand_set_band>},
  };
}

}  // namespace thaw::core::exporting
