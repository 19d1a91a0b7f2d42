#include "formats/tensorflow/node_defs.h"

#include <cctype>

#include "formats/tensorflow/values.h"

namespace thaw::core {

proto::NodeDef& add_node_def(NodeDefs& nodes, const std::string& name, std::string_view op,
                             const Strings& inputs) {
  proto::NodeDef& node = *nodes.Add();
  node.set_name(name);
  node.set_op(std::string(op));
  for (const std::string& input : inputs) node.add_input(input);
  return node;
}

proto::AttrValue& attr_of(proto::NodeDef& node, std::string_view name) {
  for (proto::AttrEntry& entry : *node.mutable_attr()) {
    if (entry.key() == name) return *entry.mutable_value();
  }
  proto::AttrEntry& entry = *node.add_attr();
  entry.set_key(std::string(name));
  return *entry.mutable_value();
}

void replace_op(proto::NodeDef& node, std::string_view op, const Strings& inputs) {
  Strings all = inputs;
  for (const std::string& input : node.input()) {
    if (input.starts_with('^')) all.push_back(input);
  }
  node.set_op(std::string(op));
  node.clear_attr();
  node.mutable_input()->Assign(all.begin(), all.end());
}

proto::DataType to_data_type(DType dtype) {
  for (const proto::DataType type :
       {proto::DT_FLOAT, proto::DT_DOUBLE, proto::DT_HALF, proto::DT_BFLOAT16, proto::DT_INT8,
        proto::DT_INT16, proto::DT_INT32, proto::DT_INT64, proto::DT_UINT8, proto::DT_UINT16,
        proto::DT_UINT32, proto::DT_UINT64, proto::DT_BOOL, proto::DT_COMPLEX64, proto::DT_COMPLEX128,
        proto::DT_STRING, proto::DT_VARIANT}) {
    if (to_dtype(type) == dtype) return type;
  }
  return proto::DT_RESOURCE;
}

void put_shape(const Shape& shape, proto::TensorShapeProto& message) {
  message.Clear();
  if (!shape.has_rank()) message.set_unknown_rank(true);
  for (int axis = 0; axis < shape.rank(); ++axis) message.add_dim()->set_size(shape[axis]);
}

void put_value(const Tensor& value, proto::NodeDef& node) {
  proto::AttrValue& dtype = attr_of(node, "dtype");
  if (!dtype.has_type()) dtype.set_type(to_data_type(value.dtype()));
  proto::TensorProto& message = *attr_of(node, "value").mutable_tensor();
  message.set_dtype(dtype.type());
  put_shape(value.shape(), *message.mutable_tensor_shape());
  if (value.dtype() == DType::string) {
    for (const std::string& element : value.elements<std::string>()) message.add_string_val(element);
  } else if (value.size() > 0) {
    message.set_tensor_content(value.bytes(), value.byte_size());
  }
}

std::string NodeNames::take(std::string_view wanted) {
  const auto may_start = [](unsigned char c) { return std::isalnum(c) != 0 || c == '.'; };
  std::string stem(wanted);
  std::ranges::replace_if(
      stem, [&](char c) { return !may_start(c) && c != '-' && c != '/' && c != '>'; }, '_');
  if (stem.empty() || !may_start(stem[0])) stem.insert(0, "n");
  std::string name = stem;
  while (!taken_.insert(name).second) name = fmt::format("{}_{}", stem, ++suffixes_[stem]);
  return name;
}

}  // namespace thaw::core
