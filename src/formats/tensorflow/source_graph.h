#pragma once

#include <compare>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/common/words.h"
#include "ir/attrs.h"

namespace thaw::core {

namespace proto {
class AttrValue;
class FunctionDef;
class GraphDef;
class NodeDef;
class TensorProto;
}  // namespace proto

class SourceModel;

// An output of a node.
struct Port {
  static constexpr int kControl = -1;  // as the index: only that the node has run

  int node = 0;
  int index = 0;

  bool is_control() const { return index == kControl; }
  auto operator<=>(const Port&) const = default;
};

struct SourceNode {
  std::string_view name;
  std::string_view op;
  std::vector<Port> inputs;
  std::vector<int> controls;  // the nodes that must run first
  // Why the node's inputs are incomplete. It is an error only if the node is needed.
  std::string defect;
  const proto::NodeDef* def = nullptr;  // null for a function's argument
};

// A function of the library, with the values of the attributes that its body leaves open.
struct FunctionName {
  std::string name;
  std::map<std::string_view, const proto::AttrValue*> bindings;

  auto operator<=>(const FunctionName&) const = default;
};

// The nodes of a GraphDef or of a function's body, in file order, with their edges resolved.
class SourceGraph {
 public:
  SourceGraph(const SourceModel& model, const proto::GraphDef& def);
  // The function's arguments become its first nodes, with the op "_Arg".
  SourceGraph(const SourceModel& model, const proto::FunctionDef& def, const FunctionName& name);

  const SourceModel& model() const { return *model_; }
  int size() const { return static_cast<int>(nodes_.size()); }
  const SourceNode& operator[](int node) const { return nodes_[node]; }

  // -1 if there is no such node.
  int find(std::string_view name) const;
  // The tensor "name" or "name:1", or the node "^name". If there is none, fails with the nearest of the
  // nodes' names and `other_names`.
  Port port(std::string_view name, Strings other_names = {}) const;
  // "name" for output 0, else "name:1".
  std::string name_of(Port port) const;

  // All but the annotations, whose names start with "_". Functions appear as their names, and a tensor is
  // the same memory on every call.
  Attrs attrs(int node) const;
  // Null if the node lacks it.
  const proto::AttrValue* attr(int node, std::string_view name) const;
  // The function, or the list of them, in an attribute.
  std::vector<FunctionName> functions(int node, std::string_view attr_name) const;
  // The function that the node's op names.
  FunctionName function_of_op(int node) const;

  // Of a function's body alone.
  std::vector<Port> arguments;
  std::vector<Port> results;  // followed by the nodes that run for their effects

 private:
  void add_node(std::string_view name, std::string_view op, const proto::NodeDef* def);
  void connect_nodes();
  Port resolve(std::string_view input) const;
  int first_output_of(int node, std::string_view argument) const;
  const proto::AttrValue* bound(const proto::AttrValue& value) const;

  const SourceModel* model_;
  bool is_function_ = false;
  std::map<std::string_view, const proto::AttrValue*> bindings_;
  std::vector<SourceNode> nodes_;
  std::unordered_map<std::string_view, int> by_name_;
};

// A GraphDef with its library of functions. Not for use from several threads.
class SourceModel {
 public:
  // Tensors are moved out of `def` as they are first read; they outlive it.
  explicit SourceModel(std::shared_ptr<proto::GraphDef> def);
  SourceModel(const SourceModel&) = delete;
  SourceModel& operator=(const SourceModel&) = delete;

  const SourceGraph& graph() const { return *graph_; }
  int producer_version() const;
  // Null if the library lacks it.
  const proto::FunctionDef* find_function(std::string_view name) const;
  // Fails if the library lacks it.
  const SourceGraph& function(const FunctionName& name) const;
  const Tensor& tensor(const proto::TensorProto& message) const;

 private:
  std::shared_ptr<proto::GraphDef> def_;
  std::unordered_map<std::string_view, const proto::FunctionDef*> library_;
  std::unique_ptr<SourceGraph> graph_;
  mutable std::map<FunctionName, SourceGraph> bodies_;
  mutable std::unordered_map<const proto::TensorProto*, Tensor> tensors_;
};

}  // namespace thaw::core
