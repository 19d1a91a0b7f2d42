#pragma once

#include <functional>
#include <optional>

#include "runtime/backend.h"

namespace thaw::core {

class ThreadPool;

struct Int8Job {
  int64_t sample_count = 0;  // with none, only the ranges that the graph gives are used
  std::function<std::vector<Tensor>(int64_t index)> sample;  // a tensor for each parameter
  std::optional<double> max_error;
  std::shared_ptr<const Backend> backend;
  std::function<State()> initial_state;
  std::function<bool()> should_stop;
};

struct Int8Report {
  int64_t layers = 0;  // all the convolutions and products with constant weights
  int64_t quantized = 0;
  int64_t kept_for_speed = 0;
  int64_t kept_for_error = 0;
  int64_t calibration_samples = 0;
  int64_t test_samples = 0;  // others than those; with none, the error is that of the one calibration sample
  // The largest difference from float32 in an output, as a share of its largest magnitude in that sample.
  std::optional<double> error;
  bool precedes_choices = false;  // see Outcomes
};

// Puts the layers of a simplified graph into 8 bits, in the form of ops/quantize.h.
Int8Report quantize_graph(std::unique_ptr<Graph>& graph, const Int8Job& job);

}  // namespace thaw::core
