#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codecs/npz.h"

namespace thaw::core {

struct ScoredClass {
  int64_t label;
  float score;
  std::string name;  // empty if it has none
};

struct Classification {
  std::string output;  // that the scores are from
  int64_t class_count;
  bool are_probabilities;  // from 0 to 1 with a sum of 1, as after a softmax
  std::vector<ScoredClass> best;
};

// The best `count` classes of one example that reach `threshold`, if the outputs are those of a classifier:
// all of them vectors. Of several, the first with probabilities is used.
std::optional<Classification> classify(const NamedArrays& outputs, float threshold, size_t count = 5);

}  // namespace thaw::core
