#include "ir/builder.h"

#include <utility>

#include "ir/infer.h"

namespace thaw::core {
namespace {

// Passes recurse into regions, and typing a loop repeats its body a few times at each level.
constexpr int kMaxRegionDepth = 32;
// Importers limit their own nodes, but some of those become thousands.
constexpr size_t kMostNodes = 4'000'000;

std::vector<Value*> values_of(const Vals& vals) {
  std::vector<Value*> values(vals.size());
  for (size_t i = 0; i < vals.size(); ++i) {
    if (!vals[i]) panic("operand {} of a new node is unset", i);
    values[i] = vals[i].value();
  }
  return values;
}

}  // namespace

Vals Builder::add_all(const OpDef& op, const Vals& inputs, Attrs attrs, Regions regions) {
  require(graph_->nodes().size() < kMostNodes, "the graph has more than {} operations", kMostNodes);
  Node& node = graph_->insert(next_, op, values_of(inputs), std::move(attrs), std::move(regions));
  node.sources = sources;
  try {
    infer_types(node);
  } catch (...) {
    graph_->erase(node);
    throw;
  }
  Vals results;
  results.reserve(node.outputs().size());
  for (const auto& output : node.outputs()) results.emplace_back(*this, output.get());
  return results;
}

Val Builder::add(const OpDef& op, const Vals& inputs, Attrs attrs) {
  return add_all(op, inputs, std::move(attrs)).at(0);
}

Val Builder::constant(const Tensor& value) { return add(op::constant, {}, {{"value", value.retained()}}); }

void Builder::set_results(const Vals& results) { graph_->set_results(values_of(results)); }

std::unique_ptr<Graph> Builder::region(const std::vector<Type>& parameters,
                                       FunctionRef<Vals(const Vals&)> body) {
  require(depth_ < kMaxRegionDepth, "loops and conditions are nested more than {} deep", kMaxRegionDepth);
  auto region = std::make_unique<Graph>();
  const struct Return {
    Builder& builder;
    Graph* graph;
    const Node* next;
    ~Return() {
      builder.graph_ = graph;
      builder.next_ = next;
      --builder.depth_;
    }
  } afterwards{*this, std::exchange(graph_, region.get()), std::exchange(next_, nullptr)};
  ++depth_;
  Vals arguments;
  arguments.reserve(parameters.size());
  for (const Type& type : parameters) arguments.push_back(parameter(type));
  set_results(body(arguments));
  return region;
}

}  // namespace thaw::core
