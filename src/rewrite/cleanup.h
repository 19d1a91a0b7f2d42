#pragma once

#include "ir/graph.h"

namespace thaw::core {

// Nothing uses it, and it neither writes nor asserts.
bool is_dead(const Node& node);

void remove_dead_nodes(Graph& graph);

// Gives the uses of each node without effects to an earlier one that computes the same. Whether there were
// any.
bool merge_equal_nodes(Graph& graph);

}  // namespace thaw::core
