#pragma once

#include <span>

#include "formats/tensorflow/source_graph.h"

namespace thaw::core {

// The tensors at which a graph is cut: each with its value, or an empty Tensor if it is fed.
using Cuts = std::map<Port, Tensor>;

struct LiveNode {
  struct Edge {
    Port from;
    std::string_view text;  // as the file spells it
  };

  int node = 0;
  std::vector<Edge> edges;  // the data, then the control edges
  // Of a Switch whose predicate is constant, and is no longer among its data. All its readers read one side.
  bool is_settled = false;
};

// Whether the op writes a summary to a file. Such a node is left without inputs.
bool is_summary_writer(std::string_view op);

// What the results need, without summaries. Each node follows those that it needs, except that a loop's Merge
// comes before its NextIteration. With `cuts`, which are then all that will be fed, the TensorFlow 1 branches
// that are never taken are left out too.
std::vector<LiveNode> find_live_nodes(const SourceGraph& graph, const Cuts* cuts,
                                      std::span<const Port> results);

}  // namespace thaw::core
