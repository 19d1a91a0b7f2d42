#pragma once

#include <array>
#include <string>

#include "base/shape.h"

namespace thaw::core {

// The axes of one operand of an XLA dot product. Each pairs with that of the other operand at its position.
struct DotAxes {
  Ints batch;
  Ints summed;
};

std::array<DotAxes, 2> decode_dot_axes(const std::string& bytes);

// Where an XLA convolution has its axes. Each list is a permutation.
struct ConvAxes {
  Ints input;   // batch, spatial..., channels
  Ints filter;  // spatial..., input channels, output channels
  Ints output;  // batch, spatial..., channels
};

ConvAxes decode_conv_axes(const std::string& bytes);

}  // namespace thaw::core
