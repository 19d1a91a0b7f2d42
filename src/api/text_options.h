#pragma once

#include "thaw/thaw.h"

namespace thaw {

// Applies one of the command's options, as "name=value" without its dashes.
void apply_option(std::string_view text, Options& options);

}  // namespace thaw
