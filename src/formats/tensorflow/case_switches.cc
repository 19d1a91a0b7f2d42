#include "formats/tensorflow/case_switches.h"

#include <set>

#include "base/text.h"
#include "formats/tensorflow/frames.h"
#include "graph.pb.h"

namespace thaw::core {
namespace {

struct CaseSwitch {
  std::string name;
  std::string index;  // the tensor that picks the branch
  int branches;

  // No name of TensorFlow's has a space.
  std::string link(int branch) const { return fmt::format("{} link {}", name, branch); }
  // The last branch is also taken for any index that is out of range.
  std::string output(int branch) const {
    if (branches == 1) return name;
    return branch + 1 < branches ? link(branch) + ":1" : link(branch - 1);
  }
};

proto::NodeDef& add_node(proto::GraphDef& def, const std::string& name, const char* op,
                         const Strings& inputs) {
  proto::NodeDef& node = *def.add_node();
  node.set_name(name);
  node.set_op(op);
  for (const std::string& input : inputs) node.add_input(input);
  return node;
}

// The constant waits for the index, which puts it in the same loop and branch.
void add_test(proto::GraphDef& def, const std::string& name, const std::string& index, int branch) {
  add_node(def, name + " index", "Identity", {index});
  auto& value = *add_node(def, name + " branch", "Const", {fmt::format("^{} index", name)}).add_attr();
  value.set_key("value");
  proto::TensorProto& tensor = *value.mutable_value()->mutable_tensor();
  tensor.set_dtype(proto::DT_INT32);
  tensor.add_int_val(branch);
  add_node(def, name, "Equal", {name + " index", name + " branch"});
}

// Among all the node's inputs, of which some may be control edges.
int position_of(const SourceNode& node, int data_input) {
  int position = 0;
  while (node.def->input(position).starts_with('^') || data_input-- > 0) ++position;
  return position;
}

std::map<int, CaseSwitch> find_switches(const SourceGraph& graph) {
  std::map<int, CaseSwitch> switches;
  for (int node = 0; node < graph.size(); ++node) {
    if (graph[node].op != "_SwitchN" || graph[node].inputs.size() != 2) continue;
    const proto::AttrValue* count = graph.attr(node, "num_outs");
    if (!count || count->i() < 1 || count->i() > kMaxNesting) continue;
    switches[node] = {std::string(graph[node].name), "", static_cast<int>(count->i())};
  }
  return switches;
}

}  // namespace

bool chain_case_switches(const SourceGraph& graph, proto::GraphDef& def) {
  std::map<int, CaseSwitch> switches = find_switches(graph);
  if (switches.empty()) return false;
  const auto new_name = [&](Port port) {
    const auto found = switches.find(port.node);
    return found == switches.end() ? graph.name_of(port) : found->second.output(port.index);
  };
  // Nothing is changed until all is found, as the graph's names are views of the message.
  std::map<std::pair<int, int>, std::string> new_inputs;
  for (int node = 0; node < graph.size(); ++node) {
    const std::vector<Port>& inputs = graph[node].inputs;
    if (!graph[node].defect.empty()) continue;
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (switches.contains(inputs[i].node))
        new_inputs[{node, position_of(graph[node], i)}] = new_name(inputs[i]);
    }
  }
  for (auto& [node, found] : switches) found.index = new_name(graph[node].inputs[1]);
  for (const auto& [input, name] : new_inputs) def.mutable_node(input.first)->set_input(input.second, name);

  std::set<std::string> tests;
  for (const auto& [node, found] : switches) {
    def.mutable_node(node)->set_op("Identity");
    def.mutable_node(node)->mutable_input()->DeleteSubrange(position_of(graph[node], 1), 1);
    for (int branch = 0; branch + 1 < found.branches; ++branch) {
      std::string test = fmt::format("{} is {}", found.index, branch);
      std::ranges::replace(test, ':', ' ');
      if (tests.insert(test).second) add_test(def, test, found.index, branch);
      add_node(def, found.link(branch), "Switch", {branch == 0 ? found.name : found.link(branch - 1), test});
    }
  }
  return true;
}

}  // namespace thaw::core
