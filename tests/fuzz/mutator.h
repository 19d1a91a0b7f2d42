#pragma once

#include "fuzz/bundle.h"
#include "fuzz/edits.h"

namespace thaw::core::fuzz {

// Changes one part, most often the first. Plans, checkpoints and zip archives are mostly changed inside, and
// get the checksums that they then need.
void mutate(Parts& parts, Editor& editor);

}  // namespace thaw::core::fuzz
