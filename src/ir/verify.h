#pragma once

#include "ir/graph.h"

namespace thaw::core {

// Panics unless every value is defined before its uses and in their scope, the lists of users are exact, and
// every node's types agree with its op's `infer`.
void verify(const Graph& graph);

}  // namespace thaw::core
