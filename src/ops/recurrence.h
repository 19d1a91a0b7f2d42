#pragma once

#include "ops/formula.h"

namespace thaw::core {

namespace op {
// A recurrent layer in float32: one cell, or several that are independent, such as two directions. Each has
//   (count, length, initial states [rows, width]..., matrices and sequences of matrices [count, ...]...)
//   -> its states after `count` steps..., its outputs [length, rows, width]..., which are zero from `count`
//   on.
// Backends form it at load, from loops.
extern const OpDef recurrence;
}  // namespace op

// What one step of a recurrence computes.
struct RecurrentCell {
  static constexpr int kCount = 0, kLength = 1, kFirstState = 2;  // among its operands

  // The operands count from the cell's first. That of an initial state stands for the current one.
  FormulaSteps steps;
  Ints next_states;  // as steps
  Ints outputs;
  int operand_count = 0;

  int state_count() const { return static_cast<int>(next_states.size()); }
  int result_count() const { return static_cast<int>(next_states.size() + outputs.size()); }
  bool is_state(const FormulaStep& step) const {
    return step.kind == FormulaStep::operand && step.index < kFirstState + state_count();
  }
  // Of each step's value, given those of the cell's operands.
  std::vector<Shape> shapes(FunctionRef<Shape(int)> operand) const;
  // The operand kCount, which must not exceed the length or any sequence. The cell's operands start at
  // `first`.
  int64_t checked_count(const KernelCall& k, int first) const;
};

Attrs to_attrs(const std::vector<RecurrentCell>& cells);
std::vector<RecurrentCell> read_recurrent_cells(const Attrs& attrs);

}  // namespace thaw::core
