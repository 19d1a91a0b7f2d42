#pragma once

#include "formats/keras/function.h"

// The types that keras.ops computes in, with TensorFlow as its backend.

namespace thaw::core::keras {

// These arguments as tensors of their common type. A Python number does not widen the type beside it.
Vals promoted(const Invocation& f, const std::vector<Config>& arguments);
// The first two arguments.
Vals promoted_pair(const Invocation& f);

// Integers as floats, for a function of real numbers.
Val floating(Val x);
// Narrow integers as 32-bit ones, for sums and products.
Val accumulating(Val x);

}  // namespace thaw::core::keras
