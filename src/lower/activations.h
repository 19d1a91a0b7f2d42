#pragma once

#include "ir/builder.h"

// The activations that take settings.

namespace thaw::core {

Val gelu(Val x, bool is_approximate);
Val elu(Val x, double alpha);

}  // namespace thaw::core
