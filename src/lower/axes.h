#pragma once

#include "ops/reduce.h"

// Recipes that work whether or not a rank is known.

namespace thaw::core {

// `x` with dimensions of 1 after its own, up to `rank`, so that it is broadcast along the last axes.
Val extend_to_rank(Val x, Val rank);

// Over every axis, to a scalar.
Val reduce_whole(Reduction function, Val x);

}  // namespace thaw::core
