#pragma once

#include "formats/keras/layer.h"

// Each of these is the table of one source file.

namespace thaw::core::keras {

LayerRules activation_layers();
LayerRules attention_layers();
LayerRules categorical_layers();
LayerRules convolution_layers();
LayerRules core_layers();
LayerRules merging_layers();
LayerRules normalization_layers();
LayerRules operation_layers();
LayerRules pooling_layers();
LayerRules preprocessing_layers();
LayerRules recurrent_layers();
LayerRules reshaping_layers();
LayerRules retinanet_layers();
LayerRules spectrogram_layers();
LayerRules tensorflow_function_layers();
LayerRules tensorflow_node_layers();

inline constexpr LayerRules (*kFamilies[])() = {
    activation_layers, attention_layers,     categorical_layers,         convolution_layers,
    core_layers,       merging_layers,       normalization_layers,       operation_layers,
    pooling_layers,    preprocessing_layers, recurrent_layers,           reshaping_layers,
    retinanet_layers,  spectrogram_layers,   tensorflow_function_layers, tensorflow_node_layers,
};

}  // namespace thaw::core::keras
