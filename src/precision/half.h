#pragma once

#include "ir/graph.h"

namespace thaw::core {

struct HalfCounts {
  int64_t narrowed = 0;
  int64_t spoiled = 0;  // and so left in float32
};

// Stores in float16 the weights of convolutions and products, and embedding tables. The graphs are simplified
// ones; what they share, they go on sharing.
HalfCounts store_weights_in_half(std::span<Graph* const> graphs);

// Whether rounding this matrix, or filter, to float16 would cost more than its usual relative error.
// `gains` are those of the batch norm that follows, if one does.
bool is_spoiled_by_half(const Tensor& weights, std::span<const float> gains = {});

}  // namespace thaw::core
