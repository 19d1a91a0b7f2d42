#include "formats/export/prepare.h"

#include "base/convert.h"
#include "base/denormals.h"
#include "formats/export/recipes.h"
#include "ir/infer.h"
#include "ops/half_range.h"
#include "ops/matmul.h"
#include "ops/quantize.h"
#include "ops/random.h"
#include "rewrite/cleanup.h"
#include "rewrite/rules.h"

namespace thaw::core::exporting {
namespace {

// Smaller constants are biases, thresholds and the like, which cost little and may need their precision.
constexpr int64_t kLeastHalvedElements = 1024;

Rules joined(const std::vector<Rules>& groups) {
  Rules rules;
  for (const Rules& group : groups) rules.insert(rules.end(), group.begin(), group.end());
  return rules;
}

// The portable rules that sink transposes go the other way.
Rules simplifying_rules() {
  Rules layout = layout_rules();
  std::erase_if(layout, [](const Rule& rule) { return rule.name.starts_with("sink_"); });
  return joined({folding_rules(), control_rules(), layout});
}

Rules expanding_rules() {
  return joined({arithmetic_rules(), complex_rules(), reduction_rules(), slicing_rules(), indexing_rules(),
                 sparse_rules(), window_rules(), image_rules(), box_rules(), effect_rules()});
}

int64_t node_count(const Graph& graph) {
  int64_t count = 0;
  graph.walk([&](const Node&) { ++count; });
  return count;
}

// The driver allows so many steps for each node that it starts with, and these rules make many of one.
void rewrite_fully(Graph& graph, const Rules& rules) {
  constexpr int kMostRounds = 8;
  for (int64_t round = 0, count = -1; round < kMostRounds && count != node_count(graph); ++round) {
    count = node_count(graph);
    rewrite(graph, rules);
  }
}

bool is_picture(const Shape& shape) { return shape.rank() == 4 || shape.rank() == 5; }

void take_planar_inputs(Entry& entry, Obstacles& obstacles) {
  Graph& graph = *entry.graph;
  for (size_t i = 0; i < graph.parameters().size(); ++i) {
    Value* input = graph.parameter(i);
    const Shape shape = input->type.shape;
    if (!shape.has_rank()) obstacles.add("Input", entry.input_names[i], kOpenRank);
    if (!is_picture(shape)) continue;
    input->type.shape = shape.slice(0, 1) + shape.slice(-1) + shape.slice(1, -1);
    Builder builder(graph, graph.first());
    builder.sources = {entry.input_names[i]};
    Value* usual = interleaved({builder, input}).value();
    input->replace_with(usual);
    usual->producer()->set_inputs({input});
    if (i < entry.defaults.size() && entry.defaults[i]) {
      Ints order = axes_between(0, shape.rank() - 1);
      order.insert(order.begin() + 1, shape.rank() - 1);
      entry.defaults[i] = evaluate(op::transpose, {}, {entry.defaults[i], Tensor::of_ints(order)})[0];
    }
  }
}

void give_planar_outputs(Graph& graph) {
  Builder builder(graph);
  Vals results;
  for (Value* result : graph.results()) {
    const Val usual(builder, result);
    results.push_back(is_picture(usual.shape()) ? planar(usual) : usual);
  }
  builder.set_results(results);
}

// A filter has its batch norm folded in, so that a channel which is tiny beside the others is dead.
bool can_be_halved(const Value* value, const Node& user) {
  const Tensor& weights = *value->constant();
  if (user.is(op::gather)) return is_embedding(weights.shape()) && !is_spoiled_by_half(weights);
  if (user.is(op::matmul)) return !is_spoiled_by_half(weights);
  if ((!user.is(planar_conv) && !user.is(planar_conv_transpose)) || user.input(1) != value) return false;
  Ints order = axes_between(2, weights.rank());
  order.insert(order.end(), {1, 0});
  const std::vector<float> gains(weights.dim(0), 1);
  return !is_spoiled_by_half(evaluate(op::transpose, {}, {weights, Tensor::of_ints(order)})[0], gains);
}

// Anchors and the like stay as they are, as only weights can stand the loss.
void halve_weights(Graph& graph) {
  for (Node* node = graph.first(); node; node = graph.after(*node)) {
    for (const auto& region : node->regions()) halve_weights(*region);
    Value* value = node->is(op::constant) ? node->output() : nullptr;
    if (!value || value->type.dtype != DType::float32 || value->type.shape.size() < kLeastHalvedElements ||
        !std::ranges::all_of(value->users(), [&](const Node* user) { return can_be_halved(value, *user); })) {
      continue;
    }
    Builder builder(graph, node);
    value->replace_with(as_float(builder.constant(convert(*value->constant(), DType::float16))).value());
  }
}

bool has_half_weights(const Graph& graph) {
  bool is_found = false;
  graph.walk([&](const Node& node) { is_found |= node.is(op::widen_weights) && node.inputs().size() == 1; });
  return is_found;
}

bool has_type(const Node& node, FunctionRef<bool(DType)> is_wanted) {
  const auto is_one = [&](const auto& value) { return is_wanted(value->type.dtype); };
  return std::ranges::any_of(node.inputs(), is_one) || std::ranges::any_of(node.outputs(), is_one);
}

// Refuses a node that is left over, with the reason that its rule gives. No rule applies any more.
void require_plain(Node& node, const Rules& rules) {
  Builder builder(node.graph(), &node);
  for (const Rule& rule : rules) {
    if (rule.root == &node.op()) rule.apply(node, builder);
  }
  if (!node.regions().empty()) return;
  if (node.is(op::random_stream) || node.is(op::random_seed))
    refuse("it draws from TensorFlow's own generator");
  if (has_type(node, [](DType dtype) { return dtype == DType::resource; })) {
    refuse("it has state that a run may change, and the format keeps none between runs");
  }
  if (has_type(node, [](DType dtype) { return dtype == DType::list; })) {
    refuse("its list cannot be one tensor, as when the rank of the elements is open; give --shape");
  }
  if (has_type(node, [](DType dtype) { return is_complex(dtype); }))
    refuse("the format has no complex numbers");
  infer_types(node);
}

void find_obstacles(Graph& graph, const Rules& rules, Obstacles& obstacles) {
  for (Node* node = graph.first(); node; node = graph.after(*node)) {
    obstacles.attempt(*node, [&] { require_plain(*node, rules); });
    for (const auto& region : node->regions()) find_obstacles(*region, rules, obstacles);
  }
}

}  // namespace

Obstacles prepare(Entry& entry, State& state, const Options& options, std::string_view format) {
  const FlushDenormals flush;  // folding must give what a run would
  Obstacles obstacles(format);
  const bool halves = options.has_half_weights || has_half_weights(*entry.graph);
  freeze_state(*entry.graph, state);
  rewrite(*entry.graph, joined({effect_rules(), portable_rules()}));
  entry.graph = without_lists(*entry.graph);
  Graph& graph = *entry.graph;
  if (options.has_channels_first_inputs) take_planar_inputs(entry, obstacles);
  if (options.has_channels_first_outputs) give_planar_outputs(graph);

  const Rules expanding = expanding_rules();
  rewrite_fully(graph, joined({simplifying_rules(), expanding, channels_first_rules()}));
  // Transposes that cancel must meet before any becomes a view.
  rewrite(graph, joined({simplifying_rules(), {transpose_rules().front()}}));
  rewrite(graph, joined({simplifying_rules(), transpose_rules()}));
  if (halves) halve_weights(graph);
  remove_dead_nodes(graph);
  find_obstacles(graph, expanding, obstacles);
  remove_dead_nodes(graph);
  return obstacles;
}

}  // namespace thaw::core::exporting
