#pragma once

#include <functional>

#include "formats/keras/layer.h"

namespace thaw::core::keras {

// One recurrent cell with its weights. Channels are last in everything that it takes and gives.
struct Cell {
  int64_t units = 0;
  int state_count = 1;
  // The input's share of the gates' sums, for all steps at once: [time, batch, ..., gates * units].
  std::function<Val(Val x)> project;
  // From one step of those sums and the state, the next state. Its first tensor is the output.
  std::function<Vals(Val sums, const Vals& state)> advance;
};

// The cells of a recurrent layer whose input has `channels`, in the order in which the input passes them.
std::vector<Cell> read_cells(Layer& layer, int64_t channels);

}  // namespace thaw::core::keras
