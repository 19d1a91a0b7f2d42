#pragma once

#include "tools/verify/counterpart.h"

namespace thaw::core {

// Compares the answers for one set of feeds and, if they differ, finds the first node that does.
Check check_trial(ModelPair& model, Counterpart& counterpart, const Trial& trial);

}  // namespace thaw::core
