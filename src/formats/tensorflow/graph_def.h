#pragma once

#include "ir/attrs.h"

namespace thaw::core {

// The ops that import handles itself, which have no lowering.
Strings structural_ops();

}  // namespace thaw::core
