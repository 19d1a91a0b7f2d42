#pragma once

#include "cli/arguments.h"

namespace thaw::core {

// Throws an Error for any exit status but 0.
void execute(const Arguments& arguments);

}  // namespace thaw::core
