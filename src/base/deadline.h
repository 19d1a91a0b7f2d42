#pragma once

#include <functional>

#include "base/function_ref.h"

namespace thaw::core {

// Calls `load`, and throws Fault::interrupted if that takes more than `seconds`, whatever else it threw. Its
// argument says whether the time has passed.
void load_within(double seconds, FunctionRef<void(const std::function<bool()>&)> load);

// Throws Fault::interrupted if this thread is in a load_within whose time has passed.
void check_deadline();

}  // namespace thaw::core
