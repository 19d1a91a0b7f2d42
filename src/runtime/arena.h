#pragma once

#include <cstddef>
#include <vector>

#include "ir/graph.h"

namespace thaw::core {

struct Placement {
  const Value* value;
  size_t offset;
};

struct ArenaPlan {
  std::vector<Placement> placements;
  size_t bytes = 0;
};

// Gives an offset to each value outside regions whose size is known and that does not leave the graph. Values
// that are alive together do not overlap.
ArenaPlan plan_arena(const Graph& graph);

}  // namespace thaw::core
