#pragma once

#include "ir/builder.h"

// The activations that take settings, for layers and for keras.ops nodes.

namespace thaw::core::keras {

Val softmax_along(Val x, int64_t axis, bool is_log = false);
Val gelu(Val x, bool is_approximate);
Val elu(Val x, double alpha);

}  // namespace thaw::core::keras
