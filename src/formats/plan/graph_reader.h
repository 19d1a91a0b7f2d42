#pragma once

#include "formats/plan/values.h"
#include "ir/graph.h"

namespace thaw::core::plan {

// Builds a graph that is not a region, and infers its types. Fails on one that is not well formed.
std::unique_ptr<Graph> read_graph(const stored::Graph& graph, DataReader& data, std::string_view writer);

}  // namespace thaw::core::plan
