#include "formats/tensorflow/live_nodes.h"

#include <optional>
#include <set>

#include "base/text.h"
#include "formats/tensorflow/op_kinds.h"
#include "formats/tensorflow/walk.h"
#include "graph.pb.h"

namespace thaw::core {
namespace {

using Edge = LiveNode::Edge;

class LiveFinder {
 public:
  LiveFinder(const SourceGraph& graph, const Cuts& cuts, std::span<const Port> results)
      : graph_(graph), cuts_(cuts), results_(results), nodes_(graph.size()), is_live_(graph.size()) {
    for (const auto& cut : cuts) cut_nodes_.insert(cut.first.node);
  }

  std::vector<LiveNode> find(bool drops_branches) {
    const std::vector<int> needed = in_order([&](int node) { nodes_[node] = {node, edges_of(node)}; });
    if (drops_branches && can_drop_branches(needed)) drop_branches(needed);
    std::vector<LiveNode> live;
    for (const int node : in_order([](int) {})) live.push_back(std::move(nodes_[node]));
    return live;
  }

 private:
  std::string_view op(int node) const { return plain_twin(graph_[node].op); }

  std::vector<Edge> edges_of(int index) const {
    const SourceNode& node = graph_[index];
    require(node.defect.empty(), "node {} ({}): {}; export the model again", quote(node.name),
            printable(node.op), node.defect);
    std::vector<Edge> edges;
    if (!node.def || is_summary_writer(node.op)) return edges;
    for (const std::string& text : node.def->input()) {
      if (!text.starts_with('^')) edges.push_back({node.inputs[edges.size()], text});
    }
    for (const int control : node.controls) {
      if (!cut_nodes_.contains(control) && !is_summary(op(control)))
        edges.push_back({{control, Port::kControl}, {}});
    }
    return edges;
  }

  std::vector<int> producers(int node, bool with_back_edges) const {
    std::vector<int> found;
    for (const Edge& edge : nodes_[node].edges) {
      if (!cuts_.contains(edge.from) && (with_back_edges || op(edge.from.node) != "NextIteration"))
        found.push_back(edge.from.node);
    }
    return found;
  }

  std::vector<int> in_order(FunctionRef<void(int)> visit) {
    std::vector<int> roots;
    for (const Port result : results_) {
      if (!cuts_.contains(result)) roots.push_back(result.node);
    }
    std::vector<int> needed = walk(roots, [&](int node) {
                                visit(node);
                                return producers(node, true);
                              }).order;
    std::ranges::sort(needed);
    const Walk sorted = walk(needed, [&](int node) { return producers(node, false); });
    if (sorted.on_cycle >= 0)
      fail("node {} depends on itself; export the model again", quote(graph_[sorted.on_cycle].name));
    return sorted.order;
  }

  std::optional<bool> flag_at(Port port) const {
    if (const auto cut = cuts_.find(port); cut != cuts_.end()) {
      const Tensor& value = cut->second;
      if (!value || value.dtype() != DType::boolean || value.size() != 1) return std::nullopt;
      return value.item<bool>();
    }
    const auto found = flags_.find(port.node);
    return found == flags_.end() ? std::nullopt : std::optional(found->second);
  }

  void note_flag(int node) {
    const proto::AttrValue* value = op(node) == "Const" ? graph_.attr(node, "value") : nullptr;
    if (value && value->tensor().dtype() == proto::DT_BOOL && value->tensor().tensor_shape().dim().empty()) {
      const proto::TensorProto& flag = value->tensor();
      flags_[node] = flag.bool_val().empty() ? flag.tensor_content()[0] != 0 : flag.bool_val(0);
    }
    if (graph_[node].inputs.empty()) return;
    if (!is_one_of(op(node), "Identity Enter Switch Squeeze PlaceholderWithDefault")) return;
    if (const std::optional<bool> flag = flag_at(graph_[node].inputs[0])) flags_[node] = *flag;
  }

  bool is_live(Port port) const {
    if (cuts_.contains(port)) return true;
    const auto taken = taken_.find(port.node);
    return is_live_[port.node] && (port.is_control() || taken == taken_.end() || taken->second == port.index);
  }

  // Not if a result is in a dead branch, or something reads which of a Merge's inputs was live.
  bool can_drop_branches(const std::vector<int>& order) {
    for (const int node : order) {
      note_flag(node);
      const std::vector<Port>& inputs = graph_[node].inputs;
      const auto is_live_edge = [&](const Edge& edge) { return is_live(edge.from); };
      is_live_[node] = op(node) == "Merge" ? std::ranges::any_of(inputs, [&](Port p) { return is_live(p); })
                                           : op(node) == "ControlTrigger" ||
                                                 std::ranges::all_of(nodes_[node].edges, is_live_edge);
      if (op(node) != "Switch" || inputs.size() != 2) continue;
      if (const std::optional<bool> flag = flag_at(inputs[1])) taken_[node] = *flag ? 1 : 0;
    }
    const auto is_index = [&](Port port) { return port.index == 1 && op(port.node) == "Merge"; };
    return std::ranges::all_of(results_, [&](Port port) { return is_live(port) && !is_index(port); }) &&
           std::ranges::none_of(order,
                                [&](int node) { return std::ranges::any_of(graph_[node].inputs, is_index); });
  }

  void drop_branches(const std::vector<int>& order) {
    for (const int node : order) {
      if (!is_live_[node]) continue;
      std::vector<Edge>& edges = nodes_[node].edges;
      std::erase_if(edges, [&](const Edge& edge) { return !is_live(edge.from); });
      if (!taken_.contains(node)) continue;
      nodes_[node].is_settled = true;
      // Waiting for the predicate keeps the node in any loop or branch that it was in.
      const Port predicate = edges[1].from;
      edges.erase(edges.begin() + 1);
      if (!cuts_.contains(predicate)) edges.push_back({{predicate.node, Port::kControl}, {}});
    }
  }

  const SourceGraph& graph_;
  const Cuts& cuts_;
  std::span<const Port> results_;
  std::set<int> cut_nodes_;
  std::vector<LiveNode> nodes_;
  std::vector<bool> is_live_;
  std::map<int, bool> flags_;  // of the nodes that give a constant boolean
  std::map<int, int> taken_;   // the live output of each Switch on one of those
};

}  // namespace

bool is_summary_writer(std::string_view op) { return is_summary(op) && contains(op, "Write"); }

std::vector<LiveNode> find_live_nodes(const SourceGraph& graph, const Cuts* cuts,
                                      std::span<const Port> results) {
  const Cuts none;
  return LiveFinder(graph, cuts ? *cuts : none, results).find(cuts != nullptr);
}

}  // namespace thaw::core
