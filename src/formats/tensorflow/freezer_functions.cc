// Copies the functions that nodes name, with values for the arguments that were handles.
#include "base/text.h"
#include "formats/tensorflow/freezer.h"
#include "formats/tensorflow/library.h"

namespace thaw::core {
namespace {

// Fields of OpDef that Thaw does not read, and that are lost if the source is text.
constexpr int kIsStatefulField = 17;
constexpr int kControlOutputField = 20;

void complete_signature(proto::FunctionDef& function) {
  google::protobuf::UnknownFieldSet& fields = *function.mutable_signature()->mutable_unknown_fields();
  if (!fields.empty() || function.control_ret().empty()) return;
  fields.AddVarint(kIsStatefulField, 1);
  for (const auto& effect : function.control_ret())
    fields.AddLengthDelimited(kControlOutputField, effect.key());
}

// What else an argument has describes the handle.
void retype(proto::OpDef::ArgDef& argument, const std::optional<Held>& held) {
  if (argument.type() == proto::DT_INVALID && argument.unknown_fields().empty())
    refuse("a function of any type cannot be copied from text; save the model in binary form");
  if (!held || argument.type() != proto::DT_RESOURCE) return;
  argument.set_type(held->dtype);
  argument.mutable_unknown_fields()->Clear();
}

// The list `name` of the node's attributes has an element for each of `values`.
void retype_list(proto::NodeDef& node, std::string_view name, const MaybeHeld& values) {
  for (proto::AttrEntry& entry : *node.mutable_attr()) {
    if (entry.key() != name || !entry.value().has_list()) continue;
    proto::AttrValue::ListValue& list = *entry.mutable_value()->mutable_list();
    for (int i = 0; i < std::ssize(values); ++i) {
      if (!values[i]) continue;
      if (i < list.type_size()) list.set_type(i, values[i]->dtype);
      if (i < list.shape_size()) put_shape(Shape::unranked(), *list.mutable_shape(i));
    }
  }
}

// The range of a node's inputs that are the last arguments of its functions.
struct Passing {
  size_t first = 0;
  size_t count = 0;
  std::string_view types;  // the attribute that lists them
  bool returns = false;    // the functions' results are the node's
};

Passing passing_of(const SourceGraph& graph, int index, std::string_view op, size_t inputs) {
  if (is_one_of(op, kWhileOps)) return {0, inputs, "T", true};
  if (is_one_of(op, kCallOps) || graph.model().find_function(op)) return {0, inputs, "Tin", true};
  if (inputs == 0) return {};
  if (is_one_of(op, kIfOps) || is_one_of(op, kCaseOps)) return {1, inputs - 1, "Tin", true};
  const proto::AttrValue* captured = graph.attr(index, "Targuments");
  const size_t count = captured ? captured->list().type_size() : 0;
  const bool is_mapping =
      is_one_of(op, "MapDataset ParallelMapDataset ParallelMapDatasetV2 FilterDataset FlatMapDataset");
  return is_mapping && count < inputs ? Passing{1, count, "Targuments"} : Passing{};
}

}  // namespace

const Freezer::Function& Freezer::function(const FunctionName& source, const MaybeHeld& arguments) {
  std::vector<int> types;
  for (const auto& argument : arguments) types.push_back(argument ? argument->dtype : proto::DT_INVALID);
  const auto [known, is_new] = functions.try_emplace({source.name, types});
  Function& function = known->second;
  if (!is_new) return function;
  const bool is_changed = std::ranges::any_of(types, [](int type) { return type != proto::DT_INVALID; });
  function.name = source.name + (is_changed ? "_frozen" : "");
  while (!function_names.insert(function.name).second) function.name += "_";

  const SourceGraph& graph = model.function(source);
  const proto::FunctionDef& def = *model.find_function(source.name);
  proto::FunctionDef& copy = *result.mutable_library()->add_function();
  proto::OpDef& signature = *copy.mutable_signature() = def.signature();
  signature.set_name(function.name);
  *copy.mutable_control_ret() = def.control_ret();
  complete_signature(copy);

  FrozenBody body(*this, graph, *copy.mutable_node_def());
  for (int i = 0; i < signature.input_arg_size(); ++i) {
    retype(*signature.mutable_input_arg(i), arguments[i]);
    if (arguments[i])
      body.supply({i, 0}, signature.input_arg(i).name(), Held{arguments[i]->dtype, nullptr, true, i});
  }
  std::vector<Port> all;
  for (int node = 0; node < graph.size(); ++node) all.push_back({node, Port::kControl});
  ++depth;
  body.copy(find_live_nodes(graph, nullptr, all));
  --depth;

  std::map<std::string_view, std::string_view> returned;
  for (const auto& entry : def.ret()) returned[entry.key()] = entry.value();
  for (int i = 0; i < signature.output_arg_size(); ++i) {
    proto::OpDef::ArgDef& output = *signature.mutable_output_arg(i);
    const bool was_handle = output.type() == proto::DT_RESOURCE;
    function.results.push_back(was_handle ? body.held(graph.results[i]) : std::nullopt);
    retype(output, function.results.back());
    proto::StringEntry& entry = *copy.add_ret();
    entry.set_key(output.name());
    entry.set_value(body.spell({graph.results[i], returned[output.name()]}));
  }
  for (const int origin : body.updated_origins()) {
    if (origin < signature.input_arg_size()) function.updated_arguments.insert(origin);
  }
  return function;
}

// Today's TensorFlow has no TensorRT, and the other ops that wrap a function list its types in their own
// ways.
void FrozenBody::make_plain_call(int index, proto::NodeDef& node) {
  const FunctionName name = functions_run_by(graph_, index).at(0);
  freezer_.model.function(name);  // fails if it is not there
  const proto::OpDef& signature = freezer_.model.find_function(name.name)->signature();
  node.set_op("StatefulPartitionedCall");
  node.clear_attr();
  replaced_.insert(index);
  attr_of(node, "f").mutable_func()->set_name(name.name);
  auto& inputs = *attr_of(node, "Tin").mutable_list();
  for (const auto& argument : signature.input_arg()) inputs.add_type(argument.type());
  auto& outputs = *attr_of(node, "Tout").mutable_list();
  for (const auto& argument : signature.output_arg()) outputs.add_type(argument.type());
}

// Takes out of `inputs` those that the node's functions get.
void FrozenBody::call(int index, proto::NodeDef& node, MaybeHeld& inputs) {
  const std::string_view op = graph_[index].op;
  const bool is_wrapper =
      is_one_of(op, kCallOps) && (!op.ends_with("PartitionedCall") || !graph_.attr(index, "Tin"));
  if (is_wrapper) make_plain_call(index, node);
  const Passing passing = passing_of(graph_, index, op, inputs.size());
  MaybeHeld passed(passing.count);
  MaybeHeld results;

  const auto freeze = [&](const FunctionName& name) {
    const size_t count = freezer_.model.function(name).arguments.size();
    const proto::OpDef& signature = freezer_.model.find_function(name.name)->signature();
    require(count >= passing.count, "node {} gives its function too many inputs", quote(node.name()));
    MaybeHeld arguments(count);
    for (size_t i = 0, to = count - passing.count; i < passing.count; ++i, ++to) {
      if (signature.input_arg(static_cast<int>(to)).type() == proto::DT_RESOURCE)
        arguments[to] = passed[i] = inputs[passing.first + i];
    }
    const Freezer::Function& function = freezer_.function(name, arguments);
    for (const int argument : function.updated_arguments) {
      if (argument >= 0 && arguments[argument]) updated_.insert(arguments[argument]->origin);
    }
    results.resize(std::max(results.size(), function.results.size()));
    for (size_t i = 0; i < function.results.size(); ++i) {
      const std::optional<Held>& result = function.results[i];
      if (!result) continue;
      const bool is_argument = std::cmp_less(result->origin, count) && arguments[result->origin];
      // A handle that the run chooses may be written without that being traced to its variables.
      if (results[i] && is_argument && results[i]->origin != arguments[result->origin]->origin)
        updated_.insert({results[i]->origin, arguments[result->origin]->origin});
      results[i] =
          Held{result->dtype, nullptr, true, is_argument ? arguments[result->origin]->origin : index};
    }
    return function.name;
  };

  if (freezer_.model.find_function(op)) node.set_op(freeze(graph_.function_of_op(index)));
  for (proto::AttrEntry& entry : *node.mutable_attr()) {
    proto::AttrValue& value = *entry.mutable_value();
    if (value.has_func() && !value.func().name().empty()) {
      value.mutable_func()->set_name(
          freeze((is_wrapper ? functions_run_by(graph_, index) : graph_.functions(index, entry.key()))[0]));
    } else if (value.list().func_size() > 0) {
      int i = 0;
      for (const FunctionName& name : graph_.functions(index, entry.key()))
        value.mutable_list()->mutable_func(i++)->set_name(freeze(name));
    }
  }

  retype_list(node, passing.types, passed);
  for (size_t i = 0; i < passing.count; ++i) {
    if (passed[i]) inputs[passing.first + i].reset();
  }
  if (!passing.returns) return;
  retype_list(node, "Tout", results);
  retype_list(node, "output_shapes", results);
  for (int i = 0; i < std::ssize(results); ++i) {
    if (results[i]) held_[{index, i}] = *results[i];
  }
}

}  // namespace thaw::core
