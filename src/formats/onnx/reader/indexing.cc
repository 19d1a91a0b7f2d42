// Ops that take or give indices.
#include "formats/onnx/reader/operation.h"
#include "lower/axes.h"
#include "lower/coordinates.h"
#include "lower/loops.h"
#include "ops/positions.h"
#include "ops/scatter.h"

namespace thaw::core::onnx {
namespace {

Val gather_slices(const Operation& n) {
  const int64_t axis = n.integer("axis", 0);
  return gather(n[0], wrap_negative(n[1], length_of(n[0], axis)), axis);
}

Val scatter_updates(const Operation& n, Val coordinates) {
  const std::string reduction = n.text("reduction", "none");
  const bool is_logical = n[0].dtype() == DType::boolean && reduction != "none";
  const auto combine = [&](Combine function) {
    const DType dtype = is_logical ? DType::int64 : n[0].dtype();
    return cast(scatter(function, cast(n[0], dtype), coordinates, cast(n[2], dtype)), n[0].dtype());
  };
  if (reduction == "none") return combine(Combine::replace);
  if (reduction == "add") return combine(Combine::add);
  if (reduction == "mul") return combine(Combine::mul);
  if (reduction == "min") return combine(Combine::min_or_nan);
  if (reduction == "max") return combine(Combine::max_or_nan);
  require(reduction == "mean", "{} is not a reduction", quote(reduction));
  const Val counts =
      scatter(Combine::add, full_like(n[0], 1), coordinates, n.builder.number(1, n[0].dtype()));
  return binary(is_integer(counts.dtype()) ? Binary::floor_div : Binary::div, combine(Combine::add), counts);
}

Val update_cache(const Operation& n) {
  const Val update = n[1];
  const int axis = positive_axis(update, n.integer("axis", -2));
  const std::string mode = n.text("mode", "linear");
  require(axis > 0 && (mode == "linear" || mode == "circular"), "its axis or its mode is not valid");
  const Val leading = slice_axis(dims_of(update), 0, 0, axis + 1);
  Val places = range(length_of(update, axis));
  if (n.optional(2)) places = places + with_trailing_axes(n[2], axis);
  if (mode == "circular") places = floor_mod(places, length_of(n[0], axis));
  places = ensure_shape(broadcast_to(places, leading), Shape::of_rank(axis + 1));
  return scatter(Combine::replace, n[0], element_coordinates(n[0], places, axis), update);
}

Val encode_one_hot(const Operation& n) {
  const Val depth = n.scalar(1, 0, DType::int64);
  return one_hot(wrap_negative(cast(n[0], DType::int64), depth), depth, index_axis(n[2], 0, 1),
                 index_axis(n[2], 0, 0), n.integer("axis", -1));
}

Val compress(const Operation& n) {
  const Val chosen = squeeze(nonzero(n[1]), {1});
  return n.attrs.has("axis") ? gather(n[0], chosen, n.attrs.integer("axis"))
                             : gather(reshape(n[0], Ints{-1}), chosen);
}

Val nonzero_coordinates(Val x) {
  if (x.dtype() == DType::string) x = not_equal(x, x.builder().constant(Tensor::zeros(DType::string, {})));
  return transpose(nonzero(x), Ints{1, 0});
}

// The order of the slices along `axis`, compared element by element: a stable sort by each, from the last.
Val lexical_order(Val x, int64_t axis) {
  const Val count = length_of(x, axis);
  const auto rising = [&](Val keys) { return extremes(keys, count, -1, false)[1]; };
  if (x.shape().rank() == 1) return rising(x);
  x = move_axis(x, axis, 0);
  const Val width = length_between(x, 1, kToEnd);
  const Val rows = reshape(x, stack({count, width}));
  return for_range(width * 0, width, {range(count)}, [&](Val i, const Vals& order) {
    return Vals{gather(order[0], rising(gather(gather(rows, width - 1 - i, 1), order[0])))};
  })[0];
}

Vals distinct(const Operation& n) {
  const Val x = n.attrs.has("axis") ? n[0] : reshape(n[0], Ints{-1});
  const int64_t axis = n.integer("axis", 0);
  const Vals found = unique(x, axis, DType::int64);
  const Val length = length_of(x, axis);
  const Val firsts =
      scatter_rows(Combine::min, broadcast_to(length, dims_of(found[2])), found[1], range(length));
  if (!n.flag("sorted", true)) return {found[0], firsts, found[1], found[2]};
  if (x.dtype() == DType::string) refuse("sorting strings is not supported");
  const Val order =
      lexical_order(x.dtype() == DType::boolean ? cast(found[0], DType::uint8) : found[0], axis);
  return {gather(found[0], order, axis), gather(firsts, order), gather(invert_permutation(order), found[1]),
          gather(found[2], order)};
}

Vals top(const Operation& n) {
  const Val k = n.opset < 10 ? n.index(n.attrs.integer("k")) : as_scalar(n[1]);
  return extremes(n[0], k, n.integer("axis", -1), n.flag("largest", true));
}

Vals reduce_losses(const Operation& n, Val log_likelihoods) {
  const Val labels = cast(n[1], DType::int64);
  const Val counts = n.attrs.has("ignore_index") ? not_equal(labels, n.attrs.integer("ignore_index"))
                                                 : equal(labels, labels);
  const Val classes = select(counts, labels, 0);
  const Val picked =
      gather_nd(log_likelihoods, element_coordinates(log_likelihoods, expand_dims(classes, 1), 1));
  const Val weights =
      select(counts, n.optional(2) ? gather(n[2], classes) : n.builder.number(1, picked.dtype()), 0);
  const Val losses = select(counts, -squeeze(picked, {1}) * weights, 0);
  const std::string reduction = n.text("reduction", "mean");
  if (reduction == "none") return {losses, log_likelihoods};
  require(reduction == "sum" || reduction == "mean", "{} is not a reduction", quote(reduction));
  const Val total = reduce_whole(Reduction::sum, losses);
  return {reduction == "sum" ? total : total / reduce_whole(Reduction::sum, weights), log_likelihoods};
}

constexpr OpRule kRules[] = {
    {"Gather", [](Operation& n) { return gather_slices(n); }},
    {"GatherElements",
     [](Operation& n) { return gather_nd(n[0], element_coordinates(n[0], n[1], n.integer("axis", 0))); }},
    {"GatherND",
     [](Operation& n) { return gather_nd(n[0], full_coordinates(n[0], n[1], n.integer("batch_dims", 0))); }},
    {"Scatter ScatterElements",
     [](Operation& n) { return scatter_updates(n, element_coordinates(n[0], n[1], n.integer("axis", 0))); }},
    {"ScatterND", [](Operation& n) { return scatter_updates(n, full_coordinates(n[0], n[1], 0)); }},
    {"TensorScatter", [](Operation& n) { return update_cache(n); }},
    {"OneHot", [](Operation& n) { return encode_one_hot(n); }},
    {"Compress", [](Operation& n) { return compress(n); }},
    {"NonZero", [](Operation& n) { return nonzero_coordinates(n[0]); }},
    {"Unique", [](Operation& n) { return distinct(n); }},
    {"TopK", [](Operation& n) { return top(n); }},
    {"NegativeLogLikelihoodLoss", [](Operation& n) { return reduce_losses(n, n[0])[0]; }, OpRule::widened},
    {"SoftmaxCrossEntropyLoss",
     [](Operation& n) {
       return reduce_losses(n, along_last_axis(n[0], 1, [](Val x) { return log_softmax(x); }));
     },
     OpRule::widened},
};

}  // namespace

OpRules indexing_rules() { return kRules; }

}  // namespace thaw::core::onnx
