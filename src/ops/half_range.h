#pragma once

#include "base/tensor.h"

// Which weights can be stored in float16.

namespace thaw::core {

// A narrower table holds such things as anchors or numbered classes, which cannot stand the loss.
bool is_embedding(const Shape& table);

// Whether rounding this matrix, or filter [..., in, out], to float16 would cost more than its usual relative
// error. `gains` are those of the batch norm that follows, if one does.
bool is_spoiled_by_half(const Tensor& weights, std::span<const float> gains = {});

}  // namespace thaw::core
