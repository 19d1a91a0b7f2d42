#pragma once

#include "formats/import.h"
#include "ir/builder.h"

// A node that cannot be lowered leaves a stand-in, so that import can carry on and find every problem. A
// problem counts only if its stand-in is still needed at the end: it may feed nothing but a branch that was
// dropped.

namespace thaw::core {

struct Problem {
  Fault fault = Fault::unsupported;
  std::string op;
  std::string node;
  std::string reason;
  // Whether it holds whatever the inputs are. The types that follow from a stand-in are guesses.
  bool is_certain = false;
  bool is_awaited = false;  // the node may matter although nothing reads its outputs
};

Vals stand_in(Builder& builder, const Problem& problem, const Vals& inputs, const std::vector<DType>& dtypes);
bool is_stand_in(const Value& value);

// Removes what is not needed, and adds to `unsupported` what remains. If that is only bad input, fails with
// it.
void settle_problems(Graph& graph, std::vector<Unsupported>& unsupported);

}  // namespace thaw::core
