#pragma once

#include "ir/builder.h"

// Ops that place boxes or a transform on images [batch, height, width, channels]. A box is y1, x1, y2, x2,
// with 0 and 1 at the centres of the first and the last pixel.

namespace thaw::core {

namespace op {
// (images, boxes [n, 4], the image of each box [n], [crop height, crop width]) {"method": "bilinear" or
// "nearest", "fill"} -> float32 [n, crop height, crop width, channels]; "fill" is what lies outside an image.
extern const OpDef crop_and_resize;
// (images, transforms [1 or batch, 8], [new height, new width], scalar fill) {"method": "bilinear" or
// "nearest", "border": "constant", "nearest", "reflect" or "wrap"} -> images. A transform is a 3 x 3 matrix,
// less its final 1, that takes (x, y, 1) of the output to the input.
extern const OpDef projective_transform;
// (images, boxes [batch, n, 4], colours [m, at least channels]) -> the images with the boxes' outlines, in
// the colours by turns; in TensorFlow's ten when m is 0.
extern const OpDef draw_boxes;
}  // namespace op

}  // namespace thaw::core
