#pragma once

#include "ir/builder.h"

namespace thaw::core {

// An einsum of any number of operands, whose result may be left implied. It multiplies from the left, two at
// a time.
Val general_einsum(std::string equation, Vals operands);

}  // namespace thaw::core
