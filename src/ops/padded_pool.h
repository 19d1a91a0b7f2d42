#pragma once

#include "ir/op.h"

namespace thaw::core::op {

// Like Pool, but its padding is explicit and counts as zeros. Backends form it at load.
extern const OpDef padded_pool;

}  // namespace thaw::core::op
