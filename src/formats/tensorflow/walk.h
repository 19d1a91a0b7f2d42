#pragma once

#include <span>
#include <vector>

#include "base/function_ref.h"

namespace thaw::core {

struct Walk {
  std::vector<int> order;  // each node after its neighbours, except around a cycle
  int on_cycle = -1;       // some node of a cycle, if there is one
};

// Visits all that the roots lead to, depth first and without recursion. `neighbours` is called once a node.
Walk walk(std::span<const int> roots, FunctionRef<std::vector<int>(int node)> neighbours);

}  // namespace thaw::core
