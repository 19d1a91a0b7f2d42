#pragma once

#include "lower/activations.h"

// The activations that take settings, for layers and for keras.ops nodes.

namespace thaw::core::keras {

Val softmax_along(Val x, int64_t axis, bool is_log = false);

}  // namespace thaw::core::keras
