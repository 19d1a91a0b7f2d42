// Ops that read or write at indices.
#include "formats/export/recipes.h"
#include "ops/positions.h"

namespace thaw::core::exporting {
namespace {

// The batch axes and the gathered one become one, in which each batch has its offset.
Replacement expand_batch_gather(const Site& s) {
  if (s.attrs.integer("batch_dims") == 0) return {};
  int shared = static_cast<int>(s.attrs.integer("batch_dims"));
  if (shared < 0) shared += known_rank(s[1]);
  const int axis = positive_axis(s[0], s.attrs.integer("axis"));
  const int picked = known_rank(s[1]) - shared;
  const Val x = move_axis(s[0], axis, shared);
  const Val batches = product_of_dims(x, 0, shared), size = length(x, shared);
  const Val offsets = with_trailing_axes(reshape(range(batches) * size, dims(x, 0, shared)), picked);
  Val result = gather(reshaped(x, {batches * size, dims(x, shared + 1)}), as_long(s[1]) + offsets);
  for (int i = shared; i < axis; ++i) result = move_axis(result, i + picked, i);
  return result;
}

// A tensor as a vector of the slices that indices [..., depth] pick, and the indices as positions in it.
struct Slices {
  Slices(Val x, Val indices, Skip skip) : depth(static_cast<int>(known_dim(indices, -1))) {
    count = product_of_dims(x, 0, depth);
    rows = depth == 1 ? x : reshaped(x, {count, dims(x, depth)});
    numbers = depth == 0 ? zeros(dims(indices, 0, known_rank(indices) - 1), DType::int64) : Val();
    Val is_skipped;
    for (int axis = 0; axis < depth; ++axis) {
      const Val index = as_long(index_axis(indices, -1, axis));
      numbers = numbers ? numbers * length(x, axis) + index : index;
      Val is_outside = less(index, 0);
      if (skip == Skip::out_of_range)
        is_outside = logical_or(is_outside, greater_equal(index, length(x, axis)));
      is_skipped = is_skipped ? logical_or(is_skipped, is_outside) : is_outside;
    }
    if (skip == Skip::none || depth == 0) return;
    rows = concat({rows, zeros(longs(x.builder(), {1, dims(x, depth)}), x.dtype())}, 0);
    numbers = select(is_skipped, count, numbers);
  }

  int depth;
  Val count;
  Val rows;  // with one more, of zeros, for the indices that are skipped
  Val numbers;
};

Replacement expand_gather_nd(const Site& s) {
  const Skip skip = skipped_indices(s.attrs);
  if (skip == Skip::none && s[1].shape()[-1] != 0 && s[1].shape()[-1] != 1) return {};
  const Slices slices(s[0], s[1], skip);
  return gather(slices.rows, slices.numbers);
}

// The forms of min and max that a writer gets see no NaN.
Val scatter_extremes(const std::string& function, Val rows, Val numbers, Val updates) {
  const bool is_min = function.starts_with("min");
  const std::string combine = is_min ? "min" : "max";
  const auto plainly = [&](const std::string& how, Val into, Val values) {
    return build(op::scatter, {into, expand_dims(numbers, 1), values},
                 {{"function", how}, {"skip", to_string(Skip::none)}, {"has_no_nan", true}});
  };
  if (!is_float(rows.dtype())) return plainly(combine, rows, updates);
  const Val neutral = (is_min ? highest : lowest)(rows.builder(), rows.dtype());
  const auto without_nan = [&](Val x) { return select(is_nan(x), neutral, x); };
  Val nans = select(is_nan(rows), rows, 0);
  if (function.ends_with("nan")) nans = plainly("add", nans, select(is_nan(updates), updates, 0));
  return plainly(combine, without_nan(rows), without_nan(updates)) + nans;
}

Replacement expand_scatter(const Site& s) {
  const Val x = s[0];
  const std::string& function = s.attrs.text("function");
  const Skip skip = skipped_indices(s.attrs);
  const bool is_direct = function == "replace" || function == "add" || function == "mul";
  if ((is_direct || s.attrs.has("has_no_nan")) && skip == Skip::none && s[1].shape().rank() == 2 &&
      s[1].shape()[1] == 1 && s[2].shape().rank() == known_rank(x)) {
    return {};
  }
  const Slices slices(x, s[1], skip);
  const Val numbers = flat(slices.numbers);
  const Val shape = longs(s.builder, {length(numbers), dims(x, slices.depth)});
  const Val updates = known_rank(s[2]) == 0 ? broadcast_to(s[2], shape) : reshape(s[2], shape);
  Val rows;
  if (is_direct) {
    rows = build(op::scatter, {slices.rows, expand_dims(numbers, 1), updates},
                 {{"function", function}, {"skip", to_string(Skip::none)}});
  } else if (function == "sub") {
    rows = scatter_rows(Combine::add, slices.rows, numbers, 0 - updates);
  } else if (function == "div") {
    if (!is_float(x.dtype())) refuse("it divides integers");
    rows = slices.rows / scatter_rows(Combine::mul, full_like(slices.rows, 1), numbers, updates);
  } else {
    rows = scatter_extremes(function, slices.rows, numbers, updates);
  }
  if (skip != Skip::none) rows = cut_axis(rows, 0, 0, slices.count);
  return slices.depth == 1 ? rows : reshape(rows, dims(x));
}

Replacement expand_one_hot(const Site& s) {
  const int64_t axis = s.attrs.integer("axis");
  const Val indices = expand_dims(as_long(s[0]), axis);
  const int64_t after = axis < 0 ? -1 - axis : known_rank(indices) - 1 - axis;
  return select(equal(indices, with_trailing_axes(range(as_long(s[1])), after)), s[2], s[3]);
}

// `x` with the axes that it shares with `indices` as one.
Val rows_for(Val x, Val indices) {
  const int rank = known_rank(indices);
  return rank == 1 ? x : reshaped(x, {product_of_dims(indices, 0, rank), dims(x, rank)});
}

Replacement expand_partition(const Site& s) {
  const Val rows = rows_for(s[0], s[1]);
  Vals parts;
  for (size_t i = 0; i < s.node.outputs().size(); ++i) {
    parts.push_back(gather(rows, true_positions(equal(flat(s[1]), i))));
  }
  return parts;
}

Replacement expand_stitch(const Site& s) {
  Vals indices, values;
  for (size_t i = 0, count = s.count() / 2; i < count; ++i) {
    indices.push_back(flat(as_long(s[i])));
    values.push_back(rows_for(s[count + i], s[i]));
  }
  const Val places = concat(indices, 0), rows = concat(values, 0);
  const Val count = reduce(Reduction::max, pad_axis(places + 1, 0, 1, 0), Ints{0});
  return scatter_rows(Combine::replace, zeros(longs(s.builder, {count, dims(rows, 1)}), rows.dtype()), places,
                      rows);
}

Replacement expand_invert_permutation(const Site& s) {
  const Val order = with_shape(s[0], Shape::of_rank(1));
  return scatter_rows(Combine::replace, order, order, cast(positions(order), order.dtype()));
}

Replacement expand_unravel_index(const Site& s) {
  const Val shape = with_shape(s[1], Shape::of_rank(1));
  const Val strides = cumulative(Reduction::prod, shape, s.builder.number(0, DType::int32), true, true);
  const int rank = known_rank(s[0]);
  return floor_mod(s[0] / with_trailing_axes(strides, rank), with_trailing_axes(shape, rank));
}

Replacement expand_nonzero(const Site& s) {
  if (known_rank(s[0]) == 0) return cut_axis(nonzero(flat(s[0])), 1, 0, 0);
  return s[0].dtype() == DType::boolean ? Replacement() : Replacement(nonzero(not_equal(s[0], 0)));
}

// Sorting brings equal numbers together, with the one that appears first at their head.
Replacement expand_unique(const Site& s) {
  const Val x = s[0];
  if (!is_integer(x.dtype()) || known_rank(x) != 1)
    refuse("only that of a vector of integers can be written");
  const Val axis = s.builder.number(0, DType::int32), one = s.builder.number(1, DType::int64);
  const Val order = ascending_order(x), sorted = gather(as_long(x), order);
  const Val is_head = not_equal(sorted, gather(sorted, maximum(positions(x) - 1, 0)));
  const Val heads = logical_or(is_head, equal(positions(x), 0));
  const Val firsts = gather(order, true_positions(heads));
  const Val none = zeros(dims(x), DType::int64);
  const Val is_first = scatter_rows(Combine::replace, none, firsts, one);
  const Val group_numbers = gather(cumulative(Reduction::sum, is_first, axis, true), firsts);
  const Val numbers =
      scatter_rows(Combine::replace, none, order,
                   gather(group_numbers, cumulative(Reduction::sum, as_long(heads), axis) - 1));
  const DType dtype = s.result(1).dtype;
  return Vals{gather(x, true_positions(equal(is_first, 1))), cast(numbers, dtype),
              cast(scatter_rows(Combine::add, zeros_like(firsts), numbers, one), dtype)};
}

}  // namespace

Rules indexing_rules() {
  return {
      {"expand_batch_gather", &op::gather, expanding<expand_batch_gather>},
      {"expand_gather_nd", &op::gather_nd, expanding<expand_gather_nd>},
      {"expand_scatter", &op::scatter, expanding<expand_scatter>},
      {"expand_one_hot", &op::one_hot, expanding<expand_one_hot>},
      {"expand_partition", &op::partition, expanding<expand_partition>},
      {"expand_stitch", &op::stitch, expanding<expand_stitch>},
      {"expand_invert_permutation", &op::invert_permutation, expanding<expand_invert_permutation>},
      {"expand_unravel_index", &op::unravel_index, expanding<expand_unravel_index>},
      {"expand_nonzero", &op::nonzero, expanding<expand_nonzero>},
      {"expand_unique", &op::unique, expanding<expand_unique>},
  };
}

}  // namespace thaw::core::exporting
