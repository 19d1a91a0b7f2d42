#pragma once

#include "api/signature.h"

namespace thaw::core {

// The same values on every call, with a batch of 1 if that is open: floats from 0 to 1 and pixels from 0 to
// 255. Other integers are 0, which any table of indices has. Fails on strings and on other open dimensions.
Tensor generate_input(const ArraySpec& input);

}  // namespace thaw::core
