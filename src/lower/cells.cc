#include "lower/cells.h"

#include "ops/control.h"
#include "ops/list.h"
#include "ops/shape.h"

namespace thaw::core {

LstmStep lstm_step(const LstmGates& sums, Val cell, const LstmOptions& options) {
  const auto gate = [&](Val sum, Val peephole) {
    return options.activations.gate(peephole ? sum + cell * peephole : sum);
  };
  LstmGates gates{gate(sums.input, options.input_peephole), gate(sums.forget, options.forget_peephole),
                  options.activations.value(sums.candidate)};
  if (options.couples_gates) gates.forget = 1 - gates.input;
  cell = gates.input * gates.candidate + gates.forget * cell;
  if (options.clip > 0) cell = clamp(cell, -options.clip, options.clip);
  gates.output = gate(sums.output, options.output_peephole);
  const Val activated =
      (options.activations.cell ? options.activations.cell : options.activations.value)(cell);
  return {gates, cell, activated, gates.output * activated};
}

GruStep gru_step(Val reset_sum, Val update_sum, FunctionRef<Val(Val)> candidate_sum, Val hidden,
                 const CellActivations& activations) {
  const Val reset = activations.gate(reset_sum);
  const Val update = activations.gate(update_sum);
  const Val candidate = activations.value(candidate_sum(reset));
  return {reset, update, candidate, update * (hidden - candidate) + candidate};
}

Recurrence run_recurrence(Val count, Val length, const Vals& state, int output_count, bool is_backward,
                          FunctionRef<Recurrence(Val, const Vals&)> step) {
  Builder& builder = count.builder();
  const DType dtype = state.at(0).dtype();
  const Val row_shape = shape_of(state[0]);
  // The loop carries the state, a list for each output, and the counter.
  Vals initial = state;
  for (int i = 0; i < output_count; ++i) initial.push_back(list_new(dtype, length, row_shape));
  initial.push_back(builder.number(0, DType::int32));
  const auto state_of = [&](const Vals& carried) {
    return Vals(carried.begin(), carried.begin() + std::ssize(state));
  };

  const auto advance = [&](const Vals& carried) {
    const Val t = is_backward ? count - 1 - carried.back() : carried.back();
    auto [next, outputs] = step(t, state_of(carried));
    for (int i = 0; i < output_count; ++i)
      next.push_back(list_set(carried[state.size() + i], t, outputs.at(i)));
    next.push_back(carried.back() + 1);
    return next;
  };
  const Vals last =
      while_loop(builder, initial, [&](const Vals& carried) { return less(carried.back(), count); }, advance);

  const int64_t known_length = length.known_value() ? length.known_value()->to_int() : kUnknown;
  Vals stacks(output_count);
  for (int i = 0; i < output_count; ++i)
    stacks[i] = list_stack(last[state.size() + i], dtype, row_shape, known_length);
  return {state_of(last), stacks};
}

}  // namespace thaw::core
