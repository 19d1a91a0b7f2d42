#pragma once

#include <string>

#include "tools/inspect.h"

namespace thaw::core {

// One page that needs no other file. The inspection must have its diagram.
std::string to_html(const Inspection& inspection);

}  // namespace thaw::core
