#pragma once

#include <string>

#include "tools/run.h"

namespace thaw::core {

// A scalar, briefly.
std::string show_element(const Tensor& element);

// A few lines for a person.
std::string to_string(const Result& result);

}  // namespace thaw::core
