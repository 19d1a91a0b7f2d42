#pragma once

#include "formats/keras/config.h"
#include "ir/builder.h"

// Recipes for one image or a batch of them, with channels last.

namespace thaw::core::keras {

// tf.image.resize. The result is float32, except that "nearest" keeps the type.
Val resized(Val images, Val size, std::string_view method, bool antialias);

// keras.ops.image.resize to a fixed size, with the rest of its `settings`.
Val fit_images(Val images, int64_t height, int64_t width, const Config& settings);

}  // namespace thaw::core::keras
