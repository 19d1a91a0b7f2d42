#include "lower/arrays.h"

#include <numeric>

#include "base/text.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/matmul.h"
#include "ops/order.h"
#include "ops/pad.h"
#include "ops/positions.h"
#include "ops/range.h"
#include "ops/scatter.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core {
namespace {

Val index_beside(Val x, int64_t number) { return x.builder().constant(Tensor::scalar(number)); }

// `value` for each axis of `x`.
Val for_each_axis(Val x, int64_t value) {
  return broadcast_to(index_beside(x, value), expand_dims(rank_of(x), 0));
}

bool is_never_negative(Val x) {
  return x.known_value() && std::ranges::all_of(x.known_value()->to_ints(), [](int64_t n) { return n >= 0; });
}

// Whether the elements that are not known are worked out from the dimensions of tensors.
bool follows_from_dimensions(const Value* value, int& nodes_left) {
  const Node* node = value->producer();
  if (value->type.known_value() || value->produced_by(op::shape_of)) return true;
  if (!node || --nodes_left < 0 || (node->op().moves == Moves::nothing && !node->is(op::binary)))
    return false;
  return std::ranges::all_of(node->inputs(),
                             [&](const Value* input) { return follows_from_dimensions(input, nodes_left); });
}

// A backward slice starts no earlier than at the first element.
Val clamp_backward_begins(Val begins, Val steps, Val lengths) {
  return is_never_negative(steps) ? begins : select(less(steps, 0), maximum(begins, -lengths), begins);
}

// The other axes keep what is known of their size.
Val slice_known_axes(Val x, Val begins, Val ends, const Ints& axes, Val steps) {
  Ints entry_of;
  for (size_t i = 0; i < axes.size(); ++i) {
    const size_t axis = positive_axis(x, axes[i]);
    entry_of.resize(std::max(entry_of.size(), axis + 1), -1);
    require(entry_of[axis] < 0, "axis {} is named twice", axis);
    entry_of[axis] = static_cast<int64_t>(i);
  }
  if (entry_of.empty()) return x;
  Vals first, last, strides;
  SliceMasks masks;
  for (int axis = 0; axis < std::ssize(entry_of); ++axis) {
    const int64_t i = entry_of[axis];
    const auto entry = [&](Val all, int64_t idle) {
      return i < 0 ? index_beside(x, idle) : index_axis(all, 0, i);
    };
    strides.push_back(entry(steps, 1));
    first.push_back(clamp_backward_begins(entry(begins, 0), strides.back(), length_of(x, axis)));
    last.push_back(entry(ends, 0));
    if (i < 0) masks.end = masks.begin |= int64_t{1} << axis;
  }
  return strided_slice(x, stack(first), stack(last), stack(strides), masks);
}

// Where the positions in and around an axis of that length read from.
Val source_positions(Val positions, Val length, std::string_view mode) {
  if (mode == "edge") return clamp(positions, 0, length - 1);
  if (mode == "wrap") return floor_mod(positions, maximum(length, 1));
  if (mode != "reflect" && mode != "symmetric") fail("{} is not a way to pad", quote(mode));
  const Val period = maximum(mode == "reflect" ? 2 * length - 2 : 2 * length, 1);
  const Val phase = floor_mod(positions, period);
  return minimum(phase, mode == "reflect" ? period - phase : period - 1 - phase);
}

// Margins that are never negative.
Val add_margins(Val x, Val before, Val after, Val value, std::string_view mode) {
  const Val pairs = stack({before, after}, 1);
  if (mode == "constant") return pad(x, pairs, value);
  const Ints margins = pairs.known_value() ? pairs.known_value()->to_ints() : Ints{};
  bool mirrors_once = pairs.known_value() && (mode == "reflect" || mode == "symmetric");
  for (int i = 0; i < std::ssize(margins); ++i)
    mirrors_once &= x.shape()[i / 2] == kUnknown || margins[i] < x.shape()[i / 2];
  if (mirrors_once) return pad(x, pairs, {}, mode);
  for (int64_t axis = 0; axis < known_rank(x); ++axis) {
    if (2 * axis < std::ssize(margins) && margins[2 * axis] == 0 && margins[2 * axis + 1] == 0) continue;
    const Val length = length_of(x, axis);
    const Val positions =
        range(-index_axis(before, 0, axis), length + index_axis(after, 0, axis), index_beside(x, 1));
    x = gather(x, source_positions(positions, length, mode), axis);
  }
  return x;
}

// The same order backwards.
Val with_order_flipped(Val x) { return is_float(x.dtype()) ? -x : unary(Unary::bitwise_not, x); }

}  // namespace

int known_rank(Val x) {
  if (!x.shape().has_rank())
    refuse(
        "it needs an input whose rank is known before the run; give the model's inputs a shape with --shape");
  return x.shape().rank();
}

int positive_axis(Val x, int64_t axis) {
  return Shape::of_rank(axis < 0 || x.shape().has_rank() ? known_rank(x) : kMaxRank).normalize_axis(axis);
}

Ints axes_between(int64_t first, int64_t last) {
  Ints axes(std::max<int64_t>(last - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Val dims_of(Val x) { return shape_of(x, DType::int64); }
Val length_of(Val x, int64_t axis) { return dim(x, axis, DType::int64); }

Val length_between(Val x, int64_t first, int64_t last) {
  return reduce(Reduction::prod, slice_axis(dims_of(x), 0, first, last), Ints{0});
}

Val as_scalar(Val x) { return x.shape().rank() == 0 ? x : reshape(x, Ints{}); }

Val with_trailing_axes(Val x, int64_t count) {
  for (int64_t i = 0; i < count; ++i) x = expand_dims(x, -1);
  return x;
}

Val move_axis(Val x, int64_t from, int64_t to) {
  if (from == to) return x;
  Ints order = axes_between(0, known_rank(x));
  const int source = positive_axis(x, from);
  order.erase(order.begin() + source);
  order.insert(order.begin() + positive_axis(x, to), source);
  return std::ranges::is_sorted(order) ? x : transpose(x, order);
}

Val along_last_axis(Val x, int64_t axis, FunctionRef<Val(Val)> work) {
  return move_axis(work(move_axis(x, axis, -1)), -1, axis);
}

Val reshape_keeping_zeros(Val x, Val shape) {
  shape = cast(shape, DType::int64);
  const std::optional<Ints> entries = shape.type().partial_ints();
  int nodes_left = 256;
  // Such an entry is 0 only where a tensor is empty, and that is what it then means.
  const bool is_literal = follows_from_dimensions(shape.value(), nodes_left);
  if (entries && is_literal && std::ranges::count(*entries, 0) == 0) return reshape(x, shape);
  if (entries && x.shape().has_rank() && std::ssize(*entries) <= kMaxRank) {
    Vals dims;
    for (int i = 0; i < std::ssize(*entries); ++i) {
      const Val entry = index_axis(shape, 0, i);
      const bool may_be_zero = (*entries)[i] == kUnknownElement && !is_literal && i < x.shape().rank();
      dims.push_back((*entries)[i] == 0 ? length_of(x, i)
                     : may_be_zero      ? select(equal(entry, 0), length_of(x, i), entry)
                                        : entry);
    }
    return reshape(x, dims.empty() ? shape : stack(dims));
  }
  const Val own = gather(pad(dims_of(x), Ints{0, kMaxRank}), range(length_of(shape, 0)));
  return reshape(x, select(equal(shape, 0), own, shape));
}

Val insert_axes(Val x, Val axes) {
  axes = reshape(cast(axes, DType::int64), Ints{-1});
  const int64_t count = axes.shape()[0];
  if (count == kUnknown) refuse("the number of axes must be known before the run");
  require(count <= kMaxRank, "a tensor cannot have {} more axes", count);
  if (count == 1) return expand_dims(x, index_axis(axes, 0, 0));
  const Val rank = rank_of(x, DType::int64) + count;
  const Val sorted = extremes(wrap_negative(axes, rank), index_beside(x, count), -1, false)[0];
  for (int64_t i = 0; i < count; ++i) x = expand_dims(x, index_axis(sorted, 0, i));
  return x;
}

Val remove_axes(Val x, Val axes) {
  if (axes.known_value()) return squeeze(x, axes.known_value()->to_ints());
  axes = wrap_negative(reshape(axes, Ints{-1}), rank_of(x));
  const Val is_kept = scatter_rows(Combine::replace, for_each_axis(x, 1), axes, index_beside(x, 0));
  const Val y = reshape(x, gather_nd(dims_of(x), nonzero(is_kept)));
  const bool has_rank = axes.shape()[0] != kUnknown && x.shape().rank() >= axes.shape()[0];
  return has_rank ? ensure_shape(y, Shape::of_rank(x.shape().rank() - axes.shape()[0])) : y;
}

Val slice_axes(Val x, Val begins, Val ends, Val axes, Val steps) {
  begins = cast(begins, DType::int64);
  ends = cast(ends, DType::int64);
  steps = steps ? cast(steps, DType::int64) : full_like(begins, 1);
  if (!axes) axes = range(length_of(begins, 0));
  if (axes.known_value() && (x.shape().has_rank() || is_never_negative(axes)))
    return slice_known_axes(x, begins, ends, axes.known_value()->to_ints(), steps);
  axes = wrap_negative(axes, rank_of(x));
  const auto spread = [&](Val values, int64_t idle) {
    return scatter_rows(Combine::replace, for_each_axis(x, idle), axes, values);
  };
  const Val strides = spread(steps, 1);
  return strided_slice(x, clamp_backward_begins(spread(begins, 0), strides, dims_of(x)), spread(ends, kToEnd),
                       strides);
}

Val pad_or_crop(Val x, Val before, Val after, Val value, std::string_view mode) {
  if (is_never_negative(before) && is_never_negative(after))
    return add_margins(x, before, after, value, mode);
  const auto crop = [&](Val whole) {
    const Val begins = maximum(-before, 0);
    const Val sizes = dims_of(whole) - begins + minimum(after, 0);
    return slice(whole, begins, select(greater_equal(after, 0), index_beside(x, -1), maximum(sizes, 0)));
  };
  const auto widen = [&](Val part) {
    return add_margins(part, maximum(before, 0), maximum(after, 0), value, mode);
  };
  // A constant margin may itself be cropped from the other side; the other modes repeat only what is kept.
  return mode == "constant" ? crop(widen(x)) : widen(crop(x));
}

Val wrap_negative(Val indices, Val length) {
  require(is_integer(indices.dtype()), "indices should be integers, not {}", indices.dtype());
  if (is_never_negative(indices)) return indices;
  return select(less(indices, 0), indices + cast(length, indices.dtype()), indices);
}

Val positions_along(Val x, int axis) {
  return with_trailing_axes(range(length_of(x, axis)), known_rank(x) - 1 - axis);
}

Val element_coordinates(Val x, Val indices, int64_t axis) {
  if (!indices.shape().has_rank()) indices = ensure_shape(indices, Shape::of_rank(known_rank(x)));
  const int chosen = positive_axis(indices, axis);
  Vals coordinates;
  for (int other = 0; other < known_rank(indices); ++other) {
    coordinates.push_back(other == chosen ? wrap_negative(cast(indices, DType::int64), length_of(x, chosen))
                                          : broadcast_to(positions_along(indices, other), dims_of(indices)));
  }
  return stack(coordinates, -1);
}

Vals extremes(Val x, Val k, int64_t axis, bool largest) {
  const Val rows = move_axis(x, axis, -1);
  const Vals found = top_k(largest ? rows : with_order_flipped(rows), k, true, DType::int64);
  return {move_axis(largest ? found[0] : with_order_flipped(found[0]), -1, axis),
          move_axis(found[1], -1, axis)};
}

Val matmul_with_vectors(Val a, Val b) {
  const bool is_row = a.shape().rank() == 1;
  const bool is_column = b.shape().rank() == 1;
  const Val product = matmul(is_row ? expand_dims(a, 0) : a, is_column ? expand_dims(b, 1) : b);
  Ints added;
  if (is_row) added.push_back(-2);
  if (is_column) added.push_back(-1);
  return added.empty() ? product : squeeze(product, added);
}

}  // namespace thaw::core
