#pragma once

#include "ir/builder.h"

namespace thaw::core {

// Whole coordinates in `x`, from vectors that leave out the axes of the batch and may be negative.
Val full_coordinates(Val x, Val indices, int64_t batch_axes);

}  // namespace thaw::core
