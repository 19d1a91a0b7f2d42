#pragma once

#include "formats/keras/layer.h"

// Each of these is the table of one source file.

namespace thaw::core::keras {

LayerRules activation_layers();
LayerRules convolution_layers();
LayerRules core_layers();
LayerRules merging_layers();
LayerRules normalization_layers();
LayerRules pooling_layers();
LayerRules reshaping_layers();
LayerRules retinanet_layers();

inline constexpr LayerRules (*kFamilies[])() = {
    activation_layers,    convolution_layers, core_layers,      merging_layers,
    normalization_layers, pooling_layers,     reshaping_layers, retinanet_layers,
};

}  // namespace thaw::core::keras
