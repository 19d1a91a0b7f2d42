#pragma once

#include <optional>

#include "codecs/npz.h"
#include "vision/resize.h"

namespace thaw::core {

// The class of each part of the model's input.
struct Mask {
  Tensor classes;       // int32 [height, width]
  int64_t class_count;  // kUnknown if the model gives labels rather than scores
};

// From the first output that has a label, or scores of classes, for each cell of a grid with about the
// input's proportions. A single score is that of class 1: a probability if all are from 0 to 1, and otherwise
// a logit.
std::optional<Mask> find_mask(const NamedArrays& outputs, PictureSize input, bool is_channels_first);

}  // namespace thaw::core
