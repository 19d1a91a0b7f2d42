#pragma once

#include <unordered_set>
#include <vector>

#include "ir/graph.h"

namespace thaw::core {

// Where the error of a graph's layers can be measured. That is at its results, except behind a choice such as
// a top class or a detector's boxes: there the least error may change everything, so it is measured on the
// floats that are chosen from.
struct Outcomes {
  explicit Outcomes(const Graph& graph);

  std::vector<const Value*> values;
  bool precedes_choices = false;
  // Those outside the regions that reach the values, and so can be quantised.
  std::unordered_set<const Node*> layers;
};

// The largest difference, and the root of the mean square, as shares of the largest expected magnitude.
struct Deviation {
  static Deviation of(const Tensor& got, const Tensor& expected);

  double largest = 0;
  double typical = 0;
};

}  // namespace thaw::core
