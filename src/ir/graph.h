#pragma once

#include <list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "ir/op.h"

namespace thaw::core {

class Graph;
using Regions = std::vector<std::unique_ptr<Graph>>;

// An SSA value: the result of a node, or a parameter of a graph.
class Value {
 public:
  Value(Node* producer, Type type) : type(std::move(type)), producer_(producer) {}

  Node* producer() const { return producer_; }  // null for a parameter
  // The producer, if it is that op.
  Node* produced_by(const OpDef& op) const;
  // The tensor, if the producer is a Constant.
  const Tensor* constant() const { return produced_by(op::constant) ? &type.value : nullptr; }
  // One entry for each use, including those in regions and as a graph's result.
  const std::vector<Node*>& users() const { return users_; }
  // Hands every use, and the marks, to `equal`, which must always hold the same tensor.
  void replace_with(Value* equal);

  Type type;
  // The tensors of the source model that this value is equal to, by the names that the user knows.
  Strings marks;

 private:
  friend class Node;
  // Both take constant time, as one constant may be read by every node of a graph.
  void add_use(Node& user, uint32_t input);
  void remove_use(uint32_t position);

  Node* producer_;
  std::vector<Node*> users_;
  std::vector<uint32_t> input_of_user_;  // which of each user's inputs this is
};

// A rewrite never changes what a node computes; it adds another, so marks and types stay true.
class Node {
 public:
  Node(Graph& graph, const OpDef& op, std::vector<Value*> inputs, Attrs attrs, Regions regions);
  ~Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  const OpDef& op() const { return *op_; }
  bool is(const OpDef& op) const { return op_ == &op; }
  Graph& graph() const { return *graph_; }
  const Attrs& attrs() const { return attrs_; }
  Effects effects() const;  // its own, and those of its regions

  const std::vector<Value*>& inputs() const { return inputs_; }
  Value* input(size_t i) const { return inputs_.at(i); }
  void set_inputs(std::vector<Value*> inputs);
  const std::vector<std::unique_ptr<Value>>& outputs() const { return outputs_; }
  Value* output(size_t i = 0) const { return outputs_.at(i).get(); }
  // Creates the outputs on the first call.
  void set_output_types(std::vector<Type> types);
  bool is_used() const;

  // A region may use any value that is defined before its node.
  const Regions& regions() const { return regions_; }
  Graph& region(size_t i) const { return *regions_.at(i); }

  // "node 'conv1/Conv2D' (Conv)", for messages.
  std::string describe() const;

  // The nodes of the source model that this one does the work of; the main one first.
  Strings sources;

 private:
  friend class Graph;
  friend class Value;
  Graph* graph_;
  const OpDef* op_;
  std::vector<Value*> inputs_;
  std::vector<uint32_t> position_among_users_;  // of each input
  std::vector<std::unique_ptr<Value>> outputs_;
  Attrs attrs_;
  Regions regions_;
  std::list<Node>::iterator position_;
};

// Parameters, nodes in the order in which they run, and results.
class Graph {
 public:
  Graph();
  ~Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  Value* add_parameter(Type type);
  const std::vector<std::unique_ptr<Value>>& parameters() const { return parameters_; }
  Value* parameter(size_t i) const { return parameters_.at(i).get(); }

  const std::vector<Value*>& results() const { return yield_.inputs(); }
  void set_results(std::vector<Value*> results) { yield_.set_inputs(std::move(results)); }
  const Node& yield() const { return yield_; }

  // Adds a node with no outputs yet, before `next` or at the end. Builder is the usual way in.
  Node& insert(const Node* next, const OpDef& op, std::vector<Value*> inputs, Attrs attrs,
               Regions regions = {});
  // The node's outputs must be unused.
  void erase(Node& node);
  // Moves a node of any graph here, before `next` or to the end.
  void adopt(Node& node, const Node* next);

  const std::list<Node>& nodes() const { return nodes_; }
  Node* first() { return nodes_.empty() ? nullptr : &nodes_.front(); }
  Node* last() { return nodes_.empty() ? nullptr : &nodes_.back(); }
  // Null at the ends.
  Node* after(const Node& node);
  Node* before(const Node& node);

  Node* parent() const { return parent_; }  // the node that owns this region
  Effects effects() const;
  // Visits every node in order, each before the nodes of its regions.
  void walk(FunctionRef<void(const Node&)> visit) const;
  // A copy of a graph that is not a region. Constants share their tensors.
  std::unique_ptr<Graph> clone() const;

 private:
  friend class Node;
  Node* parent_ = nullptr;
  std::vector<std::unique_ptr<Value>> parameters_;
  std::list<Node> nodes_;
  Node yield_;
};

}  // namespace thaw::core
