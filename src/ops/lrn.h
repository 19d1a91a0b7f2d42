#pragma once

#include "ir/builder.h"

namespace thaw::core::op {

// (x) {radius, bias, alpha, beta} -> x / (bias + alpha * s) ^ beta, where s is the sum of the squares that
// are at most `radius` away along the last axis.
extern const OpDef lrn;

}  // namespace thaw::core::op
