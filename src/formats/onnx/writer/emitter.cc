#include "formats/onnx/writer/emitter.h"

#include <utility>

#include "base/convert.h"
#include "formats/onnx/element_type.h"
#include "formats/onnx/writer/kernel_types.h"

namespace thaw::core::onnx {
namespace {

void add_attribute(NodeProto& node, const std::string& name, const Attr& value) {
  AttributeProto& attribute = *node.add_attribute();
  attribute.set_name(name);
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    attribute.set_type(AttributeProto::INT);
    attribute.set_i(*integer);
  } else if (const auto* real = std::get_if<double>(&value)) {
    attribute.set_type(AttributeProto::FLOAT);
    attribute.set_f(static_cast<float>(*real));
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    attribute.set_type(AttributeProto::STRING);
    attribute.set_s(*text);
  } else if (const auto* integers = std::get_if<Ints>(&value)) {
    attribute.set_type(AttributeProto::INTS);
    attribute.mutable_ints()->Add(integers->begin(), integers->end());
  } else if (const auto* texts = std::get_if<Strings>(&value)) {
    attribute.set_type(AttributeProto::STRINGS);
    for (const std::string& one : *texts) attribute.add_strings(one);
  } else if (const auto* dtype = std::get_if<DType>(&value)) {
    attribute.set_type(AttributeProto::INT);
    attribute.set_i(element_type_of(*dtype));
  } else {
    panic("the attribute {} has a type that is never written", name);
  }
}

// Equal for small tensors with equal elements, and for large ones that share theirs.
std::string identity_of(const Tensor& tensor) {
  constexpr size_t kMostComparedBytes = 256;
  if (!is_plain(tensor.dtype()) || tensor.byte_size() > kMostComparedBytes) {
    return fmt::format("{} at {}", tensor, static_cast<const void*>(tensor.bytes()));
  }
  return to_string(tensor) + std::string(reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size());
}

}  // namespace

void Emitter::require_opset(int least, std::string_view what) const {
  if (opset_ < least) refuse("{} needs --opset {} or later", what, least);
}

Ref Emitter::emit(std::string_view op, Refs operands, const Attrs& attrs, std::optional<DType> dtype) {
  return emit_all(op, std::move(operands), attrs, {dtype})[0];
}

Refs Emitter::emit_all(std::string_view op, Refs operands, const Attrs& attrs,
                       const std::vector<std::optional<DType>>& dtypes) {
  const KernelTypes kernel = kernel_types(op);
  const DType given = operands.at(kernel.first_data()).dtype;
  const DType working = kernel.working_type(given);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (kernel.is_data(i)) operands[i] = cast(operands[i], working);
  }
  const NodeProto& node = add_node(op, operands, attrs, dtypes.size());
  Refs results;
  for (size_t i = 0; i < dtypes.size(); ++i) {
    const Ref result(node.output(static_cast<int>(i)), dtypes[i].value_or(working));
    results.push_back(cast(result, dtypes[i].value_or(given)));
  }
  return results;
}

Refs Emitter::emit_listing(std::string_view op, const Ref& x, const Ref& list, std::string_view name,
                           int since, Attrs attrs, size_t results) {
  if (!list.constant) require_opset(since, fmt::format("computing its {} as it runs", name));
  const std::vector<std::optional<DType>> dtypes(results);
  if (opset_ >= since) return emit_all(op, {x, list}, attrs, dtypes);
  attrs.set(name, list.constant.to_ints());
  return emit_all(op, {x}, attrs, dtypes);
}

Ref Emitter::cast(const Ref& x, DType dtype) {
  if (x.dtype == dtype) return x;
  if (x.constant) return convert(x.constant, dtype);
  if (x.dtype == DType::bfloat16 || dtype == DType::bfloat16) require_opset(13, "bfloat16");
  return {add_node("Cast", {x}, {{"to", dtype}}, 1).output(0), dtype};
}

NodeProto& Emitter::add_node(std::string_view op, const Refs& operands, const Attrs& attrs, size_t results) {
  NodeProto& node = *graph().add_node();
  node.set_op_type(std::string(op));
  node.set_name(names.unique(stem));
  for (const Ref& operand : operands) node.add_input(name_of(operand));
  for (size_t i = 0; i < results; ++i) node.add_output(names.unique(fmt::format("{}:{}", node.name(), i)));
  for (const auto& [name, value] : attrs.entries()) add_attribute(node, name, value);
  return node;
}

void Emitter::within(GraphProto& graph, FunctionRef<void()> body) {
  // Protobuf reads messages 100 deep. A subgraph adds three, and the model and a shape take six.
  constexpr size_t kDeepestSubgraph = 31;
  if (graphs_.size() > kDeepestSubgraph)
    refuse("branches and loops nest more than {} deep", kDeepestSubgraph);
  graphs_.push_back(&graph);
  const struct Return {
    std::vector<GraphProto*>& graphs;
    ~Return() { graphs.pop_back(); }
  } afterwards{graphs_};
  body();
}

void Emitter::add_initializer(std::string name, Tensor tensor) {
  initializers_.push_back({std::move(name), std::move(tensor)});
}

const std::string& Emitter::name_of(const Ref& operand) {
  if (!operand.constant) return operand.name;
  if (operand.dtype == DType::bfloat16) require_opset(13, "bfloat16");
  std::string& name = constant_names_[identity_of(operand.constant)];
  if (name.empty()) {
    name = names.unique(stem + "/constant");
    add_initializer(name, operand.constant);
  }
  return name;
}

void describe(ValueInfoProto& info, const std::string& name, const Type& type, bool names_dimensions) {
  info.set_name(name);
  TypeProto::Tensor& tensor = *info.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(element_type_of(type.dtype));
  if (!type.shape.has_rank()) return;
  TensorShapeProto& shape = *tensor.mutable_shape();
  for (int axis = 0; axis < type.shape.rank(); ++axis) {
    TensorShapeProto::Dimension& dim = *shape.add_dim();
    if (type.shape[axis] != kUnknown) {
      dim.set_dim_value(type.shape[axis]);
    } else if (names_dimensions) {
      // Dimensions of one name are taken to be equal, so each has its own.
      dim.set_dim_param(fmt::format("{}_dim{}", name, axis));
    }
  }
}

}  // namespace thaw::core::onnx
