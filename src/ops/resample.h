#pragma once

#include <string_view>
#include <vector>

#include "base/tensor.h"

// Separable filters along one axis of an image. Their float32 arithmetic is in TensorFlow's order: a last bit
// decides which pixel is sampled, and what a later cast to uint8 gives.

namespace thaw::core {

struct Tap {
  int64_t source;
  float weight;
};

// For each position of the output, the input positions whose weighted sum it is.
using Filter = std::vector<std::vector<Tap>>;

// Where the positions of a resized axis lie in the input.
struct ResizeAxis {
  ResizeAxis(int64_t input, int64_t output, bool align_corners, bool half_pixel_centers);
  float source(int64_t position) const;
  int64_t clamp(int64_t index) const { return std::clamp<int64_t>(index, 0, input - 1); }

  int64_t input;
  int64_t output;
  bool half_pixel_centers;
  float scale;
};

Filter bicubic_filter(const ResizeAxis& axis);
// Its weights sum to the axis's scale, not to one.
Filter area_filter(const ResizeAxis& axis);

struct SamplingKernel {
  std::string_view name;
  float radius;
  float (*weight)(float distance);
};

// Refuses an unknown name.
const SamplingKernel& sampling_kernel(std::string_view name);
Filter sampling_filter(const SamplingKernel& kernel, int64_t input, int64_t output, float scale,
                       float translation, bool antialias);

// Filters an axis of a float32 tensor that is not empty.
Tensor resample(const Tensor& x, int axis, const Filter& filter);

}  // namespace thaw::core
