#pragma once

#include "formats/import.h"
#include "formats/tensorflow/library.h"

namespace thaw::core {

// The nodes of a pruned graph, with those of each function under the name of its caller. A caller reads the
// results of its functions, and their nodes read what it is given.
std::vector<SavedNode> outline(const Subgraph& graph, Library& library, const Repairs& repairs);

}  // namespace thaw::core
