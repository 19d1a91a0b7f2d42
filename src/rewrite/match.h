#pragma once

#include <optional>

#include "ops/elementwise.h"
#include "ops/layout.h"

// Questions that rules ask of a graph.

namespace thaw::core {

// The node that makes `value`, if `user` alone reads it and is in the same graph: only then does absorbing
// that node save its work, rather than repeat it or move it into a loop.
inline Node* private_producer(const Value* value, const Node& user) {
  Node* producer = value->producer();
  return producer && value->users().size() == 1 && &producer->graph() == &user.graph() ? producer : nullptr;
}

inline Node* private_producer(const Value* value, const Node& user, const OpDef& op) {
  return value->produced_by(op) ? private_producer(value, user) : nullptr;
}

inline bool is_unary(const Node* node, Unary function) {
  return node && node->is(op::unary) && unary_function(node->attrs()) == function;
}

inline bool is_binary(const Node* node, Binary function) {
  return node && node->is(op::binary) && binary_function(node->attrs()) == function;
}

// The number in a known float scalar.
inline std::optional<double> known_scalar(const Value* value) {
  const Tensor* known = value->type.known_value();
  if (!known || known->rank() != 0 || !is_float(known->dtype())) return std::nullopt;
  return known->to_number();
}

inline std::optional<Ints> known_ints(const Value* value) {
  const Tensor* known = value->type.known_value();
  return known && is_integer(known->dtype()) ? std::optional(known->to_ints()) : std::nullopt;
}

// The permutation of a valid transpose, with its axes counted from the start.
inline std::optional<Ints> permutation_of(const Node* node) {
  if (!node || !node->is(op::transpose) || !node->output()->type.shape.has_rank()) return std::nullopt;
  std::optional<Ints> permutation = known_ints(node->input(1));
  if (permutation) {
    for (int64_t& axis : *permutation) axis = node->output()->type.shape.normalize_axis(axis);
  }
  return permutation;
}

inline Vals inputs_of(const Node& node, Builder& builder) {
  Vals inputs;
  for (Value* input : node.inputs()) inputs.emplace_back(builder, input);
  return inputs;
}

// The same op as `node`, on another first input.
inline Val redo_on(const Node& node, Val first) {
  Vals inputs = inputs_of(node, first.builder());
  inputs.front() = first;
  return build(node.op(), inputs, node.attrs());
}

}  // namespace thaw::core
