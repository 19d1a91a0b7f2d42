#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (x [batch, height, width, channels], [new height, new width]) {"method", "align_corners",
// "half_pixel_centers"} -> the resized images. The method "nearest" keeps the type; "bilinear", "bicubic"
// and "area" give float32.
extern const OpDef resize;
// (x [batch, height, width, channels], [new height, new width], scale [2], translation [2]) {"kernel",
// "antialias"} -> float32 images, filtered by the kernel of that name in TensorFlow's ScaleAndTranslate.
extern const OpDef scale_and_translate;
}  // namespace op

// The shape of the first operand's images at the height and width that another operand gives.
Shape resized_shape(Infer& in, int size_operand);

Val resize(Val x, Val size, std::string_view method, bool align_corners, bool half_pixel_centers);

}  // namespace thaw::core
