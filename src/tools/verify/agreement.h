#pragma once

#include <string>

#include "base/tensor.h"

namespace thaw::core {

// How a tensor compares with the one that is expected.
struct Agreement {
  bool holds = true;
  // Of floats with the same shape and type, over the elements that are finite in both.
  double error = 0;
  double allowed = 0;
  std::string description;  // "off by 0.3, where 0.001 is allowed: element [0, 2] is 1.3, not 1"
};

// Floats agree when the largest error is within 2e-4 of the largest expected magnitude (1e-2 with 16 bits),
// and NaN and the infinities are in the same places. Shapes, types and all other elements must be equal.
// numpy has no bfloat16, so float32 may stand for it in `expected`.
Agreement compare(const Tensor& got, const Tensor& expected, double least_allowed = 0);

}  // namespace thaw::core
