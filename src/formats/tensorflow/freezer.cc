// Copies nodes, and rewrites those that use a variable. Calls are in freezer_functions.cc.
#include "formats/tensorflow/freezer.h"

#include "base/text.h"
#include "formats/tensorflow/library.h"
#include "formats/tensorflow/op_kinds.h"
#include "lower/variable.h"

namespace thaw::core {
namespace {

// Other annotations speak of nodes, shapes, devices and resources that may be gone.
constexpr std::string_view kKeptAnnotations = "_XlaMustCompile _lower_using_switch_merge";

bool is_table(std::string_view op) {
  return is_one_of(op,
                   "HashTable HashTableV2 AnonymousHashTable MutableHashTable MutableHashTableV2 "
                   "MutableHashTableOfTensors MutableHashTableOfTensorsV2 MutableDenseHashTable "
                   "MutableDenseHashTableV2");
}

Strings data_inputs(const proto::NodeDef& node) {
  Strings inputs(node.input().begin(), node.input().end());
  std::erase_if(inputs, [](const std::string& input) { return input.starts_with('^'); });
  return inputs;
}

}  // namespace

FrozenBody::FrozenBody(Freezer& freezer, const SourceGraph& graph, NodeDefs& nodes)
    : freezer_(freezer),
      graph_(graph),
      nodes_(nodes),
      is_function_(&graph != &freezer.model.graph()),
      name_of_(graph.size()) {}

void FrozenBody::keep_name(int node) {
  if (!name_of_[node].empty()) return;
  const std::string taken = names_.take(graph_[node].name);
  name_of_[node] = is_function_ ? std::string(graph_[node].name) : taken;
}

void FrozenBody::supply(Port port, const std::string& name, const std::optional<Held>& held) {
  supplied_[port] = name;
  if (held) held_[port] = *held;
}

void FrozenBody::copy(const std::vector<LiveNode>& live) {
  check_limits(freezer_.depth, freezer_.node_count += std::ssize(live));
  for (const LiveNode& each : live) keep_name(each.node);
  for (const LiveNode& each : live) {
    if (graph_[each.node].def) copy_node(each);
  }
  for (const int origin : updated_) {
    if (origin >= 0 && is_one_of(graph_[origin].op, kVariableNodeOps))
      freezer_.updated.insert(variable_name(graph_.attrs(origin), graph_[origin].name));
  }
}

std::string FrozenBody::spell(const LiveNode::Edge& edge) const {
  if (const auto given = supplied_.find(edge.from); given != supplied_.end()) return given->second;
  const auto [node, index] = edge.from;
  const std::string& name = name_of_[node];
  if (edge.from.is_control()) return "^" + name;
  if (!is_function_) return index == 0 || settled_.contains(node) ? name : fmt::format("{}:{}", name, index);
  if (!replaced_.contains(node)) return std::string(edge.text);
  return fmt::format("{}:output:{}", name, index);
}

std::optional<Held> FrozenBody::held(Port port) const {
  const auto found = held_.find(port);
  return found == held_.end() ? std::nullopt : std::optional(found->second);
}

void FrozenBody::copy_node(const LiveNode& live) {
  const int index = live.node;
  const std::string_view op = graph_[index].op;
  proto::NodeDef& node = add_node_def(nodes_, name_of_[index], op);
  if (is_summary_writer(op)) return node.set_op("NoOp");
  for (const proto::AttrEntry& entry : graph_[index].def->attr()) {
    if (!entry.key().starts_with('_') || is_one_of(entry.key(), kKeptAnnotations)) *node.add_attr() = entry;
  }
  MaybeHeld inputs;
  for (const LiveNode::Edge& edge : live.edges) {
    node.add_input(spell(edge));
    if (!edge.from.is_control()) inputs.push_back(held(edge.from));
  }

  if (const proto::AttrValue* value = op == "Const" ? graph_.attr(index, "value") : nullptr) {
    held_[{index, 0}] = {value->tensor().dtype(), &value->tensor().tensor_shape(), false, index};
    return;
  }
  if (is_one_of(op, kVariableNodeOps) && is_frozen(index)) return freeze_variable(index, node);
  if (is_table(op) && is_frozen(index)) return fill_table(index, node);
  if (is_one_of(op, kVocabularyOps) && freezer_.freezes && !freezer_.is_trial)
    refuse("node {} reads a vocabulary on every run, and a frozen graph has no files", quote(node.name()));
  if (is_one_of(plain_twin(op), "Identity IdentityN Enter Exit Switch Merge NextIteration"))
    return hand_on(live, node, inputs);
  if (!inputs.empty() && inputs[0] && (read(index, node, *inputs[0]) || update(index, node, *inputs[0])))
    return;
  call(index, node, inputs);
  for (const std::optional<Held>& input : inputs) {
    if (!input || !input->was_handle) continue;
    updated_.insert(input->origin);
    if (!freezer_.is_trial)
      refuse("node {} ({}) needs a variable, and cannot be frozen", quote(node.name()), printable(op));
  }
}

// A function's own variable or table, which has no shared name, starts empty on every call.
bool FrozenBody::is_frozen(int index) const {
  if (!freezer_.freezes) return false;
  const std::string name = variable_name(graph_.attrs(index), is_function_ ? "" : graph_[index].name);
  return !name.empty() && !freezer_.kept.contains(name);
}

void FrozenBody::freeze_variable(int index, proto::NodeDef& node) {
  const proto::AttrValue* dtype = graph_.attr(index, "dtype");
  const proto::AttrValue* shape = graph_.attr(index, "shape");
  require(dtype != nullptr, "the variable {} has no type", quote(node.name()));
  held_[{index, 0}] = {dtype->type(), shape ? &shape->shape() : nullptr, node.op() == "VarHandleOp", index};
  replace(index, node, "Const", {});
  attr_of(node, "dtype") = *dtype;
  freezer_.vacancies.push_back({&graph_, index, {&node}});
}

// The table's readers wait for a node that fills it, which TensorFlow skips once it is full.
void FrozenBody::fill_table(int index, proto::NodeDef& node) {
  const bool is_reference = !node.op().ends_with("V2") && !node.op().starts_with("Anonymous");
  const bool is_mutable = node.op().starts_with("Mutable");
  proto::NodeDef& table = add_helper(node, "table", node.op(), {});
  *table.mutable_input() = node.input();
  *table.mutable_attr() = node.attr();
  const std::string handle = output_of(table, "table_handle");
  proto::NodeDef& keys = add_helper(node, "keys", "Const", {"^" + table.name()});
  proto::NodeDef& values = add_helper(node, "values", "Const", {"^" + table.name()});
  const std::string fill_op = is_mutable ? "LookupTableInsert" : "InitializeTable";
  proto::NodeDef& fill = add_helper(node, "fill", fill_op + (is_reference ? "" : "V2"),
                                    {handle, output_of(keys), output_of(values)});
  attr_of(fill, is_mutable ? "Tin" : "Tkey") = attr_of(table, "key_dtype");
  attr_of(fill, is_mutable ? "Tout" : "Tval") = attr_of(table, "value_dtype");
  replace(index, node, is_reference ? "RefIdentity" : "Identity", {handle, "^" + fill.name()});
  attr_of(node, "T").set_type(is_reference ? proto::DT_STRING : proto::DT_RESOURCE);
  freezer_.vacancies.push_back({&graph_, index, {&keys, &values}});
}

void FrozenBody::hand_on(const LiveNode& live, proto::NodeDef& node, const MaybeHeld& inputs) {
  const int index = live.node;
  const std::string op(plain_twin(node.op()));
  if (op == "IdentityN") {
    proto::AttrValue::ListValue& types = *attr_of(node, "T").mutable_list();
    for (int i = 0; i < std::min<int>(types.type_size(), std::ssize(inputs)); ++i) {
      if (!inputs[i] || types.type(i) != proto::DT_RESOURCE) continue;
      types.set_type(i, inputs[i]->dtype);
      held_[{index, i}] = *inputs[i];
    }
    return;
  }
  const auto first = std::ranges::find_if(inputs, [](const auto& input) { return input.has_value(); });
  const bool is_held = first != inputs.end() && (op == "Merge" || first == inputs.begin());
  const bool was_handle = attr_of(node, "T").type() == proto::DT_RESOURCE;
  if (is_held) {
    Held value = **first;
    value.was_handle = was_handle;
    held_[{index, 0}] = value;
    if (op == "Switch") held_[{index, 1}] = value;
    if (was_handle || op != node.op()) attr_of(node, "T").set_type(value.dtype);
    node.set_op(op);
  }
  if (op == "Merge") attr_of(node, "N").set_i(std::ssize(inputs));
  if (live.is_settled || (op == "Merge" && inputs.size() == 1 && graph_[index].inputs.size() > 1)) {
    const proto::AttrValue type = attr_of(node, "T");
    replace(index, node, op == node.op() ? "Identity" : "RefIdentity", data_inputs(node));
    attr_of(node, "T") = type;
    settled_.insert(index);
  }
}

bool FrozenBody::read(int index, proto::NodeDef& node, const Held& variable) {
  const std::string_view op = graph_[index].op;
  const auto keep_attr = [&](std::string_view name) {
    if (const proto::AttrValue* value = graph_.attr(index, name)) attr_of(node, name) = *value;
  };
  Strings inputs = data_inputs(node);
  if (is_one_of(op, "ReadVariableOp DisableCopyOnRead VariableShape")) {
    replace(index, node, op == "VariableShape" ? "Shape" : "Identity", inputs);
    attr_of(node, "T").set_type(variable.dtype);
    keep_attr("out_type");
  } else if (is_one_of(op, "IsVariableInitialized VarIsInitializedOp")) {
    replace(index, node, "Const", {anchor(node, variable)});
    put_value(Tensor::scalar(true), node);
  } else if (is_one_of(op, "ResourceGather ResourceGatherNd")) {
    const int64_t batch_dims = graph_.attrs(index).get_or<int64_t>("batch_dims", 0);
    if (batch_dims < 0) return false;
    if (op == "ResourceGather") {
      proto::NodeDef& axis = add_helper(node, "axis", "Const", {anchor(node, variable)});
      put_value(Tensor::scalar(static_cast<int32_t>(batch_dims)), axis);
      inputs.push_back(output_of(axis));
    }
    replace(index, node, op == "ResourceGather" ? "GatherV2" : "GatherNd", inputs);
    attr_of(node, "Tparams").set_type(variable.dtype);
    if (op == "ResourceGather") attr_of(node, "Taxis").set_type(proto::DT_INT32);
    if (batch_dims > 0) keep_attr("batch_dims");
    keep_attr("Tindices");
    keep_attr("bad_indices_policy");
  } else {
    return false;
  }
  return true;
}

// The update of a reference still gives the new value.
bool FrozenBody::update(int index, proto::NodeDef& node, const Held& variable) {
  const std::string_view op = graph_[index].op;
  if (!is_update(op)) return false;
  updated_.insert(variable.origin);
  if (freezer_.is_trial) return true;
  if (is_optimizer(op) || op.ends_with("CountUpTo"))
    refuse("node {} ({}) updates a variable, and cannot be frozen", quote(node.name()), printable(op));
  Strings inputs = data_inputs(node);
  if (op == "Assign" || op.starts_with("Resource") || op.ends_with("VariableOp")) {
    replace(index, node, "Identity", {inputs.back()});
  } else if (is_one_of(op, "AssignAdd AssignSub")) {
    replace(index, node, op.substr(std::string_view("Assign").size()), inputs);
  } else {
    // No op on values does all that these do, so they work on a copy.
    proto::NodeDef& copy = add_helper(node, "copy", "TemporaryVariable", {anchor(node, variable)});
    attr_of(copy, "dtype").set_type(variable.dtype);
    attr_of(copy, "var_name").set_s(copy.name());
    if (variable.shape) *attr_of(copy, "shape").mutable_shape() = *variable.shape;
    proto::NodeDef& start = add_helper(node, "start", "Assign", {output_of(copy, "ref"), inputs[0]});
    attr_of(start, "T").set_type(variable.dtype);
    inputs[0] = output_of(start, "output_ref");
    proto::NodeDef& change = add_helper(node, "update", op, inputs);
    *change.mutable_attr() = node.attr();
    replace(index, node, "DestroyTemporaryVariable", {output_of(change, "output_ref")});
    attr_of(node, "var_name").set_s(copy.name());
  }
  attr_of(node, "T").set_type(variable.dtype);
  held_[{index, 0}] = {variable.dtype, variable.shape, false, variable.origin};
  return true;
}

void FrozenBody::replace(int index, proto::NodeDef& node, std::string_view op, const Strings& inputs) {
  replace_op(node, op, inputs);
  replaced_.insert(index);
}

proto::NodeDef& FrozenBody::add_helper(const proto::NodeDef& owner, std::string_view role,
                                       std::string_view op, const Strings& inputs) {
  return add_node_def(nodes_, names_.take(fmt::format("{}/{}", owner.name(), role)), op, inputs);
}

// A control edge that puts a node without data in the loop and the branch of `node`.
std::string FrozenBody::anchor(const proto::NodeDef& node, const Held& input) {
  proto::NodeDef& identity = add_helper(node, "anchor", "Identity", {node.input(0)});
  attr_of(identity, "T").set_type(input.dtype);
  return "^" + identity.name();
}

std::string FrozenBody::output_of(const proto::NodeDef& node, std::string_view argument) const {
  return is_function_ ? fmt::format("{}:{}:0", node.name(), argument) : node.name();
}

}  // namespace thaw::core
