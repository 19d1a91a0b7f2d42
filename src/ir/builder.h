#pragma once

#include <memory>
#include <vector>

#include "ir/graph.h"

namespace thaw::core {

class Builder;

// A value with the builder that extends its graph, so that ops compose as plain functions: `abs(x) + 1`.
class Val {
 public:
  Val() = default;
  Val(Builder& builder, Value* value) : builder_(&builder), value_(value) {}

  explicit operator bool() const { return value_ != nullptr; }
  Builder& builder() const { return *builder_; }
  Value* value() const { return value_; }
  const Type& type() const { return value_->type; }
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  // The elements of a constant, or of a small tensor that follows from constants and shapes; else null.
  const Tensor* known_value() const { return type().known_value(); }

 private:
  Builder* builder_ = nullptr;
  Value* value_ = nullptr;
};

using Vals = std::vector<Val>;

// Adds nodes to a graph, inferring their types as it goes; an invalid node fails at once and is not added.
class Builder {
 public:
  // Adds before `next`, or at the end.
  explicit Builder(Graph& graph, const Node* next = nullptr) : graph_(&graph), next_(next) {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Vals add_all(const OpDef& op, const Vals& inputs, Attrs attrs = {}, Regions regions = {});
  // The first result.
  Val add(const OpDef& op, const Vals& inputs, Attrs attrs = {});

  Val constant(const Tensor& value);
  Val number(double value, DType dtype) { return constant(Tensor::of_number(value, dtype)); }
  Val ints(const Ints& values, DType dtype = DType::int32) {
    return constant(Tensor::of_ints(values, dtype));
  }
  Val parameter(Type type) { return {*this, graph_->add_parameter(std::move(type))}; }
  void set_results(const Vals& results);

  // A region for a node that is yet to be added. While `body` runs, this builder adds to the region, and
  // every Val from outside may be used.
  std::unique_ptr<Graph> region(const std::vector<Type>& parameters, FunctionRef<Vals(const Vals&)> body);

  Graph& graph() const { return *graph_; }
  const Node* next() const { return next_; }

  Strings sources;  // given to each new node

 private:
  Graph* graph_;
  const Node* next_;
  int depth_ = 0;
};

// Adds a node with the builder of its first input, and gives its first result.
inline Val build(const OpDef& op, const Vals& inputs, Attrs attrs = {}) {
  return inputs.at(0).builder().add(op, inputs, std::move(attrs));
}

}  // namespace thaw::core
