#pragma once

#include <optional>

#include "formats/tensorflow/stand_in.h"

// Conditions and loops, as both forms of TensorFlow's control flow need them. `owner` names the node that a
// problem is reported for.

namespace thaw::core {

// Chooses between branches by a boolean (false, then true) or an index. Only the chosen one is built if the
// selector is known. A branch may leave a value unset; the run then fails if it takes that branch.
Vals build_choice(Val selector, int count, FunctionRef<Vals(int)> branch, const Problem& owner);

// Builds the regions for the best types that hold on every step, which may take a few attempts. The regions
// use the initial values of the invariants directly.
Vals build_loop(Builder& builder, const Vals& initial, const std::vector<bool>& is_invariant,
                FunctionRef<Val(const Vals&)> condition, FunctionRef<Vals(const Vals&)> body,
                const Problem& owner);

}  // namespace thaw::core
