#pragma once

#include "rewrite/driver.h"

namespace thaw::core {

// Like `rewrite` for each phase in turn, but one that changes nothing costs no more than a look at each node.
void rewrite_in_phases(Graph& graph, std::span<const Rules> phases);

}  // namespace thaw::core
