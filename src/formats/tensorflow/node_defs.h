#pragma once

#include <set>

#include "graph.pb.h"
#include "ir/attrs.h"

// Building TensorFlow's nodes.

namespace thaw::core {

using NodeDefs = google::protobuf::RepeatedPtrField<proto::NodeDef>;

proto::NodeDef& add_node_def(NodeDefs& nodes, const std::string& name, std::string_view op,
                             const Strings& inputs = {});
// Adds the attribute if the node lacks it.
proto::AttrValue& attr_of(proto::NodeDef& node, std::string_view name);
// Gives the node another op and other data inputs, and no attributes. It waits for what it did before.
void replace_op(proto::NodeDef& node, std::string_view op, const Strings& inputs);

proto::DataType to_data_type(DType dtype);
void put_shape(const Shape& shape, proto::TensorShapeProto& message);
// Gives a Const node its value, and its type unless it has one.
void put_value(const Tensor& value, proto::NodeDef& node);

// Hands out the names of one graph.
class NodeNames {
 public:
  // `wanted`, or something like it if that is taken or TensorFlow does not allow it.
  std::string take(std::string_view wanted);

 private:
  std::set<std::string> taken_;
  std::map<std::string, int> suffixes_;
};

}  // namespace thaw::core
