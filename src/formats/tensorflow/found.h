#pragma once

#include <span>

#include "formats/tensorflow/source_graph.h"

// What a bare graph's author meant, from its structure and never from its names.

namespace thaw::core {

// Every placeholder, and each output of a queue or an iterator that something reads, in file order.
std::vector<Port> possible_inputs(const SourceGraph& graph);

// The nodes that depend on an input and that nothing consumes, once training, saving, summaries and
// assertions are set aside; in file order. The index is kMainOutputs where it is the node as a whole that was
// found.
std::vector<Port> find_outputs(const SourceGraph& graph, std::span<const Port> inputs);

// Whether the tensor does nothing but choose branches, of which some, if it is true, do what only training
// does.
bool is_training_switch(const SourceGraph& graph, Port port);

}  // namespace thaw::core
