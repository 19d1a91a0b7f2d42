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

}  // namespace thaw::core
