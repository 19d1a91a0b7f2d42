#pragma once

#include "lower/lowering.h"
#include "ops/gather.h"

namespace thaw::core {

// What the attribute "bad_indices_policy" asks for.
Skip bad_indices(const Call& c);

}  // namespace thaw::core
