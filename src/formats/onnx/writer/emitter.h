#pragma once

#include <map>
#include <optional>

#include "formats/export/cautions.h"
#include "formats/export/names.h"
#include "onnx_model.pb.h"

namespace thaw::core::onnx {

// A tensor of the ONNX graph. A constant has no name until a node reads it, and an operand that is left out
// has neither.
struct Ref {
  Ref() = default;
  Ref(std::string name, DType dtype) : name(std::move(name)), dtype(dtype) {}
  Ref(Tensor constant) : dtype(constant.dtype()), constant(std::move(constant)) {}

  std::string name;
  DType dtype = DType::float32;
  Tensor constant;
};

using Refs = std::vector<Ref>;

struct Initializer {
  std::string name;
  Tensor tensor;
};

// Adds nodes to an ONNX graph, each in a type that ONNX Runtime has a kernel for.
class Emitter {
 public:
  Emitter(GraphProto& graph, int opset, exporting::Cautions& cautions)
      : cautions(cautions), graphs_{&graph}, opset_(opset) {}

  int opset() const { return opset_; }
  // Refuses an earlier one.
  void require_opset(int least, std::string_view what) const;

  // The result has the type of the op's data, unless another is given.
  Ref emit(std::string_view op, Refs operands, const Attrs& attrs = {}, std::optional<DType> dtype = {});
  Refs emit_all(std::string_view op, Refs operands, const Attrs& attrs,
                const std::vector<std::optional<DType>>& dtypes);
  // For ops whose list of integers was an attribute of that name before the opset `since`.
  Refs emit_listing(std::string_view op, const Ref& x, const Ref& list, std::string_view name, int since,
                    Attrs attrs = {}, size_t results = 1);
  Ref cast(const Ref& x, DType dtype);

  // The node exactly as it is given.
  NodeProto& add_node(std::string_view op, const Refs& operands, const Attrs& attrs, size_t results);
  // While `body` runs, nodes go into `graph`.
  void within(GraphProto& graph, FunctionRef<void()> body);
  GraphProto& graph() const { return *graphs_.back(); }

  // Those of all graphs, which belong in the main one.
  const std::vector<Initializer>& initializers() const { return initializers_; }
  void add_initializer(std::string name, Tensor tensor);

  exporting::Cautions& cautions;
  exporting::Names names;
  std::string stem;  // of the names of new nodes
  bool uses_ml_ops = false;

 private:
  const std::string& name_of(const Ref& operand);

  std::vector<GraphProto*> graphs_;  // from the main one inwards
  int opset_;
  std::vector<Initializer> initializers_;
  std::map<std::string, std::string> constant_names_;  // by type, and elements or address
};

// Unknown dimensions are named after the tensor if `names_dimensions`.
void describe(ValueInfoProto& info, const std::string& name, const Type& type, bool names_dimensions = false);

}  // namespace thaw::core::onnx
