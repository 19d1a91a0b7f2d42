#pragma once

#include "ir/graph.h"

namespace thaw::core {

// Sets the types of a node's outputs from those of its inputs, with the elements of small results where they
// can be known. Fails if the node is not valid.
void infer_types(Node& node);

// The same for a node that was valid when it was built. If it can no longer be, only the dtypes are kept: it
// may be in a branch that is never taken, and if it does run, the executor reports it.
void refresh_types(Node& node);
void refresh_types(Graph& graph);

// The results of a node that has no effects and whose inputs are all known; nothing for any other node, or if
// it fails on them.
std::optional<std::vector<Tensor>> try_evaluate(const Node& node);
// Evaluates every such node outside the regions, whatever its size, and keeps the results in their types.
void evaluate_known_nodes(Graph& graph);

}  // namespace thaw::core
