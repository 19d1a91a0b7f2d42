#pragma once

#include <cstdint>

namespace thaw::core::cpu {

// How many floats one core's second-level cache holds. Blocks are sized by it, and sums are made in the same
// order whatever it is.
int64_t second_level_floats();

}  // namespace thaw::core::cpu
