#include "formats/tensorflow/found.h"

#include "formats/tensorflow/op_kinds.h"
#include "formats/tensorflow/subgraph.h"
#include "formats/tensorflow/walk.h"
#include "graph.pb.h"

namespace thaw::core {
namespace {

using NodeSet = std::vector<bool>;
using Predicate = FunctionRef<bool(int node)>;

constexpr std::string_view kShapeOps = "Shape ShapeN Size Rank ZerosLike OnesLike";
constexpr std::string_view kVariableOps = "Variable VariableV2 VarHandleOp";
constexpr std::string_view kSaverOps = "Save SaveSlices SaveV2 Restore RestoreSlice RestoreV2";
constexpr std::string_view kLossOps =
    "SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits CTCLoss CTCLossV2 L2Loss";
// What losses and assertions do to a prediction before they use it.
constexpr std::string_view kScoringOps =
    "StopGradient Reshape ExpandDims Log Log1p Exp Neg Abs Square SquaredDifference Pow Sub Minimum Maximum "
    "ClipByValue Select SelectV2 Mean Sum Switch All Any IsFinite IsNan Less LessEqual Greater GreaterEqual "
    "Equal NotEqual";

// The edges of a graph in both directions.
class Edges {
 public:
  explicit Edges(const SourceGraph& graph) : graph(graph), readers(graph.size()), waiters(graph.size()) {
    for (int node = 0; node < graph.size(); ++node) {
      for (const Port input : graph[node].inputs) readers[input.node].push_back(node);
      for (const int control : graph[node].controls) waiters[control].push_back(node);
    }
  }

  std::vector<int> select(Predicate wanted) const {
    std::vector<int> nodes;
    for (int node = 0; node < graph.size(); ++node) {
      if (wanted(node)) nodes.push_back(node);
    }
    return nodes;
  }

  std::vector<int> readers_of(std::span<const Port> ports) const {
    std::vector<int> nodes;
    for (const Port port : ports) {
      std::ranges::copy_if(readers[port.node], std::back_inserter(nodes),
                           [&](int node) { return std::ranges::count(graph[node].inputs, port) > 0; });
    }
    return nodes;
  }

  // The seeds and all that their data flows to, but not past a node that `stops` it.
  NodeSet downstream(const std::vector<int>& seeds, Predicate stops = kNever) const {
    return as_set(
        walk(seeds, [&](int node) { return stops(node) ? std::vector<int>{} : readers[node]; }).order);
  }

  // All that depends on the tensors, but not by way of `ignored_ops`. A constant in a branch depends on the
  // predicate, through the Identity of a Switch that it waits for.
  NodeSet dependents(std::span<const Port> ports, std::string_view ignored_ops) const {
    const auto followers = [&](int node) {
      if (is_one_of(op(node), ignored_ops)) return std::vector<int>{};
      std::vector<int> nodes = readers[node];
      if (op(node) == "Identity" && !graph[node].inputs.empty() && op(graph[node].inputs[0].node) == "Switch")
        nodes.insert(nodes.end(), waiters[node].begin(), waiters[node].end());
      return nodes;
    };
    return as_set(walk(readers_of(ports), followers).order);
  }

  NodeSet upstream(const std::vector<int>& seeds) const {
    return as_set(walk(seeds, [&](int node) { return sources(node); }).order);
  }

  NodeSet as_set(const std::vector<int>& nodes) const {
    NodeSet set(graph.size());
    for (const int node : nodes) set[node] = true;
    return set;
  }

  std::vector<int> sources(int node) const {
    std::vector<int> nodes;
    for (const Port input : graph[node].inputs) nodes.push_back(input.node);
    return nodes;
  }

  std::string_view op(int node) const { return plain_twin(graph[node].op); }

  const SourceGraph& graph;
  std::vector<std::vector<int>> readers;
  std::vector<std::vector<int>> waiters;

 private:
  static constexpr auto kNever = [](int) { return false; };
};

class OutputFinder : Edges {
 public:
  OutputFinder(const SourceGraph& graph, std::span<const Port> inputs)
      : Edges(graph),
        is_fed_(dependents(inputs, "")),
        is_inner_(find_inner_nodes()),
        is_saver_(find_savers()),
        is_awaited_(find_awaited()) {
    is_training_ = !select([&](int node) { return is_optimizer(op(node)) || is_gradient_op(node); }).empty();
    is_gradient_ =
        downstream(select([&](int node) { return is_gradient_op(node) || is_gradient_seed(node); }));
    is_weighted_ = downstream(select([&](int node) { return has_weights(node); }));
    is_loss_ = downstream(loss_roots());
    if (is_training_) {
      // Gradients leave much that depends only on the shapes of the inputs.
      is_fed_ = dependents(inputs, kShapeOps);
    } else {
      drop_size_arithmetic(inputs);
    }
  }

  std::vector<Port> find() const {
    std::vector<int> nodes =
        select([&](int node) { return is_fed_[node] && is_eligible(node) && is_unused(node); });
    add_predictions(nodes);
    // A graph without inputs, or one that exists to compute a loss or a gradient.
    for (const bool must_be_fed : {true, false}) {
      if (!nodes.empty()) break;
      nodes = select([&](int node) {
        return (is_fed_[node] || !must_be_fed) && !is_one_of(op(node), kPlaceholderOps) && !is_chore(node) &&
               !is_inner_[node] && is_unused(node);
      });
    }
    std::ranges::sort(nodes);
    std::vector<Port> outputs;
    for (const int node : nodes) outputs.push_back({node, kMainOutputs});
    return outputs;
  }

 private:
  // A graph that was never frozen still has the sizes that its layers worked out and did not use, such as an
  // RNN's least sequence length. A size that the author wants ends in an Identity.
  void drop_size_arithmetic(std::span<const Port> inputs) {
    std::vector<Port> origins;
    for (const int node : select([&](int other) { return is_one_of(op(other), kVariableOps); }))
      origins.push_back({node, 0});
    if (origins.empty()) return;
    origins.insert(origins.end(), inputs.begin(), inputs.end());
    const NodeSet depends_on_values = dependents(origins, kShapeOps);
    for (int node = 0; node < graph.size(); ++node) {
      const bool is_length_bound =
          is_one_of(op(node), "Min Max") && has_type(node, "T", proto::DT_INT32) && !is_weighted_[node];
      const bool is_size = is_one_of(op(node), kShapeOps) || !depends_on_values[node];
      if ((is_size || is_length_bound) && op(node) != "Identity") is_fed_[node] = false;
    }
  }

  bool is_chore(int node) const {
    const std::string_view name = op(node);
    return is_saver_[node] || is_update(name) || is_summary(name) || name.starts_with("QueueEnqueue") ||
           name.starts_with("StackPush") || name.starts_with("InitializeTable") ||
           name.starts_with("LookupTableI") || is_assertion(node) || is_conditional_update(node) ||
           is_spare_predicate(node) ||
           is_one_of(name, "NoOp PrintV2 MakeIterator IteratorToStringHandle ControlTrigger");
  }

  // An Assert, or the condition that tf.Assert wraps it in.
  bool is_assertion(int node) const {
    const auto guards_assert = [&](Port branch) {
      return std::ranges::any_of(graph[branch.node].controls,
                                 [&](int other) { return op(other) == "Assert"; }) &&
             has_type(node, "T", proto::DT_BOOL);
    };
    return op(node) == "Assert" ||
           (op(node) == "Merge" && std::ranges::any_of(graph[node].inputs, guards_assert));
  }

  // Keras updates a batch norm's statistics in a condition that gives the variable's new value.
  bool is_conditional_update(int node) const {
    const auto updates = [&](int other) { return is_update(op(other)); };
    return op(node) == "Merge" && std::ranges::any_of(sources(node), [&](int branch) {
             return updates(branch) ||
                    (op(branch) == "ReadVariableOp" && std::ranges::any_of(graph[branch].controls, updates));
           });
  }

  // tf.cond switches its predicate on itself and copies it, and nothing reads the copy if both branches are
  // constant.
  bool is_spare_predicate(int node) const {
    if (op(node) != "Identity" || graph[node].inputs.size() != 1) return false;
    const std::vector<Port> on_itself(2, graph[node].inputs[0]);
    return has_type(node, "T", proto::DT_BOOL) &&
           std::ranges::any_of(readers[on_itself[0].node], [&](int reader) {
             return op(reader) == "Switch" && graph[reader].inputs == on_itself;
           });
  }

  bool is_gradient_op(int node) const {
    const std::string_view name = op(node);
    return graph[node].def && !graph.model().find_function(name) &&
           !is_one_of(name, "StopGradient PreventGradient") &&
           (contains(name, "Grad") || contains(name, "BackpropFilter")) && !is_optimizer(name);
  }

  // The ones from which tf.gradients starts: of the shape of a scalar, or of a tensor that nothing else
  // reads.
  bool is_gradient_seed(int node) const {
    if (!is_training_ || op(node) != "Fill" || graph[node].inputs.empty()) return false;
    const int shape = graph[node].inputs[0].node;
    if (op(shape) == "Const") return graph.attrs(shape).get<Tensor>("value").size() == 0;
    return op(shape) == "Shape" && !graph[shape].inputs.empty() &&
           std::ranges::all_of(readers[graph[shape].inputs[0].node],
                               [&](int reader) { return op(reader) == "Shape"; });
  }

  // Whether the node reads a variable that an optimiser writes.
  bool is_trained(int node) const {
    return is_one_of(op(node), "Identity ReadVariableOp") && !graph[node].inputs.empty() &&
           std::ranges::any_of(readers[graph[node].inputs[0].node], [&](int reader) {
             return is_optimizer(op(reader)) && graph[reader].inputs[0] == graph[node].inputs[0];
           });
  }

  bool has_weights(int node) const {
    const auto is_in_op = [&](std::string_view part) { return contains(op(node), part); };
    if (!is_fed_[node] || is_gradient_[node]) return false;
    if (op(node) == "Mul")
      return std::ranges::any_of(sources(node), [&](int source) { return is_trained(source); });
    return std::ranges::any_of(words("MatMul Conv Gather Einsum LSTM GRU RNN"), is_in_op) &&
           std::ranges::any_of(graph[node].inputs, [&](Port input) { return !is_fed_[input.node]; });
  }

  // A reduction that is at most scaled, and then read by summaries alone.
  bool is_unread_total(int node) const {
    if (!is_one_of(op(node), "Mean Sum Min Max")) return false;
    const auto is_spectator = [&](int reader) { return is_summary(op(reader)) || op(reader) == "Shape"; };
    const auto scales = [&](int other) {
      return is_one_of(op(other), "Neg Sqrt Mul Div RealDiv") &&
             std::ranges::count_if(sources(other), [&](int source) -> bool { return is_fed_[source]; }) == 1;
    };
    return std::ranges::all_of(readers[node], [&](int reader) {
      return is_spectator(reader) || (scales(reader) && std::ranges::all_of(readers[reader], is_spectator));
    });
  }

  // Loss ops, what reads the labels (inputs that reach the gradients past all the weights), and unread
  // totals.
  std::vector<int> loss_roots() const {
    std::vector<int> roots = select([&](int node) { return is_one_of(op(node), kLossOps); });
    if (!is_training_) return roots;
    std::ranges::copy(
        select([&](int node) { return is_unread_total(node) || op(node).ends_with("CandidateSampler"); }),
        std::back_inserter(roots));
    const NodeSet before_weights = upstream(select([&](int node) { return has_weights(node); }));
    const NodeSet before_gradients = upstream(select([&](int node) -> bool { return is_gradient_[node]; }));
    if (std::ranges::count(before_weights, true) == 0) return roots;
    for (const Port& input : possible_inputs(graph)) {
      const std::vector<int> users = readers_of({&input, 1});
      if (std::ranges::none_of(users, [&](int node) { return before_weights[node]; }) &&
          std::ranges::any_of(users, [&](int node) { return before_gradients[node]; }))
        roots.insert(roots.end(), users.begin(), users.end());
    }
    return roots;
  }

  // All that follows from the name of a checkpoint, which is often a placeholder.
  NodeSet find_savers() const {
    std::vector<int> paths;
    for (const int node : select([&](int other) { return is_one_of(op(other), kSaverOps); })) {
      if (!graph[node].inputs.empty()) paths.push_back(graph[node].inputs[0].node);
    }
    const NodeSet is_in_path = upstream(paths);
    return downstream(
        select([&](int node) { return is_in_path[node] && has_type(node, "dtype", proto::DT_STRING); }));
  }

  bool has_type(int node, std::string_view attribute, proto::DataType type) const {
    const proto::AttrValue* value = graph.attr(node, attribute);
    return value && value->type() == type;
  }

  // Those in a TensorFlow 1 branch or loop, which count how many Switches and Enters they are behind.
  NodeSet find_inner_nodes() const {
    const auto earlier = [&](int node) {
      std::vector<int> nodes = sources(node);
      nodes.insert(nodes.end(), graph[node].controls.begin(), graph[node].controls.end());
      std::erase_if(nodes, [&](int other) { return op(other) == "NextIteration"; });
      return nodes;
    };
    std::vector<int> depth(graph.size());
    NodeSet is_inner(graph.size());
    for (const int node : walk(select([](int) { return true; }), earlier).order) {
      const std::vector<int> before = earlier(node);
      for (const int other : before) depth[node] = std::max(depth[node], depth[other]);
      if (op(node) == "Switch" || op(node) == "Enter") ++depth[node];
      if (op(node) == "Merge" && before.size() >= graph[node].inputs.size()) {
        // The branches of a Case are behind different numbers of Switches.
        for (const int branch : sources(node)) depth[node] = std::min(depth[node], depth[branch]);
        depth[node] = std::max(depth[node] - 1, 0);
      }
      if (op(node) == "Exit") depth[node] -= 2;
      is_inner[node] = depth[node] > 0;
    }
    return is_inner;
  }

  // What any node but a chore waits for, also through the NoOps that gather an inlined function's effects.
  NodeSet find_awaited() const {
    std::vector<int> seeds;
    for (const int node :
         select([&](int other) { return !graph[other].controls.empty() && !is_chore(other); }))
      seeds.insert(seeds.end(), graph[node].controls.begin(), graph[node].controls.end());
    return as_set(walk(seeds, [&](int node) {
                    return op(node) == "NoOp" ? graph[node].controls : std::vector<int>{};
                  }).order);
  }

  bool is_eligible(int node) const {
    return !is_chore(node) && !is_inner_[node] && !is_gradient_[node] && !is_loss_[node] &&
           !(is_training_ && is_one_of(op(node), kShapeOps));
  }

  // A loop's counter and other spare results do not count when the graph goes on from the loop.
  bool is_unused(int node) const {
    const auto is_read = [&](int other) { return !readers[other].empty() || is_awaited_[other]; };
    if (is_read(node)) return false;
    if (!is_one_of(op(node), "Exit") || graph[node].inputs.empty()) return true;
    const std::vector<Port>& switched = graph[graph[node].inputs[0].node].inputs;
    return switched.size() != 2 || std::ranges::none_of(readers[switched[1].node], [&](int sibling) {
             return std::ranges::any_of(readers[sibling],
                                        [&](int exit) { return op(exit) == "Exit" && is_read(exit); });
           });
  }

  // Adds what only losses, summaries, updates and assertions read, if no output covers its weights yet.
  void add_predictions(std::vector<int>& outputs) const {
    const NodeSet is_covered = upstream(outputs);
    const NodeSet is_new =
        downstream(select([&](int node) { return has_weights(node) && !is_covered[node]; }));
    const auto is_set_aside = [&](int node) {
      return !is_gradient_[node] && (is_loss_[node] || is_summary(op(node)) || op(node) == "Assert" ||
                                     (!is_training_ && is_update(op(node))));
    };
    std::set<int> candidates;
    for (const int reader : select(is_set_aside)) {
      for (const int source : sources(reader)) {
        const bool is_scored = !is_loss_[source] && (is_loss_[reader] || op(reader) == "Assert");
        const int node = is_scored ? before_scoring(source) : source;
        if (is_fed_[node] && is_eligible(node) && !is_covered[node] && (is_new[node] || outputs.empty()))
          candidates.insert(node);
      }
    }
    std::vector<int> feeders;
    for (const int node : candidates) std::ranges::copy(sources(node), std::back_inserter(feeders));
    const NodeSet is_consumed = upstream(feeders);
    const bool has_layers =
        std::ranges::any_of(candidates, [&](int node) -> bool { return is_weighted_[node]; });
    std::ranges::copy_if(candidates, std::back_inserter(outputs),
                         [&](int node) { return !is_consumed[node] && (is_weighted_[node] || !has_layers); });
  }

  // A product is part of the scoring only if it comes after some other part.
  int before_scoring(int node) const {
    int found = node;
    for (int steps = 0; steps < graph.size() && (op(node) == "Mul" || is_one_of(op(node), kScoringOps));
         ++steps) {
      const std::vector<int> inputs = sources(node);
      auto next = std::ranges::find_if(inputs, [&](int input) -> bool { return is_weighted_[input]; });
      if (next == inputs.end())
        next = std::ranges::find_if(inputs, [&](int input) -> bool { return is_fed_[input]; });
      if (next == inputs.end()) break;
      if (op(node) != "Mul") found = *next;
      node = *next;
    }
    return found;
  }

  NodeSet is_fed_;
  NodeSet is_inner_;
  NodeSet is_saver_;
  NodeSet is_awaited_;
  bool is_training_ = false;
  NodeSet is_gradient_;
  NodeSet is_weighted_;  // at or after a layer with weights
  NodeSet is_loss_;
};

}  // namespace

std::vector<Port> possible_inputs(const SourceGraph& graph) {
  std::set<Port> inputs;
  for (int node = 0; node < graph.size(); ++node) {
    if (graph[node].op.starts_with("Placeholder")) inputs.insert({node, 0});
    for (const Port input : graph[node].inputs) {
      if (is_one_of(graph[input.node].op, kPipelineOps)) inputs.insert(input);
    }
  }
  return {inputs.begin(), inputs.end()};
}

std::vector<Port> find_outputs(const SourceGraph& graph, std::span<const Port> inputs) {
  return OutputFinder(graph, inputs).find();
}

bool is_training_switch(const SourceGraph& graph, Port port) {
  const Edges edges(graph);
  const auto hands_on = [&](int node) {
    return is_one_of(edges.op(node), "Identity Enter Squeeze Cast Reshape") ||
           (edges.op(node) == "Switch" && graph[node].inputs.size() == 2 &&
            graph[node].inputs[0].node == graph[node].inputs[1].node);
  };
  const NodeSet is_near =
      edges.downstream({port.node}, [&](int node) { return node != port.node && !hands_on(node); });
  std::vector<Port> true_sides;
  for (const int node : edges.select([&](int node) { return is_near[node] && node != port.node; })) {
    if (edges.op(node) == "Switch") {
      true_sides.push_back({node, 1});
    } else if (!hands_on(node)) {
      return false;
    }
  }
  const NodeSet in_branch =
      edges.downstream(edges.readers_of(true_sides), [&](int node) { return edges.op(node) == "Merge"; });
  return !edges
              .select([&](int node) {
                const proto::AttrValue* is_training =
                    in_branch[node] ? graph.attr(node, "is_training") : nullptr;
                return in_branch[node] && (is_random(edges.op(node)) || is_update(edges.op(node)) ||
                                           (is_training && is_training->b()));
              })
              .empty();
}

}  // namespace thaw::core
