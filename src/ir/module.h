#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace thaw::core {

// One way to call a model.
struct Entry {
  std::string signature;
  Strings input_names;   // of the graph's parameters
  Strings output_names;  // of its results
  // For each parameter, what it is when it is not fed; an empty Tensor where it must be fed.
  std::vector<Tensor> defaults;
  std::unique_ptr<Graph> graph;
};

// A whole model. Its entries share weights, as their constants share tensors, and resources, by name.
struct Module {
  std::vector<Entry> entries;  // the default one first
  // Gives a new State its variables and tables. It has no parameters or results, and is null if not needed.
  std::unique_ptr<Graph> initializer;
};

}  // namespace thaw::core
