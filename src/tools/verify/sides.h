#pragma once

#include "api/engine.h"
#include "tools/verify/trace.h"

// The computations that `verify` sets against each other. What they are given must outlive them.

namespace thaw::core {

// Each run starts from the model's initial state. `feeds` has passed Signature::check_feeds.
Side engine_side(const Engine& engine, const std::vector<Tensor>& feeds);

// The arrays that are named after an output of `signature` are the outputs; the others are visited.
Side saved_side(const NamedArrays& arrays, const Signature& signature);

struct TensorFlowJob {
  std::string python;
  std::string path;
  ImportOptions options;
  const Engine& plain;  // the same model, as imported
};

// TensorFlow or Keras, in a subprocess. Each run sets `name` to what ran, such as "TensorFlow 1.15.5", and
// adds what went wrong with the inner tensors to `notes`.
Side tensorflow_side(const TensorFlowJob& job, const std::vector<Tensor>& feeds, std::string& name,
                     Strings& notes);

// "name:0" for "name", and the reverse.
std::string to_mark(const std::string& name);
std::string without_index_zero(const std::string& mark);

}  // namespace thaw::core
