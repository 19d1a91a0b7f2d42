#pragma once

#include "lower/lowering.h"

namespace thaw::core {

// Lowers InitializeTableFromTextFile(V2), whose second input names a file. No kernel opens one, so the
// importer, which knows the model's assets, calls this with a string scalar of the file's contents.
Vals initialize_table_from_text(Call& call, Val contents);

}  // namespace thaw::core
