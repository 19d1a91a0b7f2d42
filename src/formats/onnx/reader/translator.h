#pragma once

#include <map>
#include <unordered_map>

#include "formats/onnx/reader/schedule.h"
#include "formats/onnx/reader/tensors.h"
#include "ir/builder.h"

namespace thaw::core::onnx {

using Attributes = std::map<std::string_view, const AttributeProto*>;

// The model's own graph, or one call of a local function.
struct Frame {
  int64_t opset = 0;
  Attributes attributes;  // of the call, for the body to refer to
  std::string prefix;     // of the names that messages show
};

// The tensors that a graph can see.
struct Scope {
  Val find(std::string_view name) const;  // fails if there is none
  // Notes the types that the file states, which tell what a node gives that cannot be lowered.
  void declare(const GraphProto& graph);

  const Frame& frame;
  const Scope* outer = nullptr;
  std::unordered_map<std::string_view, Val> values;
  std::unordered_map<std::string_view, const TypeProto*> declared;
};

// The version of the default domain among these, or `fallback`.
int64_t default_opset(const google::protobuf::RepeatedPtrField<OperatorSetIdProto>& imports,
                      int64_t fallback);
// The node's op, with its domain unless that is the default one.
std::string qualified_op(const NodeProto& node);

// Lowers nodes, inlining the local functions that they call.
class Translator {
 public:
  Translator(const ModelProto& model, TensorReader& tensors, Builder& builder);

  // Adds the node's outputs to the scope; stand-ins if it cannot be lowered.
  void translate(const NodeProto& node, Scope& scope);
  // A constant, or a stand-in if the tensor is of a type that Thaw lacks.
  Val constant(std::string_view name, FunctionRef<Tensor()> read);

 private:
  Vals lower(const NodeProto& node, const std::string& name, const Vals& inputs, const Scope& scope);
  Vals call_graph(const GraphProto& graph, const Vals& arguments, const Scope& outer);
  Vals call_function(const FunctionProto& function, Frame frame, const Vals& arguments);
  Vals translate_all(const Schedule& plan, const Names& results, Scope& scope);
  Attrs values_of(const Attributes& attributes);
  const FunctionProto* function_of(const NodeProto& node) const;

  TensorReader& tensors_;
  Builder& builder_;
  std::map<Names, const FunctionProto*> functions_;  // by domain, name and overload
  int depth_ = 0;
  int64_t inlined_nodes_ = 0;
  bool is_past_limit_ = false;
};

}  // namespace thaw::core::onnx
