#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/executable.h"

namespace thaw::core {

// One node of the optimised graph. The figures are for one run, however often a loop calls the node in it.
struct LayerProfile {
  Strings sources;
  std::string op;
  std::string kernel;
  // On the first call.
  std::vector<Shape> input_shapes;
  std::vector<Shape> output_shapes;
  double calls = 0;
  double seconds = 0;
  double flops = 0;            // counted only for convolutions and products
  double peak = 0;             // the most operations a second that the run's threads can do, as measured
  const Node* node = nullptr;  // valid while the engine keeps the graph that ran

  double share_of_peak() const { return flops / seconds / peak; }
};

class Profiler : public Observer {
 public:
  void on_node(const Node& node, std::string_view kernel, std::span<Tensor* const> inputs,
               std::span<Tensor* const> outputs, double seconds) override;

  // The means over that many runs, in the order in which the nodes first ran. Measures the peak.
  std::vector<LayerProfile> layers(int64_t runs) const;

 private:
  std::map<const Node*, size_t> positions_;
  std::vector<LayerProfile> totals_;
  int threads_ = 1;
};

double total_seconds(const std::vector<LayerProfile>& layers);

// A table of the layers, and one of their sums by kernel.
std::string to_string(const std::vector<LayerProfile>& layers);

}  // namespace thaw::core
