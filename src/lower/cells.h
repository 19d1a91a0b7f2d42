#pragma once

#include <functional>

#include "ops/elementwise.h"

// The arithmetic of recurrent layers. Formats differ in how they lay out weights, so the caller does the
// products, and these take the gates' sums.

namespace thaw::core {

struct CellActivations {
  std::function<Val(Val)> gate = sigmoid;
  std::function<Val(Val)> value = tanh;
  std::function<Val(Val)> cell = {};  // of an LSTM's cell, if that is not `value`
};

struct LstmGates {
  Val input, forget, candidate, output;
};

struct LstmOptions {
  CellActivations activations;
  Val input_peephole, forget_peephole, output_peephole;  // each may be unset
  double clip = 0;                                       // if positive, the largest magnitude of the cell
  bool couples_gates = false;                            // the forget gate is what the input gate leaves
};

struct LstmStep {
  LstmGates gates;  // activated
  Val cell, activated_cell, hidden;
};

LstmStep lstm_step(const LstmGates& sums, Val cell, const LstmOptions& options = {});

struct GruStep {
  Val reset, update, candidate, hidden;
};

// `candidate_sum` gets the activated reset gate, which some layers apply before their product and some after.
GruStep gru_step(Val reset_sum, Val update_sum, FunctionRef<Val(Val reset)> candidate_sum, Val hidden,
                 const CellActivations& activations = {});

struct Recurrence {
  Vals state;
  Vals outputs;
};

// Calls `step(t, state)` in a loop for each int32 t below `count`, from the last if `is_backward`. Gives the
// final state, and each output stacked in the order of t. Every output has the shape and type of the first
// state. The stacks have `length` rows, which are zeros from `count` on.
Recurrence run_recurrence(Val count, Val length, const Vals& state, int output_count, bool is_backward,
                          FunctionRef<Recurrence(Val t, const Vals& state)> step);

}  // namespace thaw::core
