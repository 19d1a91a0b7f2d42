#pragma once

#include "vision/detections.h"

namespace thaw::core {

// `got` with each picture's detections moved to the rows of the expected ones that they overlap most, so that
// the two can be compared element by element. Both have the detector's outputs, in order; an empty Tensor in
// `expected` is an output that is not known.
NamedArrays in_matching_order(const Detector& detector, const NamedArrays& got, const NamedArrays& expected);

}  // namespace thaw::core
