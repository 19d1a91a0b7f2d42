#pragma once

#include "lower/lowering.h"

// The ops of TensorFlow 1's eight-bit graphs, as its quantize_nodes transform writes them. Each gives
// integer levels, and then the floats that the lowest and the highest level of their type stand for.

namespace thaw::core {

Val round_half_away(Val x);

Vals quantized_conv(Call& c);
Vals quantized_matmul(Call& c);
Vals quantized_mul(Call& c);
Vals quantized_add(Call& c);
Vals quantized_bias_add(Call& c);
Vals quantized_relu(Call& c);
Vals quantized_pool(Call& c);
Vals quantized_concat(Call& c);
// The bounds of the levels that are in use, and zero.
Vals used_bounds(Call& c);
// From 32 to 8 bits.
Vals requantize(Call& c, const Vals& new_bounds);

}  // namespace thaw::core
