#include "formats/tensorflow/tensor_arrays.h"

#include "formats/tensorflow/op_kinds.h"
#include "formats/tensorflow/restore_nodes.h"
#include "formats/tensorflow/walk.h"
#include "graph.pb.h"

namespace thaw::core {
namespace {

constexpr std::string_view kForwardingOps = "Identity Enter Exit Switch Merge NextIteration";

// The inputs of which the node's output is one.
std::vector<size_t> forwarded_inputs(const SourceNode& node) {
  std::vector<size_t> positions;
  if (!is_one_of(plain_twin(node.op), kForwardingOps)) return positions;
  for (size_t i = 0; i < node.inputs.size() && (i == 0 || plain_twin(node.op) == "Merge"); ++i)
    positions.push_back(i);
  return positions;
}

bool uses_array(const SourceNode& node) {
  return node.op.starts_with("TensorArray") && node.inputs.size() > 1;
}

}  // namespace

bool connect_flows(const SourceGraph& graph, proto::GraphDef& def) {
  // Nothing is changed until all is found, as the graph's names are views of the message.
  std::map<std::pair<int, size_t>, std::string> new_inputs;
  std::map<int, std::vector<int>> users;  // of each array
  for (int node = 0; node < graph.size(); ++node) {
    if (!uses_array(graph[node])) continue;
    const int array = behind_identities(graph, graph[node].inputs[0]).node;
    if (is_one_of(graph[array].op, "TensorArray TensorArrayV2")) users[array].push_back(node);
  }
  for (const auto& entry : users) {
    walk(entry.second, [&](int node) {
      std::vector<int> sources;
      const SourceNode& user = graph[node];
      for (const size_t i : uses_array(user) ? std::vector{user.inputs.size() - 1} : forwarded_inputs(user)) {
        sources.push_back(user.inputs[i].node);
        if (graph[sources.back()].op == "Const") new_inputs[{node, i}] = graph[entry.first].name;
      }
      return sources;
    });
  }
  for (const auto& [input, array] : new_inputs) {
    def.mutable_node(input.first)->set_input(static_cast<int>(input.second), array);
  }
  return !new_inputs.empty();
}

std::set<int> loose_writes(const SourceGraph& graph) {
  std::set<int> writes;
  std::vector<int> flows;
  for (int node = 0; node < graph.size(); ++node) {
    if (!uses_array(graph[node])) continue;
    flows.push_back(graph[node].inputs.back().node);
    for (const char* verb : {"Write", "Scatter", "Split", "Unpack"}) {
      if (contains(graph[node].op, verb)) writes.insert(node);
    }
  }
  for (const Port result : graph.results) {
    if (!result.is_control()) flows.push_back(result.node);
  }
  walk(flows, [&](int node) {
    writes.erase(node);
    std::vector<int> sources;
    for (const Port input : graph[node].inputs) sources.push_back(input.node);
    return sources;
  });
  return writes;
}

}  // namespace thaw::core
