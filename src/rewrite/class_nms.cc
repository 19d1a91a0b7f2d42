// A detector suppresses boxes class by class, in a loop or in a chain of nodes for each class. These rules
// make that one ClassNms, which a backend can run for all classes at once, and without learning any class's
// count.
#include "ops/class_nms.h"

#include "ops/control.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/list.h"
#include "ops/nms.h"
#include "ops/positions.h"
#include "ops/range.h"
#include "ops/shape.h"
#include "ops/slice.h"
#include "rewrite/counted_loop.h"
#include "rewrite/match.h"
#include "rewrite/rules.h"

namespace thaw::core {
namespace {

constexpr int64_t kMostKept = 1 << 24;  // of all classes together

// What the loop stores at each step in the list that is its result `i`, if it fills a new list that way.
Value* stored_at_each_step(const Node& loop, size_t i, const CountedLoop& counted) {
  const Graph& body = loop.region(1);
  const Node* made = loop.input(i)->produced_by(op::list_new);
  const Node* set = body.results()[i]->produced_by(op::list_set);
  const std::optional<Ints> count = known_ints(counted.count().value());
  if (!made || !set || set->input(0) != body.parameter(i) || !counted.is_count(set->input(1)) || !count ||
      count->front() == 0 || known_ints(made->input(0)) != count || known_ints(made->input(2)) != Ints{-1}) {
    return nullptr;
  }
  // The list checks the shape that it was told, so that must be known to hold.
  Value* stored = set->input(2);
  const Shape& shape = stored->type.shape;
  const bool fits = shape.is_static() && known_ints(made->input(1)) == Ints(shape.begin(), shape.end()) &&
                    made->attrs().dtype("dtype") == stored->type.dtype;
  return fits && counted.varies(stored) == CountedLoop::Varies::with_count ? stored : nullptr;
}

Replacement suppress_loop_at_once(Node& node, Builder& builder) {
  const Node* loop = node.input(0)->produced_by(op::while_loop);
  if (!loop || node.inputs().size() != 2 || !CountedLoop::is_suitable(*loop) ||
      std::ranges::none_of(loop->region(1).nodes(), [](const Node& step) { return step.is(op::nms); })) {
    return {};
  }
  size_t i = 0;
  while (loop->output(i) != node.input(0)) ++i;
  CountedLoop counted(*loop, builder);
  Value* stored = stored_at_each_step(*loop, i, counted);
  if (!stored) return {};
  const Val all = counted.lifted(stored);
  const Type& wanted = node.output()->type;
  return all.dtype() == wanted.dtype && compatible(all.shape(), wanted.shape) ? Replacement(all)
                                                                              : Replacement();
}

// The matrix, if `value` is matrix[:, column].
Value* matrix_with_column(const Value* value, int64_t column) {
  const Node* slice = value->produced_by(op::strided_slice);
  if (!slice || slice->input(0)->type.shape.rank() != 2) return nullptr;
  const SliceMasks masks = SliceMasks::of(slice->attrs());
  const std::optional<Ints> begin = known_ints(slice->input(1));
  const bool is_column = masks.begin == 1 && masks.end == 1 && masks.shrink_axis == 2 &&
                         masks.ellipsis == 0 && masks.new_axis == 0 &&
                         known_ints(slice->input(3)) == Ints{1, 1} && begin && begin->back() == column;
  return is_column ? slice->input(0) : nullptr;
}

// The node, if `value` is a plain gather along the first axis.
const Node* as_gather(const Value* value) {
  const Node* node = value ? value->produced_by(op::gather) : nullptr;
  return node && node->attrs().integer("axis") == 0 && node->attrs().integer("batch_dims") == 0 ? node
                                                                                                : nullptr;
}

// The operands and attributes of a ClassNms.
struct Suppression {
  Value* boxes;
  Value* scores;
  Attrs attrs;
  bool operator==(const Suppression& other) const = default;
};

// As keras-retinanet has it:
//   passed = where(scores[:, label] > threshold)
//   kept = gather(passed, nms(gather_nd(boxes, passed), gather(scores[:, label], passed)[:, 0]))
//   stack([kept[:, 0], broadcast(label)], 1)
std::optional<Suppression> suppression_in(const Value* pairs, int64_t label) {
  const Node* stack = pairs->produced_by(op::stack);
  if (!stack || stack->inputs().size() != 2 || stack->attrs().integer("axis") != 1) return {};
  const Node* kept = as_gather(matrix_with_column(stack->input(0), 0));
  const Node* labels = stack->input(1)->produced_by(op::broadcast_to);
  if (!kept || !labels || known_ints(labels->input(0)) != Ints{label}) return {};

  const Value* passed = kept->input(0);
  const Node* nms = kept->input(1)->produced_by(op::nms);
  const Node* test = passed->produced_by(op::nonzero) ? passed->producer()->input(0)->producer() : nullptr;
  if (!nms || kept->input(1) != nms->output(0) || nms->attrs().flag("pad") ||
      !is_binary(test, Binary::greater))
    return {};
  const Node* boxes = nms->input(0)->produced_by(op::gather_nd);
  const Node* scores = as_gather(matrix_with_column(nms->input(1), 0));
  Value* all_scores = matrix_with_column(test->input(0), label);
  if (!boxes || !scores || !all_scores || boxes->input(1) != passed || scores->input(1) != passed ||
      scores->input(0) != test->input(0)) {
    return {};
  }
  const std::optional<double> threshold = known_scalar(test->input(1));
  std::optional<Attrs> attrs = threshold ? class_nms_attrs(*nms, *threshold) : std::nullopt;
  return attrs ? std::optional(Suppression{boxes->input(0), all_scores, *attrs}) : std::nullopt;
}

Replacement suppress_chains_at_once(Node& node, Builder& builder) {
  const std::optional<Suppression> all =
      node.attrs().integer("axis") == 0 ? suppression_in(node.input(0), 0) : std::nullopt;
  if (!all) return {};
  const Shape& shape = all->scores->type.shape;
  const int64_t classes = std::ssize(node.inputs()), most = all->attrs.integer("most");
  if (!shape.is_static() || shape[1] != classes || all->boxes->type.shape != Shape{shape[0], 4} ||
      most > kMostKept / classes)
    return {};
  for (int64_t label = 1; label < classes; ++label) {
    if (suppression_in(node.input(label), label) != all) return {};
  }
  const Vals kept =
      builder.add_all(op::class_nms, {Val(builder, all->boxes), Val(builder, all->scores)}, all->attrs);
  const Val slots = range(builder.number(static_cast<double>(most), DType::int32));
  const Val places = nonzero(less(slots, expand_dims(kept[2], 1)));
  return stack({cast(gather_nd(kept[0], places), DType::int64), index_axis(places, 1, 0)}, 1);
}

}  // namespace

Rules class_nms_rules() {
  return {
      {"suppress_loop_at_once", &op::list_gather, suppress_loop_at_once},
      {"suppress_chains_at_once", &op::concat, suppress_chains_at_once},
  };
}

}  // namespace thaw::core
