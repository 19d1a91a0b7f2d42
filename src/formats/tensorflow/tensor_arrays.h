#pragma once

#include <set>

#include "formats/tensorflow/source_graph.h"

// Thaw passes a TensorArray along its flow, which must therefore link all the ops on it.

namespace thaw::core {

// Before version 3 a TensorArray's flow starts at a constant; this starts it at the array. `graph` is of
// `def`, and is out of date if the result is true.
bool connect_flows(const SourceGraph& graph, proto::GraphDef& def);

// The writes to a TensorArray whose flow leads nowhere, so that only a control edge could order a read after
// them.
std::set<int> loose_writes(const SourceGraph& graph);

}  // namespace thaw::core
