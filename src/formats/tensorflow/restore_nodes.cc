#include "formats/tensorflow/restore_nodes.h"

#include <set>

#include "formats/tensorflow/library.h"
#include "formats/tensorflow/walk.h"
#include "lower/variable.h"

namespace thaw::core {
namespace {

constexpr std::string_view kVariables = "Variable VariableV2 VarHandleOp";
constexpr std::string_view kAssigns = "Assign AssignVariableOp";

// An element of a constant string input; nothing if it is not one.
std::optional<std::string> string_input(const SourceGraph& graph, int node, size_t input, int element) {
  if (input >= graph[node].inputs.size()) return std::nullopt;
  const int source = behind_identities(graph, graph[node].inputs[input]).node;
  if (graph[source].op != "Const") return std::nullopt;
  const auto strings = graph.attrs(source).get<Tensor>("value");
  if (strings.dtype() != DType::string || element < 0 || element >= strings.size()) return std::nullopt;
  return strings.data<std::string>()[element];
}

std::optional<SavedTensor> saved_tensor_at(const SourceGraph& graph, Port port) {
  port = behind_identities(graph, port);
  const std::string_view op = graph[port.node].op;
  if (!is_one_of(op, "Restore RestoreSlice RestoreV2")) return std::nullopt;
  const auto key = string_input(graph, port.node, 1, port.index);
  const auto slice = op == "Restore" ? "" : string_input(graph, port.node, 2, port.index);
  if (!key || !slice) return std::nullopt;
  return SavedTensor{*key, parse_box(*slice)};
}

// The nodes that `root` needs, and itself.
std::vector<bool> ancestors_of(const SourceGraph& graph, int root) {
  std::vector<bool> is_needed(graph.size());
  if (root < 0) return is_needed;
  walk({&root, 1}, [&](int node) {
    is_needed[node] = true;
    std::vector<int> earlier = graph[node].controls;
    for (const Port input : graph[node].inputs) earlier.push_back(input.node);
    return earlier;
  });
  return is_needed;
}

// The main graph, or a function with the main graph's node behind each argument (-1 for none).
struct Scope {
  const SourceGraph* graph;
  std::map<int, int> outer_nodes;
};

class Finder {
 public:
  explicit Finder(const SourceModel& model) : model_(model), main_(model.graph()) {}

  Restores find(std::string_view restore_op) {
    const std::vector<bool> is_savers =
        ancestors_of(main_, main_.find(restore_op.substr(0, restore_op.find(':'))));
    const Scope top{&main_, {}};
    for (int node = 0; node < main_.size(); ++node) {
      if (is_one_of(main_[node].op, kVariables)) variable_at(node).node = node;
      if (is_savers[node]) note_savers_node(top, node);
      for (const Port input : main_[node].inputs) {
        if (!main_[input.node].op.starts_with("Restore")) continue;
        if (const auto saved = saved_tensor_at(main_, input)) found_.outputs.emplace(input, *saved);
      }
    }
    while (!calls_.empty()) {
      const Scope body = std::move(calls_.back());
      calls_.pop_back();
      for (int node = 0; node < body.graph->size(); ++node) note_savers_node(body, node);
    }
    for (int node = 0; node < main_.size(); ++node) {
      if (!is_savers[node] && !note_restore(top, node)) note_initialiser(node);
    }
    return std::move(found_);
  }

 private:
  Restores::Variable& variable_at(int node) {
    return found_.variables[variable_name(main_.attrs(node), main_[node].name)];
  }

  // The main graph's node that makes this input; -1 if none does.
  int resource_of(const Scope& scope, int node, size_t input) const {
    const int source = behind_identities(*scope.graph, (*scope.graph)[node].inputs.at(input)).node;
    if (scope.graph == &main_) return source;
    const auto outer = scope.outer_nodes.find(source);
    return outer == scope.outer_nodes.end() ? -1 : outer->second;
  }

  Restores::Variable* assigned_by(const Scope& scope, int node) {
    const SourceNode& assign = (*scope.graph)[node];
    if (!is_one_of(assign.op, kAssigns) || assign.inputs.size() != 2) return nullptr;
    const int target = resource_of(scope, node, 0);
    return target >= 0 && is_one_of(main_[target].op, kVariables) ? &variable_at(target) : nullptr;
  }

  // Whether the node hands saved tensors to a variable or a table.
  bool note_restore(const Scope& scope, int node) {
    const SourceGraph& graph = *scope.graph;
    const std::vector<Port>& inputs = graph[node].inputs;
    if (Restores::Variable* variable = assigned_by(scope, node)) {
      const auto saved = saved_tensor_at(graph, inputs[1]);
      if (saved) variable->saved.push_back(*saved);
      return saved.has_value();
    }
    if (!graph[node].op.starts_with("LookupTableImport") || inputs.size() != 3) return false;
    const auto keys = saved_tensor_at(graph, inputs[1]);
    const auto values = saved_tensor_at(graph, inputs[2]);
    const int table = resource_of(scope, node, 0);
    if (keys && values && table >= 0) found_.tables.emplace(table, Restores::Table{*keys, *values});
    return keys && values;
  }

  void note_savers_node(const Scope& scope, int node) {
    const SourceGraph& graph = *scope.graph;
    if (note_restore(scope, node)) return;
    if (Restores::Variable* variable = assigned_by(scope, node); variable && &graph == &main_) {
      variable->computed = graph[node].inputs[1];
    } else if (is_one_of(graph[node].op, kCallOps) || model_.find_function(graph[node].op)) {
      note_call(scope, node, functions_run_by(graph, node).at(0));
    }
  }

  void note_call(const Scope& caller, int node, const FunctionName& name) {
    Scope body{&model_.function(name), {}};
    if (!called_.insert(body.graph).second) return;
    const std::vector<Port>& arguments = body.graph->arguments;
    for (size_t i = 0; i < std::min(arguments.size(), (*caller.graph)[node].inputs.size()); ++i) {
      body.outer_nodes[arguments[i].node] = resource_of(caller, node, i);
    }
    calls_.push_back(std::move(body));
  }

  // Only its name tells an initialiser from any other assignment; TensorFlow has always named it so.
  void note_initialiser(int node) {
    const Scope top{&main_, {}};
    Restores::Variable* variable = assigned_by(top, node);
    if (!variable) return;
    if (main_[node].name == fmt::format("{}/Assign", main_[variable->node].name)) {
      variable->initial = main_[node].inputs[1];
    } else {
      variable->assigned.push_back(main_[node].inputs[1]);
    }
  }

  const SourceModel& model_;
  const SourceGraph& main_;
  std::vector<Scope> calls_;
  std::set<const SourceGraph*> called_;
  Restores found_;
};

}  // namespace

Restores find_restores(const SourceModel& model, std::string_view restore_op) {
  return Finder(model).find(restore_op);
}

Port behind_identities(const SourceGraph& graph, Port port) {
  // The count ends a cycle.
  for (int steps = 0; steps < graph.size(); ++steps) {
    const SourceNode& node = graph[port.node];
    if (!is_one_of(node.op, "Identity RefIdentity Enter RefEnter Switch RefSwitch") || node.inputs.empty())
      break;
    port = node.inputs[0];
  }
  return port;
}

}  // namespace thaw::core
