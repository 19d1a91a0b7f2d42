#include "formats/tensorflow/walk.h"

#include <memory_resource>
#include <unordered_map>

namespace thaw::core {

Walk walk(std::span<const int> roots, FunctionRef<std::vector<int>(int node)> neighbours) {
  struct Visit {
    int node;
    std::vector<int> neighbours;
    size_t next = 0;
  };
  Walk result;
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_map<int, bool> is_finished(&memory);
  std::vector<Visit> path;
  const auto enter = [&](int node) {
    const auto [state, is_new] = is_finished.try_emplace(node, false);
    if (is_new) {
      path.push_back({node, neighbours(node)});
    } else if (!state->second) {
      result.on_cycle = node;
    }
  };
  for (const int root : roots) {
    enter(root);
    while (!path.empty()) {
      Visit& visit = path.back();
      if (visit.next < visit.neighbours.size()) {
        enter(visit.neighbours[visit.next++]);
      } else {
        is_finished[visit.node] = true;
        result.order.push_back(visit.node);
        path.pop_back();
      }
    }
  }
  return result;
}

}  // namespace thaw::core
