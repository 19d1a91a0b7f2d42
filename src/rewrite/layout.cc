// Removes reshapes and transposes. An NCHW graph arrives with transposes around each convolution; they sink
// through the ops between until they meet and cancel.
#include "ops/layout.h"

#include "ops/join.h"
#include "ops/pad.h"
#include "ops/shape.h"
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

// The permutation of a valid transpose, with its axes counted from the start.
std::optional<Ints> permutation_of(const Node* node) {
  if (!node || !node->is(op::transpose) || !node->output()->type.shape.has_rank()) return std::nullopt;
  std::optional<Ints> permutation = known_ints(node->input(1));
  if (permutation) {
    for (int64_t& axis : *permutation) axis = node->output()->type.shape.normalize_axis(axis);
  }
  return permutation;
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

// `value` as it is before a transpose by `permutation`, if that needs no new work at run time.
bool can_untranspose(const Value* value, const Node& user, const Ints& permutation) {
  const Shape& shape = value->type.shape;
  if (value->constant()) return shape.rank() <= std::ssize(permutation);
  return permutation_of(value->producer()) == permutation && &value->producer()->graph() == &user.graph();
}

Val untranspose(Val x, const Ints& permutation) {
  if (!x.value()->constant()) return {x.builder(), x.value()->producer()->input(0)};
  if (x.shape().rank() == 0) return x;
  Ints dims(permutation.size() - x.shape().rank(), 1);
  dims.insert(dims.end(), x.shape().begin(), x.shape().end());
  return transpose(reshape(x, dims), inverse_of(permutation));
}

// The permutation that all the node's inputs come through, constants aside.
std::optional<Ints> shared_permutation(const Node& node) {
  for (const Value* input : node.inputs()) {
    const std::optional<Ints> permutation = permutation_of(input->producer());
    if (!permutation) continue;
    const auto fits = [&](const Value* other) { return can_untranspose(other, node, *permutation); };
    return std::ranges::all_of(node.inputs(), fits) ? permutation : std::nullopt;
  }
  return std::nullopt;
}

// For elementwise ops and Concat.
Replacement sink_transpose(Node& node, Builder& builder) {
  const std::optional<Ints> permutation = shared_permutation(node);
  // Attention and RNNs transpose in earnest; only the one to channels first has a partner to meet.
  if (!permutation || permutation->size() < 3 || (*permutation)[1] != std::ssize(*permutation) - 1) return {};
  Vals inputs = inputs_of(node, builder);
  for (Val& input : inputs) input = untranspose(input, *permutation);
  Attrs attrs = node.attrs();
  if (node.is(op::concat)) {
    attrs.set("axis",
              (*permutation)[Shape::of_rank(std::ssize(*permutation)).normalize_axis(attrs.integer("axis"))]);
  }
  return transpose(build(node.op(), inputs, std::move(attrs)), *permutation);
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
      {"simplify_transpose", &op::transpose, simplify_transpose},
      {"sink_transpose", &op::unary, sink_transpose},
      {"sink_transpose", &op::binary, sink_transpose},
      {"sink_transpose", &op::concat, sink_transpose},
      {"sink_transpose_through_pad", &op::pad, sink_transpose_through_pad},
  };
}

}  // namespace thaw::core
