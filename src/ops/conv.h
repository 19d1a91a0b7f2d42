#pragma once

#include "ir/builder.h"
#include "ops/window.h"

namespace thaw::core {

namespace op {
// (x [batch, spatial..., in], filter [spatial..., in / groups, out]) {a Window} -> [batch, spatial..., out].
// There are 0 to 3 spatial axes; with none it is a matrix product. The groups follow from the shapes, and a
// depthwise convolution has as many as it has input channels.
extern const OpDef conv;
// (x [batch, spatial..., in], filter [spatial..., out / groups, in], the result's shape) {a Window}
// -> [batch, spatial..., out]: the gradient, by its input, of the Conv with this filter and window.
extern const OpDef conv_transpose;
}  // namespace op

Val conv(Val x, Val filter, const Window& window);
Val conv_transpose(Val x, Val filter, Val output_shape, const Window& window);

// Conv by its reference kernel.
Tensor conv(const Tensor& x, const Tensor& filter, const Window& window);

}  // namespace thaw::core
