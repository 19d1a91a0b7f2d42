// A detector scores tens of thousands of anchors, and goes on with the few that pass a threshold. These rules
// find those rows in one pass, as Candidates, and let every comparison, suppression and gather after it work
// on them alone. The candidates only have to include the rows that pass: the graph's own ops still decide, so
// ties, NaN and scores at the threshold fare as they did.
#include "ops/candidates.h"

#include <cmath>
#include <set>

#include "ops/control.h"
#include "ops/fused.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/list.h"
#include "ops/nms.h"
#include "ops/positions.h"
#include "ops/slice.h"
#include "rewrite/match.h"
#include "rewrite/row_flow.h"
#include "rewrite/rules.h"

namespace thaw::core {
namespace {

constexpr int64_t kFewestRows = 256;
constexpr int kMostSteps = 32;

// The [batch, rows, classes] of the outermost graph, of which `scores` are a selection.
Value* find_all_scores(Rows scores, const Graph& user) {
  if (scores.value->type.dtype != DType::float32 || scores.count() < kFewestRows ||
      scores.count() > std::numeric_limits<int32_t>::max()) {
    return nullptr;
  }
  Value* found = nullptr;
  std::optional<Rows> rows = scores;
  for (int step = 0; rows && step < kMostSteps; ++step, rows = selected_from(*rows)) {
    if (rows->axis != 1 || rows->value->type.shape.rank() != 3 || !is_outermost(rows->value, user)) continue;
    // A slice that leaves out the background, whose scores are high, must stay.
    if (found && found->type.shape != rows->value->type.shape) break;
    found = rows->value;
  }
  return found;
}

// The parts that are joined along the rows, or the value itself.
std::vector<Value*> parts_of(Value* value) {
  const Node* node = value->produced_by(op::concat);
  const auto is_known = [](const Value* part) { return part->type.shape[1] != kUnknown; };
  if (!node || value->type.shape.normalize_axis(node->attrs().integer("axis")) != 1 ||
      !std::ranges::all_of(node->inputs(), is_known)) {
    return {value};
  }
  return node->inputs();
}

// The nodes from a part's producer back to a sigmoid, with only views between; empty if there is none.
std::vector<const Node*> path_to_sigmoid(const Value* part, const Node& user) {
  std::vector<const Node*> path;
  for (const Node* node = private_producer(part, user); node && std::ssize(path) < kMostSteps;) {
    path.push_back(node);
    if (is_unary(node, Unary::sigmoid) ||
        (node->is(op::fused_conv) && FusedActivation::of(node->attrs()).kind == FusedActivation::sigmoid)) {
      return path;
    }
    node = node->op().is_view ? private_producer(node->input(0), user) : nullptr;
  }
  return {};
}

Value* redo_without_sigmoid(const std::vector<const Node*>& path) {
  Value* value = path.back()->input(0);
  for (auto it = path.rbegin(); it != path.rend(); ++it) {
    const Node& node = **it;
    if (node.is(op::unary)) continue;
    Builder builder(node.graph(), &node);
    builder.sources = node.sources;
    Vals operands = inputs_of(node, builder);
    operands.front() = Val(builder, value);
    Attrs attrs = node.attrs();
    if (node.is(op::fused_conv)) FusedActivation().write_to(attrs);
    value = build(node.op(), operands, std::move(attrs)).value();
  }
  return value;
}

// What `scores` are the sigmoid of, if anything. Sigmoids before a Concat are moved after it.
Value* expose_logits(Value* scores) {
  if (is_unary(scores->producer(), Unary::sigmoid)) return scores->producer()->input(0);
  const Node* joiner = scores->produced_by(op::concat);
  if (!joiner) return nullptr;
  std::vector<std::vector<const Node*>> paths;
  for (const Value* part : joiner->inputs()) {
    if (paths.emplace_back(path_to_sigmoid(part, *joiner)).empty()) return nullptr;
  }
  Builder builder(joiner->graph(), joiner);
  builder.sources = joiner->sources;
  Vals parts;
  for (const auto& path : paths) parts.emplace_back(builder, redo_without_sigmoid(path));
  const Val logits = build(op::concat, parts, joiner->attrs());
  scores->replace_with(sigmoid(logits).value());
  return logits.value();
}

// No logit below this has a sigmoid that reaches the score, even with far more rounding than any kernel's.
double lowest_logit(double score) {
  constexpr double kSlack = 1e-4;
  const double lowered = std::min(score, 1.0) * (1 - kSlack);
  return std::log(lowered / (1 - lowered));
}

// Candidates that include the first `first_kept` rows, and all where `scores` reach the threshold; or null.
const Node* candidates_for(Rows scores, const Value* threshold_operand, int64_t first_kept,
                           const Node& user) {
  constexpr double kLeastSigmoid = 1e-30;  // well clear of the denormals
  std::optional<double> threshold = known_scalar(threshold_operand);
  Value* all = threshold && std::isfinite(*threshold) ? find_all_scores(scores, user.graph()) : nullptr;
  if (!all) return nullptr;
  if (Value* logits = *threshold > kLeastSigmoid ? expose_logits(all) : nullptr) {
    all = logits;
    threshold = lowest_logit(*threshold);
  }
  const std::vector<Value*> parts = parts_of(all);
  for (const Node* other : parts.front()->users()) {
    if (!other->is(op::candidates)) continue;
    // One pass for each class, each with a threshold of its own, would cost more than it saves.
    const bool serves = other->inputs() == parts && other->attrs().real("threshold") <= *threshold &&
                        other->attrs().integer("first_kept") >= first_kept;
    return serves ? other : nullptr;
  }
  Graph* graph = &user.graph();
  while (graph->parent()) graph = &graph->parent()->graph();
  Builder builder(*graph, all->producer() ? graph->after(*all->producer()) : graph->first());
  builder.sources = user.sources;
  Vals operands;
  for (Value* part : parts) operands.emplace_back(builder, part);
  return build(op::candidates, operands, {{"threshold", *threshold}, {"first_kept", first_kept}})
      .value()
      ->producer();
}

// Row 0 is always a candidate, because it pads lists of rows.
constexpr int64_t kPaddingRows = 1;

RowPicker picker_for(const Node& candidates, Builder& builder) {
  return {builder, candidates.output(0), RowPicker::Depth::out_of_regions};
}

Val rows_at(const Node& candidates, Val places) {
  return cast(gather(Val(places.builder(), candidates.output(0)), places), places.dtype());
}

Replacement compare_candidates(Node& node, Builder& builder) {
  const Node* comparison = node.input(0)->producer();
  if (!is_binary(comparison, Binary::greater) && !is_binary(comparison, Binary::greater_equal)) return {};
  if (comparison->input(0)->type.shape.rank() != 1) return {};
  const Node* candidates =
      candidates_for({comparison->input(0), 0}, comparison->input(1), kPaddingRows, node);
  if (!candidates) return {};
  const Val scores = picker_for(*candidates, builder).pick({comparison->input(0), 0});
  return rows_at(*candidates, nonzero(redo_on(*comparison, scores)));
}

// Nms or CombinedNms, whose boxes and scores have their rows along `axis`, again on the candidates.
Vals suppress_among(const Node& candidates, const Node& node, int axis, Builder& builder) {
  RowPicker picker = picker_for(candidates, builder);
  Vals operands = inputs_of(node, builder);
  for (const int i : {0, 1}) operands[i] = picker.pick({node.input(i), axis});
  return builder.add_all(node.op(), operands, node.attrs());
}

bool has_as_many_boxes_as_scores(const Node& node, int axis) {
  return node.output()->type.shape.has_rank() &&
         node.input(0)->type.shape[axis] == node.input(1)->type.shape[axis];
}

Replacement suppress_candidates(Node& node, Builder& builder) {
  if (node.attrs().flag("overlaps") || !has_as_many_boxes_as_scores(node, 0)) return {};
  const Node* candidates = candidates_for({node.input(1), 0}, node.input(4), kPaddingRows, node);
  if (!candidates) return {};
  Vals results = suppress_among(*candidates, node, 0, builder);
  results.front() = rows_at(*candidates, results.front());
  return results;
}

Replacement combine_candidates(Node& node, Builder& builder) {
  // With fewer rows than a class may keep, equal scores would come out in another order.
  const std::optional<Ints> per_class = known_ints(node.input(2));
  if (!per_class || !has_as_many_boxes_as_scores(node, 1)) return {};
  const Node* candidates =
      candidates_for({node.input(1), 1}, node.input(5), std::max(per_class->front(), kPaddingRows), node);
  return candidates ? suppress_among(*candidates, node, 1, builder) : Replacement();
}

// Some elements of an integer tensor or list: all, or one column of a matrix.
struct Indices {
  static constexpr int64_t kAll = -1;
  const Value* value;
  int64_t column = kAll;

  auto operator<=>(const Indices&) const = default;
};

// The c of matrix[:, c].
int64_t column_taken(const Node& slice) {
  const SliceMasks masks = SliceMasks::of(slice.attrs());
  const std::optional<Ints> begin = known_ints(slice.input(1));
  const bool is_column = slice.input(0)->type.shape.rank() == 2 && begin && begin->size() == 2 &&
                         masks.shrink_axis == 2 && masks.ellipsis == 0 && masks.new_axis == 0;
  return is_column && begin->back() >= 0 ? begin->back() : Indices::kAll;
}

// What a loop stores in a list that starts with nothing in it, if `list` is such a result.
const Value* stored_by_loop(const Node& loop, const Value* list) {
  size_t i = 0;
  while (loop.output(i) != list) ++i;
  const Graph& body = loop.region(1);
  const Node* set = body.results()[i]->produced_by(op::list_set);
  const bool fills = set && set->input(0) == body.parameter(i) && loop.input(i)->produced_by(op::list_new);
  return fills ? set->input(2) : nullptr;
}

// Where the elements are copied from, unless they are zeros; empty if that is not known.
std::vector<Indices> origins_of(const Node& node, Indices indices) {
  const Shape& shape = indices.value->type.shape;
  if (node.is(op::stack) || node.is(op::concat)) {
    const bool joins_columns =
        indices.column != Indices::kAll && shape.normalize_axis(node.attrs().integer("axis")) == 1;
    if (joins_columns && node.is(op::stack) && indices.column < std::ssize(node.inputs())) {
      return {{node.input(indices.column)}};
    }
    std::vector<Indices> parts;
    for (const Value* part : node.inputs()) {
      const bool keeps_column = node.is(op::concat) && !joins_columns && part->type.shape.rank() == 2;
      parts.push_back({part, keeps_column ? indices.column : Indices::kAll});
    }
    return parts;
  }
  if (node.is(op::strided_slice)) return {{node.input(0), column_taken(node)}};
  if (node.is(op::while_loop)) {
    const Value* stored = stored_by_loop(node, indices.value);
    return stored ? std::vector<Indices>{{stored}} : std::vector<Indices>{};
  }
  const bool copies = node.op().is_view || node.is(op::gather) || node.is(op::list_gather) ||
                      (node.is(op::cast) && is_index(indices.value->type.dtype));
  return copies ? std::vector<Indices>{{node.input(0)}} : std::vector<Indices>{};
}

// The Candidates that each of the indices is sure to be among, or null.
const Node* find_candidates_of(Indices indices) {
  constexpr size_t kMostValues = 1 << 15;  // a few for each class
  const Node* found = nullptr;
  std::set<Indices> seen;
  for (std::vector<Indices> pending{indices}; !pending.empty();) {
    const Indices next = pending.back();
    pending.pop_back();
    if (!seen.insert(next).second) continue;
    const Node* node = next.value->producer();
    if (!node || seen.size() > kMostValues) return nullptr;
    if (node->is(op::candidates)) {
      if (next.value != node->output(0) || (found && found != node)) return nullptr;
      found = node;
      continue;
    }
    const std::vector<Indices> origins = origins_of(*node, next);
    if (origins.empty()) return nullptr;
    pending.insert(pending.end(), origins.begin(), origins.end());
  }
  return found;
}

// The Candidates among which all that `indices` read of `rows` is, if picking those could save any work.
const Node* candidates_read(Rows rows, Indices indices) {
  if (rows.count() < kFewestRows || !RowPicker::can_pass(rows)) return nullptr;
  const Node* candidates = find_candidates_of(indices);
  return candidates && candidates->output(1)->type.shape[0] == rows.count() ? candidates : nullptr;
}

Val places_of(const Node& candidates, Val rows) {
  const Node* lookup = rows.value()->produced_by(op::gather);
  if (lookup && lookup->input(0) == candidates.output(0)) return {rows.builder(), lookup->input(1)};
  return gather(Val(rows.builder(), candidates.output(1)), rows);
}

Replacement gather_from_candidates(Node& node, Builder& builder) {
  const Shape& shape = node.input(0)->type.shape;
  if (!node.output()->type.shape.has_rank()) return {};
  const Rows rows{node.input(0), shape.normalize_axis(node.attrs().integer("axis"))};
  const Node* candidates = candidates_read(rows, {node.input(1)});
  if (!candidates) return {};
  const Val few = picker_for(*candidates, builder).pick(rows);
  return build(op::gather, {few, places_of(*candidates, Val(builder, node.input(1)))}, node.attrs());
}

Replacement gather_nd_from_candidates(Node& node, Builder& builder) {
  const Val indices(builder, node.input(1));
  if (!node.output()->type.shape.has_rank() || indices.shape().rank() != 2 || indices.shape()[1] < 1)
    return {};
  const Rows rows{node.input(0), 0};
  const Node* candidates = candidates_read(rows, {indices.value(), 0});
  if (!candidates) return {};
  const Val places =
      indices.shape()[1] == 1
          ? places_of(*candidates, indices)
          : concat({cast(places_of(*candidates, slice_axis(indices, 1, 0, 1)), indices.dtype()),
                    slice_axis(indices, 1, 1)},
                   1);
  return build(op::gather_nd, {picker_for(*candidates, builder).pick(rows), places}, node.attrs());
}

}  // namespace

Rules candidate_rules() {
  return {
      {"compare_candidates", &op::nonzero, compare_candidates},
      {"suppress_candidates", &op::nms, suppress_candidates},
      {"combine_candidates", &op::combined_nms, combine_candidates},
      {"gather_from_candidates", &op::gather, gather_from_candidates},
      {"gather_nd_from_candidates", &op::gather_nd, gather_nd_from_candidates},
  };
}

}  // namespace thaw::core
