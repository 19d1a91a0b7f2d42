#include "formats/tensorflow/object_graph.h"

#include "saved_model.pb.h"

namespace thaw::core {
namespace {

constexpr std::string_view kObjectGraphKey = "_CHECKPOINTABLE_OBJECT_GRAPH";

// The tensors of a Python value, in the order in which a function takes or gives them.
struct Flattened {
  explicit Flattened(const proto::StructuredValue& value) { add(value, ""); }

  void add(const proto::StructuredValue& value, const std::string& key) {
    has_true |= value.bool_value();
    if (value.has_tensor_spec_value()) tensors.emplace_back(key, &value.tensor_spec_value());
    for (const auto& item : value.list_value().values()) add(item, "");
    for (const auto& item : value.tuple_value().values()) add(item, "");
    for (const auto& field : value.named_tuple_value().values()) add(field.value(), field.key());
    std::map<std::string, const proto::StructuredValue*> by_key;
    for (const auto& field : value.dict_value().fields()) by_key[field.key()] = &field.value();
    for (const auto& [name, item] : by_key) add(*item, name);
  }

  std::vector<std::pair<std::string, const proto::StructuredValue::TensorSpec*>>
      tensors;  // with its key, if any
  bool has_true = false;
};

proto::AttrValue& add_attr(proto::NodeDef& node, const char* name) {
  proto::AttrEntry& entry = *node.add_attr();
  entry.set_key(name);
  return *entry.mutable_value();
}

// `name`, unless it is empty or taken.
std::string free_name(const std::string& name, std::string_view kind,
                      const std::vector<NamedTensor>& earlier) {
  const bool is_free = !name.empty() && std::ranges::count(earlier, name, &NamedTensor::name) == 0;
  return is_free ? name : fmt::format("{}_{}", name.empty() ? kind : name, earlier.size());
}

class MethodCaller {
 public:
  MethodCaller(proto::MetaGraphDef& meta, const Checkpoint* checkpoint)
      : objects_(meta.object_graph_def()), graph_(*meta.mutable_graph_def()) {
    for (const auto& entry : objects_.concrete_functions()) traces_[entry.key()] = &entry.value();
    for (const auto& function : graph_.library().function())
      prototypes_[function.signature().name()] = &function.signature();
    if (!checkpoint || !checkpoint->find(kObjectGraphKey)) return;
    require(keys_.ParseFromString(checkpoint->read(kObjectGraphKey).item<std::string>()),
            "the checkpoint's list of objects is damaged");
  }

  std::vector<StoredSignature> call_all() {
    std::vector<StoredSignature> all;
    for (const auto& child : object(0).children()) {
      const Strings traces = inference_traces(object(child.node_id()).function());
      for (size_t i = 0; i < traces.size(); ++i) {
        std::string name =
            traces.size() > 1 ? fmt::format("{}/{}", child.local_name(), i) : child.local_name();
        if (name == "__call__") name = kDefaultSignature;
        if (auto signature = call(name, traces[i])) all.push_back(std::move(*signature));
      }
    }
    std::ranges::sort(all, is_naturally_before, &StoredSignature::name);
    return all;
  }

 private:
  const proto::SavedObject& object(int id) const {
    require(id >= 0 && id < objects_.nodes_size(), "its graph of objects is damaged");
    return objects_.nodes(id);
  }

  // A method is traced once for each value of a Python argument, and `training` is the usual boolean one.
  Strings inference_traces(const proto::SavedObject::Function& method) const {
    Strings all;
    Strings without_true;
    for (const std::string& name : method.concrete_functions()) {
      if (!traces_.contains(name) || !prototypes_.contains(name)) continue;
      all.push_back(name);
      if (!Flattened(traces_.at(name)->canonicalized_input_signature()).has_true)
        without_true.push_back(name);
    }
    return without_true.empty() ? all : without_true;
  }

  proto::NodeDef& add_node(const char* op) {
    proto::NodeDef& node = *graph_.add_node();
    node.set_op(op);
    node.set_name(fmt::format("(method)/{}_{}", op, graph_.node_size()));
    return node;
  }

  proto::NodeDef& add_typed_node(const char* op, proto::DataType dtype,
                                 const proto::TensorShapeProto& shape) {
    proto::NodeDef& node = add_node(op);
    add_attr(node, "dtype").set_type(dtype);
    *add_attr(node, "shape").mutable_shape() = shape;
    return node;
  }

  // The node that gives a captured object; empty if there is none. A variable is named by its key in the
  // checkpoint, which is how it finds its value.
  std::string captured(int id) {
    if (!object(id).has_variable()) return object(id).constant().operation();
    const bool has_key = id < keys_.nodes_size() && keys_.nodes(id).attributes_size() > 0;
    proto::NodeDef& node =
        add_typed_node("VarHandleOp", object(id).variable().dtype(), object(id).variable().shape());
    add_attr(node, "shared_name")
        .set_s(has_key ? keys_.nodes(id).attributes(0).checkpoint_key() : fmt::format("object {}", id));
    return node.name();
  }

  std::optional<StoredSignature> call(const std::string& name, const std::string& function) {
    const proto::SavedConcreteFunction& trace = *traces_.at(function);
    const proto::OpDef& prototype = *prototypes_.at(function);
    StoredSignature signature{name};
    Strings operands;
    for (const auto& [key, spec] : Flattened(trace.canonicalized_input_signature()).tensors) {
      operands.push_back(add_typed_node("Placeholder", spec->dtype(), spec->shape()).name());
      signature.inputs.push_back(
          {free_name(key.empty() ? spec->name() : key, "input", signature.inputs), operands.back()});
    }
    for (const int id : trace.bound_inputs()) operands.push_back(captured(id));
    const Flattened results(trace.output_signature());
    // Sparse and ragged tensors make the counts differ.
    if (std::ssize(operands) != prototype.input_arg_size() ||
        std::ssize(results.tensors) != prototype.output_arg_size() || results.tensors.empty() ||
        std::ranges::count(operands, "") > 0) {
      return std::nullopt;
    }
    proto::NodeDef& node = add_node("StatefulPartitionedCall");
    add_attr(node, "f").mutable_func()->set_name(function);
    for (const std::string& operand : operands) node.add_input(operand);
    for (const auto& result : results.tensors) {
      const std::string tensor = fmt::format("{}:{}", node.name(), signature.outputs.size());
      signature.outputs.push_back({free_name(result.first, "output", signature.outputs), tensor});
    }
    return signature;
  }

  const proto::SavedObjectGraph& objects_;
  proto::GraphDef& graph_;
  proto::TrackableObjectGraph keys_;
  std::map<std::string, const proto::SavedConcreteFunction*> traces_;
  std::map<std::string, const proto::OpDef*> prototypes_;
};

}  // namespace

std::vector<StoredSignature> add_method_signatures(proto::MetaGraphDef& meta, const Checkpoint* checkpoint) {
  return MethodCaller(meta, checkpoint).call_all();
}

}  // namespace thaw::core
