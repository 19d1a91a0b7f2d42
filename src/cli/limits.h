#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "cli/arguments.h"

namespace thaw::core {

// --timeout and --max-memory, or no limit.
struct Limits {
  double seconds = INFINITY;
  size_t bytes = SIZE_MAX;
};

// Fails on a value that means nothing.
Limits given_limits(const Arguments& arguments);

}  // namespace thaw::core
