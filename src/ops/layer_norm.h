#pragma once

#include "ir/builder.h"

namespace thaw::core::op {

// (x [..., n], scale [n], offset [n]) {epsilon, centers} -> y / sqrt(mean(y^2) + epsilon) * scale + offset
// along the last axis, in float32. y is x less its mean if `centers`, and else x. Backends form it at load.
extern const OpDef layer_norm;

}  // namespace thaw::core::op
