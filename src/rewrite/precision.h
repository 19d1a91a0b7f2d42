#pragma once

#include "rewrite/driver.h"

// For backends that run the ops of ops/narrow.h.

namespace thaw::core {

// A first phase: widens, once, the weights that gain nothing from staying narrow. Others then see constants.
Rules widening_rules();
// A phase after fusion_rules: makes those ops, and keeps tensors in 8 bits between them.
Rules narrow_rules();

// How many of its first operands a node only rearranges, or pools, so that it can do so to their levels
// instead; 0 for any other node.
size_t count_moved_operands(const Node& node);

}  // namespace thaw::core
