// Ops that take or give indices.
#include "formats/openvino/reader/operation.h"
#include "lower/coordinates.h"
#include "ops/order.h"
#include "ops/pad.h"
#include "ops/positions.h"
#include "ops/scatter.h"
#include "ops/sequence.h"

namespace thaw::core::openvino {
namespace {

using N = const Operation&;

int fixed_axis(N n, size_t input) {
  return positive_axis(n[0], Tensor::of_ints(n.fixed(input, "axis")).to_int());
}

bool is_surely_inside(Val indices, int64_t length) {
  const Tensor* known = indices.known_value();
  return known && length != kUnknown &&
         std::ranges::all_of(known->to_ints(), [&](int64_t i) { return i >= -length && i < length; });
}

// Since opset 8 an index that is out of range reads zeros.
Val gather_slices(N n) {
  const Val x = n[0];
  const int axis = fixed_axis(n, 2);
  const int64_t given = n.integer("batch_dims", 0), batch = given < 0 ? given + known_rank(n[1]) : given;
  const Val length = length_of(x, axis);
  const Val indices = wrap_negative(is_index(n[1].dtype()) ? n[1] : cast(n[1], DType::int64), length);
  if (n.opset < 8 || is_surely_inside(n[1], x.shape()[axis])) return gather(x, indices, axis, batch);
  Val is_inside = logical_and(greater_equal(indices, 0), less(indices, cast(length, indices.dtype())));
  const Val picked = gather(x, select(is_inside, indices, 0), axis, batch);
  if (batch > 0 && axis > batch) is_inside = insert_axes(is_inside, n.indices(axes_between(batch, axis)));
  return select(with_trailing_axes(is_inside, known_rank(x) - 1 - axis), picked,
                n.builder.constant(Tensor::zeros(x.dtype(), {})));
}

// Before opset 8 the axes of the batch become one.
Val gather_points(N n) {
  const int64_t batch = n.integer("batch_dims", 0);
  const Val picked = gather_nd(n[0], full_coordinates(n[0], n[1], batch));
  if (n.opset >= 8 || batch < 2) return picked;
  return reshape(
      picked, concat({stack({length_between(picked, 0, batch)}), slice_axis(dims_of(picked), 0, batch)}, 0));
}

Val scatter_slices(N n) {
  const int axis = fixed_axis(n, 3);
  const Val rows = wrap_negative(n.vector(1), length_of(n[0], axis)), dims = dims_of(n[0]);
  const Val updates =
      reshape(n[2], concat({slice_axis(dims, 0, 0, axis), dims_of(rows), slice_axis(dims, 0, axis + 1)}, 0));
  return move_axis(
      scatter_rows(Combine::replace, move_axis(n[0], axis, 0), rows, move_axis(updates, axis, 0)), 0, axis);
}

Val scatter_points(N n, Val coordinates) {
  static const std::map<std::string, Combine> kFunctions{
      {"none", Combine::replace},  {"sum", Combine::add},  {"mean", Combine::add},
      {"sub", Combine::sub},       {"prod", Combine::mul}, {"min", Combine::min_or_nan},
      {"max", Combine::max_or_nan}};
  const std::string reduction = n.choice("reduction", "none sum mean sub prod min max");
  const Combine function = kFunctions.at(reduction);
  if (function == Combine::replace) return scatter(function, n[0], coordinates, n[2]);
  const DType dtype = n[0].dtype() == DType::boolean ? DType::int64 : n[0].dtype();
  const Val updates = cast(n[2], dtype), one = n.builder.number(1, dtype);
  Val x = cast(n[0], dtype), counts = full_like(x, 1);
  if (!n.flag("use_init_val", true)) {
    // What is written to starts from a value that changes nothing.
    const bool is_extreme = reduction == "min" || reduction == "max";
    x = scatter(Combine::replace, x, coordinates,
                is_extreme                 ? updates
                : function == Combine::mul ? one
                                           : one * 0);
    counts = scatter(Combine::replace, counts, coordinates, one * 0);
  }
  x = scatter(function, x, coordinates, updates);
  if (reduction == "mean") {
    x = binary(is_integer(dtype) ? Binary::floor_div : Binary::div, x,
               scatter(Combine::add, counts, coordinates, one));
  }
  return cast(x, n[0].dtype());
}

Val encode_one_hot(N n) {
  const Val depth = n.scalar(1, 0, DType::int64);
  Val indices = cast(n[0], DType::int64);
  if (n.choice("negative_indices_mode", "ignore_negative normalize") == "normalize")
    indices = wrap_negative(indices, depth);
  return one_hot(indices, depth, as_scalar(n[2]), as_scalar(n[3]), n.integer("axis"));
}

// Where the order is left open, it is that of the values.
Vals top(N n) {
  const int64_t axis = n.integer("axis");
  const Val k = minimum(n.scalar(1, 0, DType::int64), length_of(n[0], axis));
  Vals found = extremes(n[0], k, axis, n.choice("mode", "max min") == "max");
  if (n.choice("sort", "none value index") == "index") {
    found[1] = extremes(found[1], k, axis, false)[0];
    found[0] = gather_nd(n[0], element_coordinates(n[0], found[1], axis));
  }
  return {found[0], cast(found[1], n.dtype("index_element_type", DType::int32))};
}

Val nonzero_coordinates(N n) {
  const Val x = n[0].shape().rank() == 0 ? expand_dims(n[0], 0) : n[0];
  return cast(transpose(nonzero(x), Ints{1, 0}), n.dtype("output_type", DType::int64));
}

Val bucketize(N n) {
  const auto row = [&](size_t i) {
    return reshape(cast(n[i], DType::float64), stack({n.index(1), size_of(n[i], DType::int64)}));
  };
  const Val places =
      search_sorted(row(1), row(0), !n.flag("with_right_bound", true), n.dtype("output_type", DType::int64));
  return reshape(places, dims_of(n[0]));
}

Val gather_tree(N n) {
  const auto whole = [&](size_t i) { return cast(n[i], DType::int32); };
  return cast(trace_beams(whole(0), whole(1), whole(2), as_scalar(whole(3))), n[0].dtype());
}

// From scores [batch, time, classes], the int64 labels of each sequence with -1 after them, and their number.
Vals decode_greedily(N n, Val scores, Val lengths, Val blank, bool merges) {
  const Val best = arg_reduce(Reduction::max, scores, n.index(2));
  const Val steps = length_of(best, 1);
  Val is_kept = logical_and(not_equal(best, blank), less(range(steps), expand_dims(lengths, 1)));
  if (merges)
    is_kept =
        logical_and(is_kept, not_equal(best, slice_axis(pad(best, Ints{0, 0, 1, 0}, n.index(-1)), 1, 0, -1)));
  const Val counts = cast(is_kept, DType::int64);
  // What is not kept goes to one more column.
  const Val places = select(is_kept, cumulative(Reduction::sum, counts, n.index(1), true), steps);
  const Val blanks = pad(full_like(best, -1), Ints{0, 0, 0, 1});
  return {
      slice_axis(scatter(Combine::replace, blanks, element_coordinates(blanks, places, 1), best), 1, 0, -1),
      reduce(Reduction::sum, counts, Ints{1})};
}

// A sequence ends at the first 0 of its mask.
Val decode_masked(N n) {
  const Val is_running = cumulative(Reduction::prod, cast(not_equal(n[1], 0), DType::int64), n.index(0));
  const Vals decoded =
      decode_greedily(n, transpose(n[0], Ints{1, 0, 2}), reduce(Reduction::sum, is_running, Ints{0}),
                      length_of(n[0], 2) - 1, n.flag("ctc_merge_repeated", true));
  return with_trailing_axes(cast(decoded[0], n[0].dtype()), 2);
}

Vals decode_counted(N n) {
  const Val blank = n.optional(2) ? n.scalar(2, 0, DType::int64) : length_of(n[0], 2) - 1;
  const Vals decoded = decode_greedily(n, n[0], n.vector(1), blank, n.flag("merge_repeated", true));
  return {cast(decoded[0], n.dtype("classes_index_type", DType::int32)),
          cast(decoded[1], n.dtype("sequence_length_type", DType::int32))};
}

constexpr OpRule kRules[] = {
    {"Gather", [](N n) { return gather_slices(n); }},
    {"GatherND", [](N n) { return gather_points(n); }},
    {"GatherElements",
     [](N n) { return gather_nd(n[0], element_coordinates(n[0], n[1], n.integer("axis"))); }},
    {"ScatterUpdate", [](N n) { return scatter_slices(n); }},
    {"ScatterNDUpdate", [](N n) { return scatter_points(n, full_coordinates(n[0], n[1], 0)); }},
    {"ScatterElementsUpdate",
     [](N n) { return scatter_points(n, element_coordinates(n[0], n[1], fixed_axis(n, 3))); }},
    {"OneHot", [](N n) { return encode_one_hot(n); }},
    {"TopK", [](N n) { return top(n); }},
    {"NonZero", [](N n) { return nonzero_coordinates(n); }},
    {"Bucketize", [](N n) { return bucketize(n); }},
    {"GatherTree", [](N n) { return gather_tree(n); }},
    {"CTCGreedyDecoder", [](N n) { return decode_masked(n); }},
    {"CTCGreedyDecoderSeqLen", [](N n) { return decode_counted(n); }},
};

}  // namespace

OpRules indexing_rules() { return kRules; }

}  // namespace thaw::core::openvino
