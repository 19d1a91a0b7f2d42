#pragma once

#include <optional>

#include "formats/common/stand_in.h"

// Conditions and loops, as both forms of TensorFlow's control flow need them. `owner` names the node that a
// problem is reported for.

namespace thaw::core {

// The outputs of some nodes; nothing for a node that is dead.
using NodeValues = std::vector<std::optional<Vals>>;

// Chooses between branches by a boolean (false, then true) or an index. Only the chosen one is built if the
// selector is known. The run fails if it takes a branch in which a node is dead that is live in another.
NodeValues build_choice(Val selector, int count, FunctionRef<NodeValues(int)> branch, const Problem& owner);

// Builds the regions for the best types that hold on every step, which may take a few attempts. The regions
// use the initial values of the invariants directly.
Vals build_loop(Builder& builder, const Vals& initial, const std::vector<bool>& is_invariant,
                FunctionRef<Val(const Vals&)> condition, FunctionRef<Vals(const Vals&)> body,
                const Problem& owner);

}  // namespace thaw::core
