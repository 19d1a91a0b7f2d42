#pragma once

#include "ir/builder.h"

namespace thaw::core {

// The Vals are scalars, and mean what they do to Nms.
struct Suppression {
  Val most;  // of each class of each image; int64
  Val overlap;
  Val least_score;
  Val sigma;
  bool is_centred = false;  // a box is its centre and its sides, not two corners
};

// In the order of images and classes, and then best first.
struct KeptBoxes {
  Val rows;  // int64 [kept, 3]: image, class and box
  Val scores;
};

// Non-maximum suppression of `boxes` [images, n, 4], for each class of `scores` [images, classes, n].
KeptBoxes suppress_classes(Val boxes, Val scores, const Suppression& how);

}  // namespace thaw::core
