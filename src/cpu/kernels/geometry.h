#pragma once

#include <array>
#include <cstdint>

namespace thaw::core::cpu {

// A window along one axis: tap t of output o reads the input at o * stride + t * dilation - before.
struct Axis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;

  int64_t source(int64_t position, int64_t tap) const { return position * stride + tap * dilation - before; }
};

// A window over a channels-last tensor. Missing axes come first, with size 1.
struct Geometry {
  int64_t batch = 1;
  std::array<Axis, 3> axes;  // depth, height, width
  int64_t in_channels = 1;
  int64_t out_channels = 1;
  int64_t groups = 1;

  bool is_planar() const {
    return axes[0].size == 1 && axes[0].input == 1 && axes[0].output == 1 && axes[0].before == 0;
  }
  int64_t taps() const { return axes[0].size * axes[1].size * axes[2].size; }
  int64_t input_pixels() const { return batch * axes[0].input * axes[1].input * axes[2].input; }
  int64_t output_pixels() const { return batch * axes[0].output * axes[1].output * axes[2].output; }
};

}  // namespace thaw::core::cpu
