#include "rewrite/cleanup.h"

#include <memory_resource>
#include <unordered_map>

namespace thaw::core {
namespace {

size_t hash_of(const Node& node) {
  size_t hash = std::hash<const void*>()(&node.op());
  for (const Value* input : node.inputs()) hash = hash * 31 + std::hash<const void*>()(input);
  if (node.is(op::constant)) {
    constexpr size_t kHashedBytes = 256;  // enough to tell weights apart without reading them
    const Tensor& value = node.output()->type.value;
    if (is_plain(value.dtype())) {
      const auto* first = reinterpret_cast<const char*>(value.bytes());
      hash += std::hash<std::string_view>()({first, std::min(value.byte_size(), kHashedBytes)});
    } else if (value.dtype() == DType::string && value.size() > 0) {
      hash += std::hash<std::string>()(value.data<std::string>()[0]);
    }
  }
  return hash;
}

class Merger {
 public:
  void merge(Graph& graph) {
    std::pmr::vector<std::pair<size_t, const Node*>> added(&memory_);
    if (!graph.parent()) in_scope_.reserve(graph.nodes().size());
    for (const Node& node : graph.nodes()) {
      for (const auto& region : node.regions()) merge(*region);
      if (!node.regions().empty() || node.op().effects != 0 || !node.is_used()) continue;
      const size_t hash = hash_of(node);
      if (const Node* twin = find(hash, node)) {
        for (size_t i = 0; i < node.outputs().size(); ++i) node.output(i)->replace_with(twin->output(i));
        changed = true;
      } else {
        in_scope_.emplace(hash, &node);
        if (graph.parent()) added.emplace_back(hash, &node);
      }
    }
    for (const auto& [hash, node] : added) {
      auto entry = in_scope_.equal_range(hash).first;
      while (entry->second != node) ++entry;
      in_scope_.erase(entry);
    }
  }

  bool changed = false;

 private:
  const Node* find(size_t hash, const Node& node) const {
    for (auto [entry, end] = in_scope_.equal_range(hash); entry != end; ++entry) {
      const Node* other = entry->second;
      if (other->is(node.op()) && other->inputs() == node.inputs() && other->attrs() == node.attrs())
        return other;
    }
    return nullptr;
  }

  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_multimap<size_t, const Node*> in_scope_{&memory_};
};

}  // namespace

bool is_dead(const Node& node) { return !node.is_used() && (node.effects() & kNeverDead) == 0; }

void remove_dead_nodes(Graph& graph) {
  for (Node* node = graph.last(); node;) {
    Node* previous = graph.before(*node);
    if (is_dead(*node)) {
      graph.erase(*node);
    } else {
      for (const auto& region : node->regions()) remove_dead_nodes(*region);
    }
    node = previous;
  }
}

bool merge_equal_nodes(Graph& graph) {
  Merger merger;
  merger.merge(graph);
  return merger.changed;
}

}  // namespace thaw::core
