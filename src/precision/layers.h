#pragma once

#include "precision/statistics.h"

// Convolutions and products with constant weights: what int8 is about.

namespace thaw::core {

// Whether the node is one that can be done in 8 bits.
bool is_layer(const Node& node);
// Whether it is a product whose weights are [outputs, inputs].
bool is_transposed(const Node& layer);

// Visits each element's position in a filter, its input channel and its output channel.
template <typename Visit>
void for_each_weight(const Shape& filter, int64_t inputs, const Visit& visit) {
  const int64_t outputs = filter[-1];
  const int64_t group_inputs = filter[-2];
  const int64_t group_outputs = outputs / (inputs / group_inputs);
  for (int64_t row = 0, rows = filter.size() / outputs; row < rows; ++row) {
    for (int64_t first = 0, input = row % group_inputs; first < outputs;
         first += group_outputs, input += group_inputs) {
      for (int64_t output = first; output < first + group_outputs; ++output)
        visit(row * outputs + output, input, output);
    }
  }
}

// By a model of a CPU with dot products, never by timing, so that a conversion can be repeated. Open
// dimensions of `input` are guessed. An input that does not come in 8 bits has to be quantised first.
bool is_faster_in_int8(const Node& layer, const Shape& input, bool comes_in_8_bits);

// Weights of -127 to 127, with a scale for each output channel.
struct Int8Weights {
  // Of a product, never transposed.
  explicit Int8Weights(const Node& layer);

  // What to add to each output channel, so that rounding the weights does not move its mean.
  Tensor bias_correction(const Statistics& input) const;

  Tensor original;
  Tensor weights;
  Tensor scales;
};

}  // namespace thaw::core
