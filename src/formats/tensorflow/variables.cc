#include "formats/tensorflow/variables.h"

#include <map>
#include <set>

#include "base/text.h"
#include "ir/infer.h"
#include "ops/variable.h"
#include "rewrite/cleanup.h"
#include "rewrite/rules.h"

namespace thaw::core {
namespace {

std::vector<Node*> nodes_of(Graph& graph, const OpDef& op) {
  std::vector<Node*> found;
  for (Node* node = graph.first(); node; node = graph.after(*node)) {
    if (node->is(op)) found.push_back(node);
    for (const auto& region : node->regions())
      std::ranges::copy(nodes_of(*region, op), std::back_inserter(found));
  }
  return found;
}

// The Variable node that `node` reads, writes or asks about; null for any other node, and for a variable that
// is only known at run time.
const Node* variable_of(const Node& node) {
  const bool is_access =
      node.is(op::variable_read) || node.is(op::variable_write) || node.is(op::variable_is_set);
  return is_access ? node.input(0)->produced_by(op::variable) : nullptr;
}

const std::string& name_of(const Node& variable) { return variable.attrs().text("name"); }

// Whether the handle is passed on, so that not all accesses can be seen.
bool escapes(const Node& variable) {
  return std::ranges::any_of(variable.output()->users(),
                             [&](const Node* user) { return variable_of(*user) != &variable; });
}

// Leaves each access with its Variable node as its operand, wherever that is known before the run.
void expose_accesses(Graph& graph) {
  const auto is_passed_on = [](const Node* variable) { return escapes(*variable); };
  if (std::ranges::any_of(nodes_of(graph, op::variable), is_passed_on)) rewrite(graph, control_rules());
}

// How one graph treats one variable.
struct Use {
  Type type;
  bool may_write = false;
  bool is_hidden = false;    // some access is in a region, or through a handle that was passed on
  bool needs_value = false;  // it may be read before the graph has written it
  bool is_settled = false;   // the graph has written it for certain, or asked whether it is set
};
using Uses = std::map<std::string, Use>;

Uses uses_in(const Graph& graph) {
  Uses uses;
  graph.walk([&](const Node& node) {
    if (node.is(op::variable)) {
      Use& use = uses[name_of(node)];
      use.type = *node.output()->type.element;
      if (escapes(node)) use.may_write = use.is_hidden = use.needs_value = true;
    } else if (const Node* variable = variable_of(node)) {
      Use& use = uses[name_of(*variable)];
      const bool is_write = node.is(op::variable_write);
      use.may_write |= is_write;
      use.is_hidden |= &node.graph() != &graph;
      use.needs_value |= node.is(op::variable_read) && !use.is_settled;
      use.is_settled |= is_write || node.is(op::variable_is_set);
    }
  });
  return uses;
}

class Binder {
 public:
  explicit Binder(StartValue start_value) : start_value_(start_value) {}

  // Does now what the initializer would do to variables with values that are known now.
  void anticipate(Graph& initializer) {
    for (const auto& [name, use] : uses_in(initializer)) {
      if (use.is_hidden) live_.insert(name);
    }
    for (Node *node = initializer.first(), *next = nullptr; node; node = next) {
      next = initializer.after(*node);
      refresh_types(*node);
      const Node* variable = variable_of(*node);
      if (!variable || live_.contains(name_of(*variable))) continue;
      if (!node->is(op::variable_write)) {
        freeze(*node, *variable);
      } else if (const Tensor* written = node->input(1)->type.known_value()) {
        values_[name_of(*variable)] = *written;
        initializer.erase(*node);
      } else {
        live_.insert(name_of(*variable));
      }
    }
    remove_dead_nodes(initializer);
  }

  // The variables that the graph needs and that have no value. A graph with the `earlier` uses runs first.
  Strings missing_in(const Uses& uses, const Uses& earlier) {
    Strings missing;
    for (const auto& [name, use] : uses) {
      const auto before = earlier.find(name);
      if (before != earlier.end() && before->second.may_write) continue;
      if (use.needs_value && !value_of(name, use.type)) missing.push_back(name);
    }
    return missing;
  }

  void note_writes(const Uses& uses) {
    for (const auto& [name, use] : uses) {
      if (use.may_write) live_.insert(name);
    }
  }

  void freeze(Graph& graph) {
    const std::vector<Node*> variables = nodes_of(graph, op::variable);
    for (const Node* variable : variables) {
      if (live_.contains(name_of(*variable))) continue;
      for (Node* access : std::vector(variable->output()->users())) freeze(*access, *variable);
    }
    if (variables.empty()) return;
    remove_dead_nodes(graph);
    refresh_types(graph);
  }

  // Has the initializer start by setting the variables that stay in the session.
  void set_live(Graph& initializer, const Uses& uses) {
    Builder builder(initializer, initializer.first());
    for (const auto& [name, use] : uses) {
      if (!live_.contains(name) || !value_of(name, use.type) || !set_.insert(name).second) continue;
      builder.sources = {name};
      write_variable(variable(builder, name, use.type.dtype, use.type.shape),
                     builder.constant(value_of(name, use.type)));
    }
  }

 private:
  const Tensor& value_of(const std::string& name, const Type& type) {
    const auto found = values_.find(name);
    return found != values_.end() ? found->second : values_[name] = start_value_(name, type);
  }

  // A read of a variable without a value stays, and fails if it ever runs.
  void freeze(Node& access, const Node& variable) {
    const Type& type = *variable.output()->type.element;
    const Tensor& value = value_of(name_of(variable), type);
    const bool is_read = access.is(op::variable_read);
    if (is_read && !value) return;
    require(!value || (value.dtype() == type.dtype && compatible(value.shape(), type.shape)),
            "the variable {} is {}, and cannot hold {}", quote(name_of(variable)), type, value);
    Builder builder(access.graph(), &access);
    builder.sources = variable.sources;
    access.output()->replace_with(
        builder.constant(is_read ? value : Tensor::scalar(static_cast<bool>(value))).value());
    access.graph().erase(access);
  }

  StartValue start_value_;
  std::map<std::string, Tensor> values_;
  std::set<std::string> live_;  // those that stay in the session
  std::set<std::string> set_;
};

}  // namespace

void place_reads(Graph& graph) {
  for (Node* reference : nodes_of(graph, op::variable_reference)) {
    Value* alias = reference->output();
    while (!alias->users().empty()) {
      Node& user = *alias->users().back();
      Builder builder(user.graph(), user.is(op::yield) ? nullptr : &user);
      builder.sources = reference->sources;
      std::vector<Value*> inputs = user.inputs();
      std::ranges::replace(inputs, alias,
                           read_variable({builder, reference->input(0)}, alias->type.dtype).value());
      user.set_inputs(std::move(inputs));
    }
  }
}

std::map<std::string, bool> written_variables(Graph& graph) {
  expose_accesses(graph);
  std::map<std::string, bool> written;
  for (const auto& [name, use] : uses_in(graph)) {
    if (use.may_write) written[name] = use.needs_value || use.is_hidden;
  }
  return written;
}

Strings bind_variables(Module& module, StartValue start_value) {
  Binder binder(start_value);
  if (!module.initializer) module.initializer = std::make_unique<Graph>();
  Graph& initializer = *module.initializer;
  expose_accesses(initializer);
  binder.anticipate(initializer);
  const Uses initial_uses = uses_in(initializer);
  if (Strings missing = binder.missing_in(initial_uses, {}); !missing.empty()) return missing;

  std::vector<Entry> kept;
  std::vector<Uses> all_uses{initial_uses};
  for (Entry& entry : module.entries) {
    expose_accesses(*entry.graph);
    Uses uses = uses_in(*entry.graph);
    Strings missing = binder.missing_in(uses, initial_uses);
    if (!missing.empty() && kept.empty()) return missing;
    if (!missing.empty()) continue;
    binder.note_writes(uses);
    all_uses.push_back(std::move(uses));
    kept.push_back(std::move(entry));
  }
  module.entries = std::move(kept);

  for (const Entry& entry : module.entries) binder.freeze(*entry.graph);
  for (const Uses& uses : all_uses) binder.set_live(initializer, uses);
  if (initializer.nodes().empty()) module.initializer.reset();
  return {};
}

}  // namespace thaw::core
