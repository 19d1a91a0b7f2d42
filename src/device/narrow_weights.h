#pragma once

#include "rewrite/driver.h"

// The first two phases for a device. The layers of every precision are then the ordinary ones, with float32
// constants, so every rule that follows applies to them.

namespace thaw::core::device {

// The attribute of a convolution or a product whose weights the model stores as float16.
constexpr std::string_view kHalfWeights = "half_weights";

Rules half_marking_rules();
Rules full_widening_rules();

}  // namespace thaw::core::device
