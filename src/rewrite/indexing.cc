// Removes copies: a tensor that passes through a list, a slice or a transpose that changes nothing, a gather
// of what was gathered.
#include "ops/gather.h"
#include "ops/list.h"
#include "ops/matmul.h"
#include "ops/range.h"
#include "ops/shape.h"
#include "ops/slice.h"
#include "rewrite/match.h"
#include "rewrite/rules.h"

namespace thaw::core {
namespace {

// The `limit` of range(0, limit, 1).
const Value* range_limit(const Value* indices) {
  const Node* node = indices->produced_by(op::range);
  return node && known_ints(node->input(0)) == Ints{0} && known_ints(node->input(2)) == Ints{1}
             ? node->input(1)
             : nullptr;
}

// Whether the indices are 0, 1, ... up to `length`.
bool counts_up_to(const Value* indices, const Value* length) {
  if (range_limit(indices) == length) return true;
  const std::optional<Ints> known = known_ints(indices);
  int64_t next = 0;
  return known && known_ints(length) == Ints{std::ssize(*known)} &&
         std::ranges::all_of(*known, [&](int64_t index) { return index == next++; });
}

Replacement skip_list_of_rows(Node& node, Builder& builder) {
  const Node* scatter = node.input(0)->produced_by(op::list_scatter);
  const Node* made = scatter ? scatter->input(0)->produced_by(op::list_new) : nullptr;
  // A list with a greatest length is also a check.
  if (!made || known_ints(made->input(2)) != Ints{-1}) return {};
  const bool holds_rows = scatter->inputs().size() > 2
                              ? counts_up_to(scatter->input(2), made->input(0))
                              : scatter->attrs().flag("grows") && known_ints(made->input(0)) == Ints{0};
  if (node.inputs().size() > 2) {
    const Value* limit = range_limit(node.input(2));
    const Node* length = limit ? limit->produced_by(op::list_length) : nullptr;
    if (!length || length->input(0) != node.input(0)) return {};
  }
  const Val rows(builder, scatter->input(1));
  if (!holds_rows || rows.dtype() != node.output()->type.dtype) return {};
  // The list checks the shapes that it was told, so those must be known to hold.
  Shape told = node.output()->type.shape;
  if (const auto& element = made->output()->type.element)
    told = merge(told, Shape{kUnknown} + element->shape);
  if (scatter->inputs().size() > 2) told = merge(told, scatter->input(2)->type.shape + told.slice(1));
  return told.has_rank() && merge(rows.shape(), told) == rows.shape() ? Replacement(rows) : Replacement();
}

Replacement drop_whole_slice(Node& node, Builder& builder) {
  const Shape& shape = node.input(0)->type.shape;
  const std::optional<Ints> sizes = known_ints(node.input(2));
  if (!sizes || std::ssize(*sizes) != shape.rank() || known_ints(node.input(1)) != Ints(sizes->size(), 0))
    return {};
  const auto is_whole = [](int64_t size, int64_t dim) { return size == -1 || size == dim; };
  return std::ranges::equal(*sizes, shape, is_whole) ? Replacement(Val(builder, node.input(0)))
                                                     : Replacement();
}

// With a batch of one, to put time first moves no element. A product's transpose may be part of attention.
Replacement view_idle_transpose(Node& node, Builder& builder) {
  const Shape& from = node.input(0)->type.shape;
  std::optional<Ints> order = permutation_of(&node);
  if (!order || from.size() <= 0 || node.input(0)->produced_by(op::matmul)) return {};
  std::erase_if(*order, [&](int64_t axis) { return from[axis] == 1; });
  if (!std::ranges::is_sorted(*order)) return {};
  const Shape& to = node.output()->type.shape;
  return reshape(Val(builder, node.input(0)), Ints(to.begin(), to.end()));
}

// Beam search picks candidates from its caches, and then beams from the candidates.
Replacement gather_indices_first(Node& node, Builder& builder) {
  const Node* first = private_producer(node.input(0), node, op::gather_nd);
  if (!first || skipped_indices(node.attrs()) != Skip::none) return {};
  const int64_t depth = node.input(1)->type.shape[-1];
  if (depth < 0 || depth >= first->input(1)->type.shape.rank()) return {};
  const Val indices = gather_nd(Val(builder, first->input(1)), Val(builder, node.input(1)));
  return build(op::gather_nd, {Val(builder, first->input(0)), indices}, first->attrs());
}

}  // namespace

Rules indexing_rules() {
  return {
      {"skip_list_of_rows", &op::list_gather, skip_list_of_rows},
      {"drop_whole_slice", &op::slice, drop_whole_slice},
      {"view_idle_transpose", &op::transpose, view_idle_transpose},
      {"gather_indices_first", &op::gather_nd, gather_indices_first},
  };
}

}  // namespace thaw::core
