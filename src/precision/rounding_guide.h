#pragma once

#include <map>

#include "runtime/executable.h"

namespace thaw::core {

// A value that lies between two levels may be rounded either way by right kernels, and a deep network turns
// one such difference into a different draw of all its rounding noise. So a reference run on an int8 graph
// breaks those ties as the fast kernels did, and no others; all else must then agree as closely as in
// float32.
class RoundingGuide : public Observer {
 public:
  static bool is_needed(const Graph& graph);

  // Runs `fast`. This then observes the reference run, and passes on to `next`, which may be null.
  RoundingGuide(const Executable& fast, const std::vector<Tensor>& feeds, RunOptions options, Observer* next);

  void on_node(const Node& node, std::string_view kernel, std::span<Tensor* const> inputs,
               std::span<Tensor* const> outputs, double seconds) override;
  void on_regions_done(const Node& node, std::span<Tensor* const> outputs) override;

 private:
  std::map<std::string, Tensor> levels_;  // by mark
  Observer* next_;
};

}  // namespace thaw::core
