#pragma once

#include <vector>

#include "vision/classes.h"
#include "vision/detections.h"
#include "vision/labels.h"
#include "vision/mask.h"

// Each gives a copy of a uint8 [height, width, 3] picture with results painted on it. A class always has the
// same colour.

namespace thaw::core {

Tensor draw_detections(const Tensor& picture, const std::vector<Detection>& detections);
Tensor draw_classes(const Tensor& picture, const Classification& classes);
// Class 0 is the background, and stays as it is.
Tensor draw_mask(const Tensor& picture, const Mask& mask, const PicturePlacement& placement,
                 const Labels& labels);

}  // namespace thaw::core
