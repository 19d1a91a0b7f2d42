#pragma once

#include "cpu/kernels/packed.h"

// How a product is cut into tasks.

namespace thaw::core::cpu {

constexpr int64_t kMostRows = 192;   // of a task
constexpr int64_t kMostDepth = 512;  // of one pass over a panel, which the second-level cache must hold

struct Split {
  int64_t row_blocks = 1;
  int64_t panel_blocks = 1;
};

Split split_product(int64_t rows, const PackedMatrices& b, int64_t threads);

}  // namespace thaw::core::cpu
