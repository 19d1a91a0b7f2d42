#pragma once

#include "formats/tensorflow/source_graph.h"

namespace thaw::core {

// TensorFlow lowers a Case to _SwitchN nodes, which have an output for each branch. Turns each into a chain
// of Switches. If it returns true, `graph` no longer describes `def`.
bool chain_case_switches(const SourceGraph& graph, proto::GraphDef& def);

}  // namespace thaw::core
