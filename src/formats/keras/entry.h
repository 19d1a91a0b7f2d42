#pragma once

#include "formats/import.h"
#include "formats/keras/weights.h"

namespace thaw::core::keras {

// Lowers the part of a model that the options ask for. `weights` may be null.
Entry import_entry(const Config& model, Origin origin, WeightFile* weights, const ImportOptions& options,
                   ImportReport& report);

}  // namespace thaw::core::keras
