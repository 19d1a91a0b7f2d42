#pragma once

#include <array>

#include "ops/activation.h"
#include "ops/elementwise.h"

// Short float32 programs that a backend runs as one op, with their intermediate values in its cache.

namespace thaw::core {

namespace op {
// (operands...) {steps, numbers} -> the last step's result. The steps are elementwise, and broadcast.
// Backends form it at load.
extern const OpDef formula;
}  // namespace op

constexpr size_t kMostFormulaSteps = 32;

struct FormulaStep {
  static constexpr int64_t kNone = -1;
  enum Kind : uint8_t {
    operand,   // the one at `index`
    activate,  // (x)
    combine,   // (a, b) by `function`, for which is_arithmetic holds
    // The rest is for the cells of ops/recurrence.h, whose values are matrices.
    element,         // the current one of the sequence that is the operand at `index`
    select,          // (condition, where that is not zero, where it is)
    columns,         // (x) -> `width` of its columns from `index` on
    product,         // (x, an operand[, addend]) -> their matrix product, plus the addend
    joined_product,  // the same, and the addend must have the rows of x, as if the two had been concatenated
  };

  Kind kind = operand;
  std::array<int64_t, 3> arguments{kNone, kNone, kNone};  // earlier steps
  int64_t index = 0;
  int64_t width = 0;
  Binary function = Binary::add;
  FusedActivation activation;
};

using FormulaSteps = std::vector<FormulaStep>;

bool is_arithmetic(Binary function);
// What a float32 elementwise node does, with its inputs' positions as arguments; nothing if no step does
// that.
std::optional<FormulaStep> step_of(const Node& node);
// The whole program of such a node or of a Formula; empty for any other.
FormulaSteps steps_of(const Node& node);

// As the attributes "steps" and "numbers".
Attrs to_attrs(const FormulaSteps& steps);
FormulaSteps read_steps(const Attrs& attrs);

// The shape and the value of every step. `leaf` gives those of operands and elements.
std::vector<Shape> infer_steps(const FormulaSteps& steps, FunctionRef<Shape(const FormulaStep&)> leaf);
std::vector<Tensor> evaluate_steps(const FormulaSteps& steps, FunctionRef<Tensor(const FormulaStep&)> leaf);

}  // namespace thaw::core
