#pragma once

#include "formats/plan/plan.h"

namespace thaw::core::plan {

// Narrows a plan as the options say, and drops the settings and the record where they no longer apply. Fails
// on an option that needs the model which the plan was converted from.
void apply_choices(Plan& plan, const ImportOptions& options);

}  // namespace thaw::core::plan
