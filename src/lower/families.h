#pragma once

#include <span>
#include <vector>

#include "lower/lowering.h"

namespace thaw::core {

// Each file of this folder that holds a table of TensorFlow ops defines one of these.
using Family = std::span<const Lowering>;

Family identity_lowerings();
Family list_lowerings();

inline std::vector<Family> all_families() {
  return {
      identity_lowerings(),
      list_lowerings(),
  };
}

}  // namespace thaw::core
