#pragma once

#include "rewrite/driver.h"

namespace thaw::core {

// Simplify and recognise: what these leave is the portable graph, the same for every backend.
Rules portable_rules();

// The groups of portable_rules, one a file.
Rules folding_rules();
Rules control_rules();

}  // namespace thaw::core
