#pragma once

#include "ir/print.h"
#include "rewrite/rules.h"
#include "support/graphs.h"

namespace thaw::core {

// Rewrites the graph with all the rules, expects the same results as before, and returns it. Without inputs
// it is fed random floats, with 3 for each open dimension.
inline std::unique_ptr<Graph> rewritten(FunctionRef<Vals(Builder&)> body, std::vector<Tensor> inputs = {}) {
  std::unique_ptr<Graph> graph = make_graph(body);
  Random random(1);
  for (size_t i = inputs.size(); i < graph->parameters().size(); ++i) {
    Shape shape;
    for (const int64_t dim : graph->parameter(i)->type.shape) shape.push_back(dim == kUnknown ? 3 : dim);
    inputs.push_back(random.floats(shape, -4, 4));
  }
  const std::vector<Tensor> before = run_plainly(*graph, inputs);
  rewrite(*graph, portable_rules());
  rewrite(*graph, compound_rules());
  rewrite(*graph, fusion_rules());
  const std::vector<Tensor> after = run_plainly(*graph, inputs);
  for (size_t i = 0; i < before.size(); ++i) EXPECT_TRUE(agree(after[i], before[i])) << to_string(*graph);
  return graph;
}

// The ops that do work, in order.
inline std::string ops_of(const Graph& graph) {
  std::string names;
  graph.walk([&](const Node& node) {
    if (!node.is(op::constant)) names.append(names.empty() ? "" : " ").append(node.op().name);
  });
  return names;
}

inline Val weights(Builder& builder, const Shape& shape) {
  return builder.constant(Random(static_cast<uint32_t>(builder.graph().nodes().size())).floats(shape));
}

}  // namespace thaw::core
