#include "formats/tensorflow/outline.h"

namespace thaw::core {
namespace {

class Outliner {
 public:
  Outliner(Library& library, const Repairs& repairs) : library_(library), repairs_(repairs) {}

  // Gives the nodes that its results come from. The outermost graph has no `arguments`.
  Strings add(const Subgraph& graph, const std::string& scope, const Strings* arguments) {
    open_.push_back(&graph);
    const auto name_of = [&](int node) {
      const Task& task = graph.tasks[node];
      if (arguments && task.role == Role::argument && task.index < std::ssize(*arguments))
        return (*arguments)[task.index];
      return scope + std::string((*graph.source)[task.source].name);
    };
    // Finding loops has redirected the tasks' edges, so these are the file's own.
    std::map<int, int> task_of;
    for (int i = 0; i < std::ssize(graph.tasks); ++i) {
      if (graph.tasks[i].role != Role::result && graph.tasks[i].role != Role::loop)
        task_of.emplace(graph.tasks[i].source, i);
    }
    const auto add_name = [&](int source, Strings& names) {
      if (const auto found = task_of.find(source); found != task_of.end())
        names.push_back(name_of(found->second));
    };
    for (const auto& [source, index] : task_of) {
      const bool is_cut = graph.tasks[index].role == Role::argument;
      if (source < 0 || (is_cut && arguments)) continue;
      const SourceNode& from = (*graph.source)[source];
      SavedNode node{name_of(index), std::string(from.op), {}, repairs_of(from.name)};
      if (!is_cut) {
        for (const Port input : from.inputs) add_name(input.node, node.inputs);
        add_functions(*graph.source, source, node);
        for (const int control : from.controls) add_name(control, node.inputs);
      }
      nodes.push_back(std::move(node));
    }
    open_.pop_back();
    Strings results;
    for (const Port result : graph.source->results) add_name(result.node, results);
    return results;
  }

  std::vector<SavedNode> nodes;

 private:
  void add_functions(const SourceGraph& graph, int source, SavedNode& caller) {
    Strings arguments = caller.inputs;
    Strings results;
    if (!arguments.empty() && (is_one_of(caller.op, kIfOps) || is_one_of(caller.op, kCaseOps))) {
      results.push_back(arguments.front());
      arguments.erase(arguments.begin());
    }
    try {
      const std::vector<FunctionName> functions = functions_run_by(graph, source);
      for (const FunctionName& function : functions) {
        const Subgraph& body = library_.schedule(function).graph;
        if (std::ranges::count(open_, &body) > 0) return;
        std::ranges::move(add(body, caller.name + "/", &arguments), std::back_inserter(results));
      }
      if (!functions.empty()) caller.inputs = std::move(results);
    } catch (const Error&) {
      return;  // Lowering has reported it, if it matters.
    }
  }

  Strings repairs_of(std::string_view name) const {
    Strings found;
    for (const auto& [repair, names] : repairs_) {
      if (names.contains(name)) found.emplace_back(repair);
    }
    return found;
  }

  Library& library_;
  const Repairs& repairs_;
  std::vector<const Subgraph*> open_;
};

}  // namespace

std::vector<SavedNode> outline(const Subgraph& graph, Library& library, const Repairs& repairs) {
  Outliner outliner(library, repairs);
  outliner.add(graph, "", nullptr);
  return std::move(outliner.nodes);
}

}  // namespace thaw::core
