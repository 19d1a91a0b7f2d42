#pragma once

#include <string>

#include "tools/run.h"

namespace thaw::core {

// A few lines for a person.
std::string to_string(const Result& result);

}  // namespace thaw::core
