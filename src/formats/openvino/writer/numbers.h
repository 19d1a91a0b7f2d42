#pragma once

#include "formats/export/obstacles.h"
#include "ir/module.h"

namespace thaw::core::openvino {

// OpenVINO's CPU plugin has no 64-bit numbers, divides and reduces integers in float32, and divides floats
// by way of the reciprocal. This corrects the nodes for which that matters, and makes an obstacle of
// every other node that it would give other numbers. The graph is plain.
void keep_numbers_exact(Entry& entry, exporting::Obstacles& obstacles);

}  // namespace thaw::core::openvino
