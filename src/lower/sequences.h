#pragma once

#include "lower/cells.h"

namespace thaw::core {

// Runs a cell over `sums` [time, batch, ...]. `step` takes those of one time and the state, and gives the
// next state, whose first part is the output. Past its length a sequence keeps its state and gives zeros;
// without `lengths` all are whole.
Recurrence run_sequences(Val sums, Val lengths, const Vals& initial, bool has_output, bool is_backward,
                         FunctionRef<Vals(Val sums, const Vals& state)> step);

}  // namespace thaw::core
