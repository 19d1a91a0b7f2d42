#include "formats/tensorflow/subgraph.h"

#include "base/text.h"
#include "formats/tensorflow/op_kinds.h"
#include "formats/tensorflow/walk.h"

namespace thaw::core {
namespace {

constexpr int kLongestForwarding = 256;

constexpr std::string_view kRefOnConstant = "Ref ops that freezing left on constants are read as plain ops";
constexpr std::string_view kResourceOnConstant =
    "Reads of resource variables that freezing replaced by constants give those constants";
constexpr std::string_view kDanglingUpdate =
    "Updates of variables that freezing replaced by constants store nothing";
constexpr std::string_view kSummary = "Summaries that the outputs wait for are left out";

Role role_of(std::string_view op) {
  if (op == "Switch") return Role::switch_;
  if (op == "Merge") return Role::merge;
  if (op == "Enter") return Role::enter;
  if (op == "Exit") return Role::exit;
  if (op == "NextIteration") return Role::next_iteration;
  return op == "LoopCond" ? Role::loop_cond : Role::plain;
}

class Pruner {
 public:
  Pruner(const SourceGraph& graph, std::span<const Port> cuts, Repairs& repairs)
      : graph_(graph), repairs_(repairs), tasks_(graph.size()) {
    for (size_t i = 0; i < cuts.size(); ++i) {
      cuts_.emplace(cuts[i], static_cast<int>(i));
      // Whatever waits for a node that is fed need not wait.
      cuts_.emplace(Port{cuts[i].node, Port::kControl}, static_cast<int>(i));
    }
  }

  std::vector<int> needed(std::span<const Port> results) {
    std::vector<int> nodes = walk(uncut_nodes(results), [&](int node) {
                               tasks_[node] = repaired(node);
                               return uncut_nodes(tasks_[node].inputs);
                             }).order;
    std::ranges::sort(nodes);
    return nodes;
  }

  Subgraph prune(std::span<const Port> results) {
    Subgraph subgraph{&graph_};
    std::vector<Task>& tasks = subgraph.tasks;
    std::vector<int> task_of(graph_.size());
    for (const int node : needed(results)) {
      task_of[node] = static_cast<int>(tasks.size());
      tasks.push_back(std::move(tasks_[node]));
    }
    for (const Port result : results) {
      subgraph.results.push_back(static_cast<int>(tasks.size()));
      tasks.push_back({.role = Role::result, .source = result.node, .inputs = {result}});
    }
    connect(tasks, task_of);
    return subgraph;
  }

 private:
  // Turns the ports of the source graph into those of tasks, with a new task for each cut that is used.
  void connect(std::vector<Task>& tasks, const std::vector<int>& task_of) const {
    std::map<int, int> arguments;
    for (size_t consumer = 0, count = tasks.size(); consumer < count; ++consumer) {
      std::vector<Port> inputs = std::move(tasks[consumer].inputs);
      std::erase_if(inputs, [&](Port input) { return input.is_control() && cuts_.contains(input); });
      for (Port& input : inputs) {
        if (const auto cut = cuts_.find(input); cut != cuts_.end()) {
          const auto [argument, is_new] = arguments.emplace(cut->second, tasks.size());
          if (is_new)
            tasks.push_back({.role = Role::argument,
                             .source = input.node,
                             .index = cut->second,
                             .cut_output = input.index});
          input = {argument->second, 0};
        } else {
          input.node = task_of[input.node];
        }
        Task& producer = tasks[input.node];
        producer.is_awaited |= input.is_control();
        producer.outputs_used = std::max(producer.outputs_used, input.index + 1);
      }
      tasks[consumer].inputs = std::move(inputs);
    }
  }

  std::vector<int> uncut_nodes(std::span<const Port> ports) const {
    std::vector<int> nodes;
    for (const Port port : ports) {
      if (!cuts_.contains(port)) nodes.push_back(port.node);
    }
    return nodes;
  }

  Task repaired(int index) {
    const SourceNode& node = graph_[index];
    if (!node.defect.empty())
      fail("node {} ({}): {}; export the model again, or cut the graph after it with --inputs",
           quote(node.name), printable(node.op), node.defect);
    Task task{.source = index, .op = plain_twin(node.op), .inputs = node.inputs};
    task.role = role_of(task.op);
    if (const std::string_view repair = repair_frozen(task); !repair.empty())
      repairs_[repair].insert(node.name);
    for (const int control : node.controls) {
      if (is_summary(graph_[control].op)) {
        repairs_[kSummary].insert(graph_[control].name);
      } else {
        task.inputs.push_back({control, Port::kControl});
      }
    }
    // A function may list a summary among its effects.
    if (is_summary(task.op) && task.op.starts_with("Write")) {
      repairs_[kSummary].insert(node.name);
      return {.source = index, .op = "NoOp"};
    }
    return task;
  }

  // Freezing replaces a variable by a constant, and leaves the nodes that need a variable in place.
  std::string_view repair_frozen(Task& task) const {
    if (task.inputs.empty()) return "";
    if (task.op != graph_[task.source].op) return holds_constant(task.inputs[0]) ? kRefOnConstant : "";
    const bool is_read = is_one_of(task.op, "ReadVariableOp ResourceGather ResourceGatherNd");
    if ((!is_read && !is_update(task.op)) || !holds_constant(task.inputs[0])) return "";
    task.updates_constant = !is_read;
    return is_read ? kResourceOnConstant : kDanglingUpdate;
  }

  bool holds_constant(Port port) const {
    for (int i = 0; i < kLongestForwarding && !cuts_.contains(port); ++i) {
      const SourceNode& node = graph_[port.node];
      if (node.op == "Const") return true;
      const bool hands_on = is_one_of(plain_twin(node.op), "Identity Enter Switch") || is_update(node.op);
      if (node.inputs.empty() || !hands_on) break;
      port = node.inputs[0];
    }
    return false;
  }

  const SourceGraph& graph_;
  Repairs& repairs_;
  std::map<Port, int> cuts_;
  std::vector<Task> tasks_;  // by source node
};

}  // namespace

size_t Task::data_count() const { return std::ranges::find_if(inputs, &Port::is_control) - inputs.begin(); }

std::string Subgraph::describe(int task) const {
  const SourceNode& node = (*source)[tasks[task].source];
  return fmt::format("node {} ({})", quote(node.name), printable(node.op));
}

Strings to_sentences(const Repairs& repairs) {
  Strings sentences;
  for (const auto& [repair, nodes] : repairs) {
    const std::string others = nodes.size() > 1 ? fmt::format(" and {} more", nodes.size() - 1) : "";
    sentences.push_back(fmt::format("{}: {}{}.", repair, quote(*nodes.begin()), others));
  }
  return sentences;
}

std::vector<int> needed_nodes(const SourceGraph& graph, std::span<const Port> cuts,
                              std::span<const Port> results) {
  Repairs unreported;
  return Pruner(graph, cuts, unreported).needed(results);
}

Subgraph prune(const SourceGraph& graph, std::span<const Port> cuts, std::span<const Port> results,
               Repairs& repairs) {
  return Pruner(graph, cuts, repairs).prune(results);
}

}  // namespace thaw::core
