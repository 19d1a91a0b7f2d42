#pragma once

#include "ir/state.h"
#include "rewrite/driver.h"

namespace thaw::core::exporting {

// Each group takes ops apart into plainer ones. A rule that cannot do so refuses, with the reason.
Rules arithmetic_rules();
Rules complex_rules();
Rules reduction_rules();
Rules slicing_rules();
Rules indexing_rules();
Rules sparse_rules();
Rules window_rules();
Rules image_rules();
Rules box_rules();
Rules effect_rules();

// These move the end of the channels-first layout down the graph.
Rules channels_first_rules();
// These then make a Transpose, or less, of each place where it ends.
Rules transpose_rules();

// Variables and tables that the graph only reads become constants.
void freeze_state(Graph& graph, State& state);

// The same graph with tensors in place of its lists, except those whose elements have no known rank.
std::unique_ptr<Graph> without_lists(const Graph& graph);

}  // namespace thaw::core::exporting
