#pragma once

#include <unordered_map>

#include "ir/graph.h"

namespace thaw::core {

// A graph to change, whose values outside the regions are found by those of the original.
class GraphCopy {
 public:
  explicit GraphCopy(const Graph& original) : graph(original.clone()) {
    for (size_t i = 0; i < original.parameters().size(); ++i)
      copies_[original.parameter(i)] = graph->parameter(i);
    auto copy = graph->nodes().begin();
    for (const Node& node : original.nodes()) {
      for (size_t i = 0; i < node.outputs().size(); ++i) copies_[node.output(i)] = copy->output(i);
      ++copy;
    }
  }

  Value* operator[](const Value* original) const { return copies_.at(original); }
  // What to build before, so as to come straight after a value of the copy.
  const Node* after(const Value* copy) const {
    return copy->producer() ? graph->after(*copy->producer()) : graph->first();
  }

  std::unique_ptr<Graph> graph;

 private:
  std::unordered_map<const Value*, Value*> copies_;
};

}  // namespace thaw::core
