#pragma once

#include "formats/keras/layer.h"

// Each of these is the table of one source file.

namespace thaw::core::keras {

LayerRules core_layers();

inline constexpr LayerRules (*kFamilies[])() = {
    core_layers,
};

}  // namespace thaw::core::keras
