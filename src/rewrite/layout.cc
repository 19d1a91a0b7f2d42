// Removes reshapes and transposes. An NCHW graph arrives with transposes around each convolution; they sink
// through the ops between until they meet and cancel.
#include "ops/layout.h"

#include "ops/gather.h"
#include "ops/join.h"
#include "ops/pad.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "ops/slice.h"
#include "rewrite/match.h"
#include "rewrite/rules.h"

namespace thaw::core {
namespace {

// Whether inference has seen all that a run would, so that skipping the view hides no error.
bool is_checked_view(const Node& node) {
  const auto is_known = [](const Value* operand) { return operand->type.known_value() != nullptr; };
  return node.op().is_view && node.input(0)->type.shape.is_static() &&
         node.output()->type.shape.is_static() &&
         std::ranges::all_of(std::span(node.inputs()).subspan(1), is_known);
}

Replacement drop_idle_view(Node& node, Builder& builder) {
  const Shape& from = node.input(0)->type.shape;
  const Shape& to = node.output()->type.shape;
  const bool is_idle =
      from == to && (is_checked_view(node) || (node.is(op::ensure_shape) && from.has_rank()));
  return is_idle ? Replacement(Val(builder, node.input(0))) : Replacement();
}

Replacement skip_view_before_reshape(Node& node, Builder& builder) {
  const Node* view = node.input(0)->producer();
  if (!view || !is_checked_view(*view)) return {};
  return redo_on(node, Val(builder, view->input(0)));
}

Ints inverse_of(const Ints& permutation) {
  Ints inverse(permutation.size());
  for (size_t i = 0; i < permutation.size(); ++i) inverse[permutation[i]] = static_cast<int64_t>(i);
  return inverse;
}

Replacement simplify_transpose(Node& node, Builder& builder) {
  std::optional<Ints> permutation = permutation_of(&node);
  if (!permutation) return {};
  const Val x(builder, node.input(0));
  if (x.shape().has_rank() && std::ranges::is_sorted(*permutation)) return x;
  const Node* earlier = x.value()->producer();
  if (const std::optional<Ints> first = permutation_of(earlier)) {
    for (int64_t& axis : *permutation) axis = first->at(axis);
    return transpose(Val(builder, earlier->input(0)), *permutation);
  }
  return {};
}

// Attention and RNNs transpose in earnest; only the one to channels first has a partner to meet.
bool leads_to_channels_first(const Ints& permutation) {
  return permutation.size() >= 3 && permutation[1] == std::ssize(permutation) - 1;
}

// Whether the transpose moves only axes of size 1, and so no element.
bool keeps_order(const Shape& shape, Ints permutation) {
  std::erase_if(permutation, [&](int64_t axis) { return shape[axis] == 1; });
  return std::ranges::is_sorted(permutation);
}

Replacement skip_idle_transpose(Node& node, Builder& builder) {
  const Node* source = node.input(0)->producer();
  const std::optional<Ints> permutation = permutation_of(source);
  if (!permutation || !keeps_order(source->input(0)->type.shape, *permutation)) return {};
  return redo_on(node, Val(builder, source->input(0)));
}

Shape with_leading_ones(const Shape& shape, size_t rank) {
  return Shape(Ints(rank - shape.rank(), 1)) + shape;
}

// `value` as it is before a transpose by `permutation`, if that needs no new work at run time.
bool can_untranspose(const Value* value, const Node& user, const Ints& permutation) {
  const Shape& shape = value->type.shape;
  if (!shape.has_rank() || shape.rank() > std::ssize(permutation)) return false;
  if (value->constant()) return true;
  if (permutation_of(value->producer()) == permutation) return &value->producer()->graph() == &user.graph();
  // A reshape will do for a value like the gate of a squeeze-and-excitation block.
  return std::ranges::count(shape, kUnknown) <= 1 && std::ranges::count(shape, 0) == 0 &&
         keeps_order(with_leading_ones(shape, permutation.size()), inverse_of(permutation));
}

Val untranspose(Val x, const Ints& permutation) {
  const Node* source = x.value()->producer();
  if (permutation_of(source) == permutation) return {x.builder(), source->input(0)};
  if (x.shape().rank() == 0) return x;
  const Shape shape = with_leading_ones(x.shape(), permutation.size());
  Ints order = inverse_of(permutation);
  if (x.value()->constant()) return transpose(reshape(x, Ints(shape.begin(), shape.end())), order);
  for (int64_t& entry : order) entry = shape[entry];
  return reshape(x, order);
}

// The permutation that all the node's inputs come through, constants aside.
std::optional<Ints> shared_permutation(const Node& node) {
  for (const Value* input : node.inputs()) {
    const std::optional<Ints> permutation = permutation_of(input->producer());
    if (!permutation || !leads_to_channels_first(*permutation)) continue;
    const auto fits = [&](const Value* other) { return can_untranspose(other, node, *permutation); };
    return std::ranges::all_of(node.inputs(), fits) ? permutation : std::nullopt;
  }
  return std::nullopt;
}

// For elementwise ops and Concat.
Replacement sink_transpose(Node& node, Builder& builder) {
  const std::optional<Ints> permutation = shared_permutation(node);
  if (!permutation) return {};
  Vals inputs = inputs_of(node, builder);
  for (Val& input : inputs) input = untranspose(input, *permutation);
  Attrs attrs = node.attrs();
  if (node.is(op::concat)) {
    attrs.set("axis",
              (*permutation)[Shape::of_rank(std::ssize(*permutation)).normalize_axis(attrs.integer("axis"))]);
  }
  return transpose(build(node.op(), inputs, std::move(attrs)), *permutation);
}

// A node's first input, which is `x` transposed to channels first.
struct Transposed {
  static std::optional<Transposed> of(const Node& node, Builder& builder) {
    const Node* source = node.input(0)->producer();
    const std::optional<Ints> permutation = permutation_of(source);
    if (!permutation || !leads_to_channels_first(*permutation) || &source->graph() != &node.graph())
      return std::nullopt;
    return Transposed{Val(builder, source->input(0)), *permutation};
  }

  int64_t source_axis(int64_t axis) const {
    return permutation[Shape::of_rank(std::ssize(permutation)).normalize_axis(axis)];
  }
  // A vector with an entry for each axis, in the order of the axes of `x`.
  Val in_source_order(Val entries) const { return gather(entries, ints_beside(x, inverse_of(permutation))); }
  // The transpose of `y`, which lacks those axes of `x`.
  Val applied_to(Val y, const Ints& dropped = {}) const {
    Ints order;
    for (const int64_t axis : permutation) {
      const auto is_earlier = [&](int64_t other) {
        return other < axis && std::ranges::count(dropped, other) == 0;
      };
      if (std::ranges::count(dropped, axis) == 0)
        order.push_back(std::ranges::count_if(permutation, is_earlier));
    }
    return transpose(y, order);
  }

  Val x;
  Ints permutation;
};

Replacement sink_transpose_through_shape(Node& node, Builder& builder) {
  const std::optional<Transposed> input = Transposed::of(node, builder);
  if (!input) return {};
  return gather(redo_on(node, input->x), ints_beside(input->x, input->permutation));
}

// For Split, and for Gather by a vector.
Replacement sink_transpose_along_axis(Node& node, Builder& builder) {
  const std::optional<Transposed> input = Transposed::of(node, builder);
  Attrs attrs = node.attrs();
  if (!input ||
      (node.is(op::gather) && (node.input(1)->type.shape.rank() != 1 || attrs.integer("batch_dims") != 0)))
    return {};
  attrs.set("axis", input->source_axis(attrs.integer("axis")));
  Vals operands = inputs_of(node, builder);
  operands[0] = input->x;
  Vals results = builder.add_all(node.op(), operands, std::move(attrs));
  for (Val& result : results) result = input->applied_to(result);
  return results;
}

// For Reduce, ArgReduce and Squeeze.
Replacement sink_transpose_dropping_axes(Node& node, Builder& builder) {
  const std::optional<Transposed> input = Transposed::of(node, builder);
  if (!input) return {};
  std::optional<Ints> axes = node.is(op::squeeze) ? node.attrs().ints("axes") : known_ints(node.input(1));
  if (!axes || axes->empty()) return {};
  for (int64_t& axis : *axes) axis = input->source_axis(axis);
  if (node.is(op::squeeze)) return input->applied_to(squeeze(input->x, *axes), *axes);
  const Val moved = builder.constant(Tensor::of_ints(*axes).reshaped(node.input(1)->type.value.shape()));
  const Val y = build(node.op(), {input->x, moved}, node.attrs());
  return input->applied_to(y, node.attrs().get_or("keep_dims", false) ? Ints{} : *axes);
}

Replacement sink_transpose_through_slice(Node& node, Builder& builder) {
  const std::optional<Transposed> input = Transposed::of(node, builder);
  const SliceMasks masks = SliceMasks::of(node.attrs());
  if (!input || masks.ellipsis != 0 || masks.new_axis != 0 || masks.shrink_axis != 0) return {};
  const int64_t rank = std::ssize(input->permutation);
  const int64_t entries = node.input(1)->type.shape.size();
  if (entries == kUnknown || entries > rank || (node.is(op::slice) && entries != rank)) return {};
  Vals operands = inputs_of(node, builder);
  operands[0] = input->x;
  for (Val& operand : std::span(operands).subspan(1))
    operand =
        input->in_source_order(pad(operand, Ints{0, rank - entries}, builder.number(1, operand.dtype())));
  const auto moved = [&](int64_t mask) {
    int64_t bits = 0;
    for (int64_t axis = 0; axis < rank; ++axis)
      bits |= (axis < entries ? mask >> axis & 1 : 1) << input->permutation[axis];
    return bits;
  };
  return input->applied_to(
      build(node.op(), operands, SliceMasks{moved(masks.begin), moved(masks.end)}.to_attrs()));
}

Replacement sink_transpose_through_pad(Node& node, Builder& builder) {
  const Node* source = node.input(0)->producer();
  const std::optional<Ints> permutation = permutation_of(source);
  const std::optional<Ints> margins = known_ints(node.input(1));
  if (!permutation || !margins || margins->size() != 2 * permutation->size() ||
      &source->graph() != &node.graph()) {
    return {};
  }
  Ints moved(margins->size());
  for (size_t i = 0; i < moved.size(); ++i) moved[2 * (*permutation)[i / 2] + i % 2] = (*margins)[i];
  const Val padded =
      pad(Val(builder, source->input(0)), moved, Val(builder, node.input(2)), node.attrs().text("mode"));
  return transpose(padded, *permutation);
}

}  // namespace

Rules layout_rules() {
  return {
      {"drop_idle_view", &op::reshape, drop_idle_view},
      {"drop_idle_view", &op::ensure_shape, drop_idle_view},
      {"skip_view_before_reshape", &op::reshape, skip_view_before_reshape},
      {"skip_idle_transpose", &op::reshape, skip_idle_transpose},
      {"simplify_transpose", &op::transpose, simplify_transpose},
      {"sink_transpose", &op::unary, sink_transpose},
      {"sink_transpose", &op::binary, sink_transpose},
      {"sink_transpose", &op::concat, sink_transpose},
      {"sink_transpose", &op::select, sink_transpose},
      {"sink_transpose", &op::cast, sink_transpose},
      {"sink_transpose_through_shape", &op::shape_of, sink_transpose_through_shape},
      {"sink_transpose_along_axis", &op::split, sink_transpose_along_axis},
      {"sink_transpose_along_axis", &op::gather, sink_transpose_along_axis},
      {"sink_transpose_dropping_axes", &op::reduce, sink_transpose_dropping_axes},
      {"sink_transpose_dropping_axes", &op::arg_reduce, sink_transpose_dropping_axes},
      {"sink_transpose_dropping_axes", &op::squeeze, sink_transpose_dropping_axes},
      {"sink_transpose_through_slice", &op::slice, sink_transpose_through_slice},
      {"sink_transpose_through_slice", &op::strided_slice, sink_transpose_through_slice},
      {"sink_transpose_through_pad", &op::pad, sink_transpose_through_pad},
  };
}

}  // namespace thaw::core
