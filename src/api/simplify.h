#pragma once

#include "ir/graph.h"

namespace thaw::core {

// Makes it the portable graph.
void simplify(Graph& graph);

}  // namespace thaw::core
