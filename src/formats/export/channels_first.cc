// Convolutions arrive with a transpose before them and a ChannelsLast after. Each op that reads a
// ChannelsLast and can work on planes does so, and gives one itself, until the next convolution takes the
// planes as they are.
#include "formats/export/recipes.h"
#include "ops/quantize.h"
#include "rewrite/match.h"

namespace thaw::core::exporting {
namespace {

// Moving an op of a loop's body ahead of a transpose outside it would bring the transpose into the loop.
bool ends_planes(const Value* value, const Node& user) {
  const Node* end = value->produced_by(channels_last);
  return end && &end->graph() == &user.graph() && value->type.shape.has_rank();
}

// Where an axis of `x` is among its planes.
int64_t planar_axis(Val x, int64_t axis) {
  const int place = positive_axis(x, axis);
  return place == 0 ? 0 : (place == known_rank(x) - 1 ? 1 : place + 1);
}

Ints planar_axes(Val x, Ints axes) {
  for (int64_t& axis : axes) axis = planar_axis(x, axis);
  return axes;
}

Val planar_operand(Val x, int rank) {
  if (known_rank(x) == 0) return x;
  while (known_rank(x) < rank) x = expand_dims(x, 0);
  return planar(x);
}

// For elementwise ops and Concat.
Replacement sink_through_all(const Site& s) {
  const int rank = s.result().shape.rank();
  const auto is_lead = [&](const Value* x) { return ends_planes(x, s.node) && x->type.shape.rank() == rank; };
  if (std::ranges::none_of(s.node.inputs(), is_lead)) return {};
  Vals operands = inputs_of(s.node, s.builder);
  Attrs attrs = s.attrs;
  if (s.node.is(op::concat))
    attrs.set("axis", planar_axis({s.builder, s.node.output()}, attrs.integer("axis")));
  for (Val& operand : operands) {
    operand =
        planar_operand(s.node.is(op::concat) ? with_shape(operand, Shape::of_rank(rank)) : operand, rank);
  }
  return interleaved(build(s.node.op(), operands, attrs));
}

// The same op on the planes of its first operand.
Vals on_planes(const Site& s, const Attrs& attrs, Val second = {}) {
  Vals operands = inputs_of(s.node, s.builder);
  operands[0] = planar(operands[0]);
  if (second) operands[1] = second;
  return s.builder.add_all(s.node.op(), operands, attrs);
}

Attrs with_attr(Attrs attrs, std::string_view name, Attr value) {
  attrs.set(name, std::move(value));
  return attrs;
}

// Reorders the rows of an operand that has one for each axis.
Val per_plane_axis(Val entries, int rank) {
  Ints order = axes_between(0, rank - 1);
  order.insert(order.begin() + 1, rank - 1);
  return gather(entries, entries.builder().ints(order));
}

// `result` has the planar axes of `x` but for `dropped`; gives them in the order that they have in `x`.
Val without_axes(Val result, Val x, const Ints& dropped) {
  Ints kept;
  for (int axis = 0; axis < known_rank(x); ++axis) {
    if (std::ranges::count(dropped, planar_axis(x, axis)) == 0) kept.push_back(planar_axis(x, axis));
  }
  if (std::ranges::is_sorted(kept)) return result;
  if (kept.front() == 0) return interleaved(result);
  return move_axis(result, 0, static_cast<int>(kept.size()) - 1);
}

Val sink_cut(const Site& s) {
  return interleaved(on_planes(s, with_attr(s.attrs, "axes", planar_axes(s[0], s.attrs.ints("axes"))))[0]);
}

Val sink_per_axis(const Site& s) {
  return interleaved(on_planes(s, s.attrs, per_plane_axis(s[1], known_rank(s[0])))[0]);
}

Val sink_ensure_shape(const Site& s) {
  const Shape& shape = s.result().shape;
  return interleaved(with_shape(planar(s[0]), shape.slice(0, 1) + shape.slice(-1) + shape.slice(1, -1)));
}

Val sink_shape_of(const Site& s) {
  return gather(on_planes(s, s.attrs)[0],
                s.builder.ints(planar_axes(s[0], axes_between(0, known_rank(s[0])))));
}

Val sink_gather(const Site& s) {
  const int rank = s[1].shape().rank();
  if ((rank != 0 && rank != 1) || s.attrs.integer("batch_dims") != 0) return {};
  const int64_t axis = planar_axis(s[0], s.attrs.integer("axis"));
  const Val result = on_planes(s, with_attr(s.attrs, "axis", axis))[0];
  return rank == 1 ? interleaved(result) : without_axes(result, s[0], {axis});
}

Val sink_reduction(const Site& s) {
  const std::optional<Ints> known = known_ints(s.node.input(1));
  if (!known) return {};
  const Ints axes = planar_axes(s[0], *known);
  const Val result = on_planes(s, s.attrs, reshape(s.builder.ints(axes), dims(s[1])))[0];
  return s.attrs.get_or("keep_dims", false) ? interleaved(result) : without_axes(result, s[0], axes);
}

// These two are how TensorFlow convolves along one axis.
Val sink_squeeze(const Site& s) {
  const Ints axes = planar_axes(s[0], s.attrs.ints("axes"));
  return axes.empty() ? Val() : without_axes(squeeze(planar(s[0]), axes), s[0], axes);
}

Val sink_expand_dims(const Site& s) {
  const std::optional<Ints> known = known_ints(s.node.input(1));
  const int axis = known ? s.result().shape.normalize_axis(known->at(0)) : 0;
  return axis == 0 || axis == known_rank(s[0]) ? Val() : interleaved(expand_dims(planar(s[0]), axis + 1));
}

// A squeeze-and-excitation block reshapes what is one pixel, which is the same in both layouts.
Val sink_reshape(const Site& s) {
  return s[0].shape().slice(1, -1).size() == 1 || s[0].shape()[-1] == 1 ? on_planes(s, s.attrs)[0] : Val();
}

template <Val (*kSink)(const Site&)>
Replacement sinking(const Site& s) {
  const Val result = ends_planes(s.node.input(0), s.node) ? kSink(s) : Val();
  return result ? Replacement(result) : Replacement();
}

Replacement sink_split(const Site& s) {
  if (!ends_planes(s.node.input(0), s.node)) return {};
  Vals parts = on_planes(s, with_attr(s.attrs, "axis", planar_axis(s[0], s.attrs.integer("axis"))));
  std::ranges::transform(parts, parts.begin(), interleaved);
  return parts;
}

// One number for each of the channels of planes, if that is what a constant holds.
Val per_channel(Val constant, const Shape& planes) {
  if (!constant.value()->constant() || planes[1] == kUnknown) return {};
  const Shape& shape = constant.shape();
  if (shape.size() != 1 &&
      (shape.rank() != planes.rank() || shape[1] != planes[1] || shape.size() != planes[1])) {
    return {};
  }
  return filled(flat(constant), {planes[1]});
}

// Batch norm and biases go into the convolution before them.
Replacement absorb_scale_or_bias(const Site& s) {
  const Binary function = binary_function(s.attrs);
  const Node* conv = private_producer(s.node.input(0), s.node);
  if (!conv || (!conv->is(planar_conv) && !conv->is(planar_conv_transpose)) ||
      s[0].dtype() != DType::float32 || s.result().shape != s[0].shape()) {
    return {};
  }
  Vals operands = inputs_of(*conv, s.builder);
  const Val numbers = per_channel(s[1], s[0].shape());
  if (!numbers) return {};
  const bool has_bias = operands.size() == 3;
  if (function == Binary::add || function == Binary::sub) {
    const Val bias = binary(function, has_bias ? Operand(operands[2]) : 0, numbers);
    return build(conv->op(), {operands[0], operands[1], bias}, conv->attrs());
  }
  const bool is_transposed = conv->is(planar_conv_transpose);
  if (function != Binary::mul || !operands[1].value()->constant() ||
      (is_transposed && conv->attrs().integer("groups") != 1)) {
    return {};
  }
  operands[1] = operands[1] * with_trailing_axes(numbers, known_rank(s[0]) - (is_transposed ? 2 : 1));
  if (has_bias) operands[2] = operands[2] * numbers;
  return build(conv->op(), operands, conv->attrs());
}

Replacement spell_out_channels_last(const Site& s) { return to_channels_last(s[0], known_rank(s[0])); }

// A transpose that moves only axes of 1 moves no element.
Replacement transpose_as_view(const Site& s) {
  const std::optional<Ints> order = known_ints(s.node.input(1));
  if (!order || !s[0].shape().has_rank()) return {};
  Ints moved, ones, new_ones;
  for (int64_t place = 0; place < std::ssize(*order); ++place) {
    const int axis = positive_axis(s[0], (*order)[place]);
    (s[0].shape()[axis] == 1 ? ones : moved).push_back(axis);
    if (s[0].shape()[axis] == 1) new_ones.push_back(place);
  }
  if (ones.empty() || !std::ranges::is_sorted(moved)) return {};
  const Shape& shape = s.result().shape;
  if (std::ranges::count(shape, kUnknown) <= 1 && std::ranges::count(shape, 0) == 0) {
    return reshape(s[0], Ints(shape.begin(), shape.end()));
  }
  Val x = squeeze(s[0], ones);
  for (const int64_t axis : new_ones) x = expand_dims(x, axis);
  return x;
}

}  // namespace

Rules channels_first_rules() {
  return {
      {"sink_through_all", &op::unary, expanding<sink_through_all>},
      {"sink_through_all", &op::binary, expanding<sink_through_all>},
      {"sink_through_all", &op::select, expanding<sink_through_all>},
      {"sink_through_all", &op::cast, expanding<sink_through_all>},
      {"sink_through_all", &op::concat, expanding<sink_through_all>},
      {"sink_through_all", &op::quantize, expanding<sink_through_all>},
      {"sink_through_all", &op::dequantize, expanding<sink_through_all>},
      {"sink_cut", &cut_op, expanding<sinking<sink_cut>>},
      {"sink_per_axis", &op::pad, expanding<sinking<sink_per_axis>>},
      {"sink_per_axis", &op::tile, expanding<sinking<sink_per_axis>>},
      {"sink_ensure_shape", &op::ensure_shape, expanding<sinking<sink_ensure_shape>>},
      {"sink_shape_of", &op::shape_of, expanding<sinking<sink_shape_of>>},
      {"sink_gather", &op::gather, expanding<sinking<sink_gather>>},
      {"sink_reduction", &op::reduce, expanding<sinking<sink_reduction>>},
      {"sink_reduction", &op::arg_reduce, expanding<sinking<sink_reduction>>},
      {"sink_squeeze", &op::squeeze, expanding<sinking<sink_squeeze>>},
      {"sink_expand_dims", &op::expand_dims, expanding<sinking<sink_expand_dims>>},
      {"sink_reshape", &op::reshape, expanding<sinking<sink_reshape>>},
      {"sink_split", &op::split, expanding<sink_split>},
      {"absorb_scale_or_bias", &op::binary, expanding<absorb_scale_or_bias>},
  };
}

Rules transpose_rules() {
  return {{"spell_out_channels_last", &channels_last, expanding<spell_out_channels_last>},
          {"transpose_as_view", &op::transpose, expanding<transpose_as_view>}};
}

}  // namespace thaw::core::exporting
