#pragma once

#include "rewrite/driver.h"

// For backends that run the ops of ops/narrow.h.

namespace thaw::core {

// Each adds to one of the backend's phases, as a phase of its own would slow the loading of every model.
//
// For the first: widens, once, the weights that gain nothing from staying narrow. Other rules then see
// constants.
Rules with_widening(Rules phase);
// For one after fusion_rules: makes those ops, and keeps tensors in 8 bits between them.
Rules with_narrow_rules(Rules phase);

// How many of its first operands a node only rearranges, or pools, so that it can do so to their levels
// instead; 0 for any other node.
size_t count_moved_operands(const Node& node);

}  // namespace thaw::core
