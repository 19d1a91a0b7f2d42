#pragma once

#include "formats/keras/layer.h"
#include "ops/window.h"

// What layers with 1 to 3 spatial axes share.

namespace thaw::core::keras {

// From the class: 2 for "Conv2DTranspose".
int spatial_rank(const Layer& layer);
Ints kernel_size(const Layer& layer);
// From the strides, dilations and padding in the layer's config, for a kernel of that size.
Window window_of(const Layer& layer, const Ints& size);
// The next weight as [size..., in, out], whatever layout its writer used.
Val convolution_kernel(Layer& layer, std::string_view role, const Ints& size, int64_t in, int64_t out);

}  // namespace thaw::core::keras
