#pragma once

#include "cpu/kernels/activation.h"

namespace thaw::core::cpu::simd {

// to[row][column] = clamp((from[row][column] - mean[column]) * factor[column] + shift[column])
struct RowScaling {
  const float* from;
  int64_t rows, columns;
  const float* mean;
  const float* factor;
  const float* shift;
  Activation clamp;
  float* to;
  int64_t to_step;
};
void scale_rows(const RowScaling& scaling);

}  // namespace thaw::core::cpu::simd
