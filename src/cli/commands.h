#pragma once

#include "cli/arguments.h"

namespace thaw::core {

// False if a check found a difference. Throws an Error for any other exit status but 0.
bool execute(const Arguments& arguments);

}  // namespace thaw::core
