#pragma once

#include "cpu/kernels/activation.h"
#include "cpu/kernels/geometry.h"

namespace thaw::core::cpu::simd {

// Some output rows of one image, for a convolution whose groups each lie within a vector.
struct DepthwiseRows {
  const float* input = nullptr;  // the whole image, as `output` and the residual are
  float* output = nullptr;
  Axis height, width;
  int64_t first_row = 0;
  int64_t end_row = 0;
  int64_t channels = 0;
  int64_t group_size = 1;
  const float* weights = nullptr;  // a row for each tap and member of a group, padded to whole vectors
  Epilogue epilogue;
};

// Whether depthwise_rows has code for this case. It loads a pixel once for all the taps along a row, so the
// window's width and stride are fixed when it is compiled.
bool has_depthwise_rows(const Axis& width, int64_t channels, int64_t group_size);
void depthwise_rows(const DepthwiseRows& rows);

}  // namespace thaw::core::cpu::simd
