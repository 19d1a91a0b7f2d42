// Joins elementwise nodes into one formula, so that their intermediate tensors never reach memory.
#include "ops/formula.h"

#include <map>

#include "rewrite/match.h"
#include "rewrite/rules.h"

namespace thaw::core {
namespace {

// A smaller tensor stays apart: as a step it would be computed again wherever it is repeated.
bool is_joinable(const Value* value, const Node& user) {
  const Node* producer = value->producer();
  return producer && &producer->graph() == &user.graph() &&
         std::ranges::all_of(value->users(), [&](const Node* other) { return other == &user; }) &&
         value->type.shape == user.output()->type.shape && (producer->is(op::formula) || step_of(*producer));
}

class Joiner {
 public:
  explicit Joiner(Builder& builder) : builder_(builder) { steps.reserve(2 * kMostFormulaSteps); }

  void append(const Node& node) {
    Ints positions;
    for (FormulaStep step : steps_of(node)) {
      if (step.kind == FormulaStep::operand) {
        positions.push_back(position_of(node.input(step.index)));
        continue;
      }
      for (int64_t& argument : step.arguments) {
        if (argument != FormulaStep::kNone) argument = positions[argument];
      }
      positions.push_back(std::ssize(steps));
      steps.push_back(step);
    }
    positions_[node.output()] = positions.back();
  }

  FormulaSteps steps;
  Vals operands;

 private:
  int64_t position_of(Value* value) {
    const auto [found, is_new] = positions_.try_emplace(value, std::ssize(steps));
    if (is_new) {
      steps.push_back({.index = std::ssize(operands)});
      operands.emplace_back(builder_, value);
    }
    return found->second;
  }

  Builder& builder_;
  std::map<const Value*, int64_t> positions_;
};

Replacement join_elementwise(Node& node, Builder& builder) {
  for (const Value* input : node.inputs()) {
    if (!is_joinable(input, node)) continue;
    // With its shapes, a node may yet join a convolution or a product, which is better.
    if (steps_of(node).empty() || awaits_shapes(node.graph())) return {};
    Joiner joiner(builder);
    joiner.append(*input->producer());
    joiner.append(node);
    if (joiner.steps.size() <= kMostFormulaSteps)
      return builder.add(op::formula, joiner.operands, to_attrs(joiner.steps));
  }
  return {};
}

}  // namespace

Rules formula_rules() {
  Rules rules;
  for (const OpDef* root : {&op::unary, &op::binary, &op::activation, &op::formula})
    rules.push_back({"join_elementwise", root, join_elementwise});
  return rules;
}

}  // namespace thaw::core
