#pragma once

#include <map>
#include <unordered_set>

#include "ir/graph.h"

namespace thaw::core::exporting {

// All that keeps a model from being written, so that one message can list it.
class Obstacles {
 public:
  explicit Obstacles(std::string_view format) : format_(format) {}

  // Calls `work` unless the node is an obstacle already. If that fails or refuses, the node becomes one.
  // Says whether `work` was done.
  bool attempt(const Node& node, FunctionRef<void()> work);
  // One that is not a node: `what` is such as "Input".
  void add(std::string_view what, std::string_view name, std::string_view reason);
  // Refuses if there is any.
  void require_none() const;

 private:
  std::string format_;
  std::unordered_set<const Node*> nodes_;
  std::map<std::string, Strings> names_;  // by op and reason
};

}  // namespace thaw::core::exporting
