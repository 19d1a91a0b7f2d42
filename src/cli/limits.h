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

// Both fail on a value that means nothing.
std::optional<size_t> given_size(const std::string& text, const char* option);
Limits given_limits(const Arguments& arguments);

}  // namespace thaw::core
