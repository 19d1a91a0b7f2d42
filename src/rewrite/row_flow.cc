#include "rewrite/row_flow.h"

#include "ops/candidates.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/known.h"
#include "ops/layout.h"
#include "ops/list.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "ops/slice.h"
#include "rewrite/match.h"

namespace thaw::core {
namespace {

constexpr int kMostSteps = 64;
constexpr int kNoAxis = -1;

// The tensor whose slices are the list that a ListGet reads, as in the input of a map_fn.
Value* tensor_behind(const Node& get) {
  const Node* scatter = get.input(0)->produced_by(op::list_scatter);
  const Node* fresh = scatter ? scatter->input(0)->produced_by(op::list_new) : nullptr;
  if (!fresh || get.input(2)->type.shape.rank() != 0) return nullptr;
  Value* tensor = scatter->input(1);
  const Shape& shape = tensor->type.shape;
  const std::optional<Ints> length = known_ints(fresh->input(0));
  if (!length || length->size() != 1 || !shape.is_static() || shape.slice(1) != get.output()->type.shape) {
    return nullptr;
  }
  if (length->front() != shape[0] && !(length->front() <= 0 && scatter->attrs().flag("grows")))
    return nullptr;
  if (scatter->inputs().size() == 2) return tensor;
  const std::optional<Ints> slots = known_ints(scatter->input(2));
  if (!slots || std::ssize(*slots) != shape[0]) return nullptr;
  for (int64_t i = 0; i < shape[0]; ++i) {
    if ((*slots)[i] != i) return nullptr;
  }
  return tensor;
}

// Each of these gives the axis of the first operand that becomes `axis` of the result, in order. The
// caller checks that the sizes are equal.

int axis_before_view(const Node& node, int axis) {
  const Shape& from = node.input(0)->type.shape;
  const Shape& to = node.output()->type.shape;
  if (from.size() <= 0 || to.size() != from.size()) return kNoAxis;
  for (int i = 0; i < from.rank(); ++i) {
    if (from[i] == to[axis] && size_between(from, 0, i) == size_between(to, 0, axis)) return i;
  }
  return kNoAxis;
}

int axis_before_strided_slice(const Node& node, int axis) {
  const std::optional<Ints> strides = known_ints(node.input(3));
  if (!strides) return kNoAxis;
  const SliceMasks masks = SliceMasks::of(node.attrs());
  const int entries = static_cast<int>(strides->size());
  const auto has = [](int64_t mask, int entry) { return (mask >> entry & 1) != 0; };
  int unnamed = node.input(0)->type.shape.rank();
  for (int i = 0; i < entries; ++i) unnamed -= !has(masks.ellipsis | masks.new_axis, i);
  int from = 0;
  int to = 0;
  for (int i = 0; i < entries; ++i) {
    if (has(masks.ellipsis, i)) {
      if (axis < to + unnamed) break;
      from += unnamed;
      to += unnamed;
    } else if (has(masks.new_axis, i)) {
      ++to;
    } else if (has(masks.shrink_axis, i)) {
      ++from;
    } else if (to == axis) {
      return has(masks.begin & masks.end, i) && (*strides)[i] == 1 ? from : kNoAxis;
    } else {
      ++from;
      ++to;
    }
  }
  return from + axis - to;
}

int axis_before_gather(const Node& node, int axis) {
  const int index_rank = node.input(1)->type.shape.rank();
  if (node.attrs().integer("batch_dims") != 0 || index_rank < 0) return kNoAxis;
  const int gathered = node.input(0)->type.shape.normalize_axis(node.attrs().integer("axis"));
  if (axis < gathered) return axis;
  return axis >= gathered + index_rank ? axis - index_rank + 1 : kNoAxis;
}

int axis_before_reduction(const Node& node, int axis) {
  const std::optional<Ints> reduced = known_ints(node.input(1));
  if (!reduced) return kNoAxis;
  if (node.attrs().get_or("keep_dims", false)) return axis;
  const Shape& from = node.input(0)->type.shape;
  for (int i = 0; i < from.rank(); ++i) {
    const auto is_this = [&](int64_t other) { return from.normalize_axis(other) == i; };
    if (std::ranges::none_of(*reduced, is_this) && axis-- == 0) return i;
  }
  return kNoAxis;
}

int axis_before(const Node& node, int axis) {
  const Shape& to = node.output()->type.shape;
  if (node.op().is_view) return axis_before_view(node, axis);
  if (node.is(op::strided_slice)) return axis_before_strided_slice(node, axis);
  if (node.is(op::gather)) return axis_before_gather(node, axis);
  if (node.is(op::reduce) || node.is(op::arg_reduce)) return axis_before_reduction(node, axis);
  if (node.is(op::slice)) return known_ints(node.input(1)) && known_ints(node.input(2)) ? axis : kNoAxis;
  if (node.is(op::split)) return to.normalize_axis(node.attrs().integer("axis")) != axis ? axis : kNoAxis;
  if (node.is(op::transpose)) {
    const std::optional<Ints> permutation = known_ints(node.input(1));
    return permutation ? to.normalize_axis(permutation->at(axis)) : kNoAxis;
  }
  return kNoAxis;
}

// For a producer that takes its rows from one tensor.
std::optional<Rows> only_source(Rows rows) {
  const Node* node = rows.value->producer();
  if (!node || node->inputs().empty()) return std::nullopt;
  if (node->is(op::list_get)) {
    Value* tensor = tensor_behind(*node);
    return tensor ? std::optional(Rows{tensor, rows.axis + 1}) : std::nullopt;
  }
  if (!node->input(0)->type.shape.has_rank()) return std::nullopt;
  const Rows source{node->input(0), axis_before(*node, rows.axis)};
  return source.axis != kNoAxis && source.count() == rows.count() ? std::optional(source) : std::nullopt;
}

// For a producer that takes them from all its operands: the axis of each, or kNoAxis where it is broadcast.
std::optional<std::vector<int>> operand_axes(Rows rows) {
  const Node* node = rows.value->producer();
  if (!node) return std::nullopt;
  const Shape& shape = rows.value->type.shape;
  if (node->is(op::stack) || node->is(op::concat)) {
    const int joined = shape.normalize_axis(node->attrs().integer("axis"));
    const int axis = rows.axis - (node->is(op::stack) && joined < rows.axis);
    const auto fits = [&](const Value* part) { return part->type.shape[axis] == rows.count(); };
    if (joined == rows.axis || !std::ranges::all_of(node->inputs(), fits)) return std::nullopt;
    return std::vector<int>(node->inputs().size(), axis);
  }
  if (!node->is(op::unary) && !node->is(op::binary) && !node->is(op::select) && !node->is(op::cast)) {
    return std::nullopt;
  }
  std::vector<int> axes;
  for (const Value* operand : node->inputs()) {
    const Shape& own = operand->type.shape;
    const int axis = rows.axis - shape.rank() + own.rank();
    if (!own.has_rank() || (axis >= 0 && own[axis] == kUnknown)) return std::nullopt;
    axes.push_back(axis >= 0 && own[axis] != 1 ? axis : kNoAxis);
  }
  return axes;
}

// The Concat that joins the rows, if it is one and the size of each part is known.
const Node* joiner_of(Rows rows) {
  const Node* node = rows.value->produced_by(op::concat);
  if (!node || rows.value->type.shape.normalize_axis(node->attrs().integer("axis")) != rows.axis)
    return nullptr;
  const auto is_known = [&](const Value* part) { return part->type.shape[rows.axis] != kUnknown; };
  return std::ranges::all_of(node->inputs(), is_known) ? node : nullptr;
}

// What the producer makes of `source` in place of its only source, which has fewer rows.
Val redo_with_fewer(Rows rows, Val source) {
  const Node& node = *rows.value->producer();
  Builder& builder = source.builder();
  const auto with_open_rows = [&](Ints sizes) {
    sizes[rows.axis] = -1;
    return ints_beside(source, sizes);
  };
  const Shape& shape = rows.value->type.shape;
  if (node.is(op::list_get)) return gather(source, Val(builder, node.input(2)));
  if (node.op().is_view) return reshape(source, with_open_rows({shape.begin(), shape.end()}));
  if (node.is(op::slice))
    return slice(source, Val(builder, node.input(1)), with_open_rows(*known_ints(node.input(2))));
  Vals operands = inputs_of(node, builder);
  operands.front() = source;
  const Vals results = builder.add_all(node.op(), operands, node.attrs());
  size_t index = 0;
  while (node.output(index) != rows.value) ++index;
  return results[index];
}

}  // namespace

bool is_outermost(const Value* value, const Graph& user) {
  if (value->producer()) return !value->producer()->graph().parent();
  const Graph* graph = &user;
  while (graph->parent()) graph = &graph->parent()->graph();
  return std::ranges::any_of(graph->parameters(), [&](const auto& own) { return own.get() == value; });
}

std::optional<Rows> selected_from(Rows rows) {
  const Node* node = rows.value->producer();
  if (!node || node->is(op::arg_reduce)) return std::nullopt;
  if (node->is(op::reduce) && reduction_function(node->attrs()) != Reduction::max) return std::nullopt;
  return only_source(rows);
}

bool RowPicker::can_pass(Rows rows) { return only_source(rows) || operand_axes(rows) || joiner_of(rows); }

Val RowPicker::pick(Rows rows, int steps) {
  Val& result = done_[{rows.value, rows.axis}];
  if (result) return result;
  if (steps == kMostSteps ||
      (depth_ == Depth::out_of_regions && is_outermost(rows.value, builder_.graph()))) {
    return result = pick_as_is(rows);
  }
  if (const std::optional<Rows> source = only_source(rows)) {
    return result = redo_with_fewer(rows, pick(*source, steps + 1));
  }
  if (const std::optional<std::vector<int>> axes = operand_axes(rows)) {
    const Node& node = *rows.value->producer();
    Vals operands = inputs_of(node, builder_);
    for (size_t i = 0; i < operands.size(); ++i) {
      if ((*axes)[i] != kNoAxis) operands[i] = pick({node.input(i), (*axes)[i]}, steps + 1);
    }
    return result = build(node.op(), operands, node.attrs());
  }
  const Node* joiner = joiner_of(rows);
  return result = joiner ? pick_rows(builder_, picked_, joiner->inputs(), rows.axis) : pick_as_is(rows);
}

// Before any loop, if the value is there already: only then can the pick move further up.
Val RowPicker::pick_as_is(Rows rows) {
  const Node* next = builder_.next();
  if (is_outermost(rows.value, builder_.graph())) {
    while (next->graph().parent()) next = next->graph().parent();
  }
  Builder outer(next->graph(), next);
  outer.sources = builder_.next()->sources;
  return {builder_, pick_rows(outer, picked_, {rows.value}, rows.axis).value()};
}

}  // namespace thaw::core
