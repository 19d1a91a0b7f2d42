#include "formats/tensorflow/source_graph.h"

#include <charconv>

#include "base/text.h"
#include "formats/tensorflow/output_arguments.h"
#include "formats/tensorflow/values.h"
#include "graph.pb.h"

namespace thaw::core {
namespace {

constexpr int kMaxOutputs = 1 << 16;

// Takes ":3" off the end of `name` and gives the number; 0 if there is none.
int take_index(std::string_view& name) {
  const size_t colon = name.rfind(':');
  if (colon == std::string_view::npos) return 0;
  int index = 0;
  const auto [end, error] = std::from_chars(name.data() + colon + 1, name.data() + name.size(), index);
  if (error != std::errc{} || end != name.data() + name.size() || index < 0 || index > kMaxOutputs) return 0;
  name = name.substr(0, colon);
  return index;
}

template <typename T, typename Field, typename Convert = std::identity>
std::vector<T> vector_of(const Field& field, Convert convert = {}) {
  std::vector<T> values;
  values.reserve(field.size());
  for (const auto& value : field) values.push_back(convert(value));
  return values;
}

Attr to_attr(const proto::AttrValue::ListValue& list) {
  if (list.s_size() > 0) return vector_of<std::string>(list.s());
  if (list.f_size() > 0) return vector_of<double>(list.f());
  if (list.b_size() > 0) return vector_of<int64_t>(list.b());
  if (list.type_size() > 0) return vector_of<DType>(list.type(), to_dtype);
  if (list.shape_size() > 0) return vector_of<Shape>(list.shape(), to_shape);
  if (list.func_size() > 0) return vector_of<std::string>(list.func(), [](auto& f) { return f.name(); });
  return vector_of<int64_t>(list.i());
}

Attr to_attr(const proto::AttrValue& value, const SourceModel& model) {
  switch (value.value_case()) {
    case proto::AttrValue::kS:
      return value.s();
    case proto::AttrValue::kI:
      return int64_t{value.i()};
    case proto::AttrValue::kF:
      return double{value.f()};
    case proto::AttrValue::kB:
      return value.b();
    case proto::AttrValue::kType:
      return to_dtype(value.type());
    case proto::AttrValue::kShape:
      return to_shape(value.shape());
    case proto::AttrValue::kTensor:
      return model.tensor(value.tensor());
    case proto::AttrValue::kFunc:
      return value.func().name();
    case proto::AttrValue::kPlaceholder:
      fail("the attribute {} has no value", quote(value.placeholder()));
    default:
      return to_attr(value.list());
  }
}

// Keeps only the attributes that the function declares, so that equal calls share one body.
FunctionName instantiate(const SourceModel& model, FunctionName call) {
  FunctionName name{call.name};
  if (const proto::FunctionDef* def = model.find_function(call.name)) {
    for (const auto& declared : def->signature().attr()) {
      const auto given = call.bindings.find(declared.name());
      if (given != call.bindings.end()) {
        name.bindings.insert(*given);
      } else if (declared.has_default_value()) {
        name.bindings[declared.name()] = &declared.default_value();
      }
    }
  }
  return name;
}

}  // namespace

SourceGraph::SourceGraph(const SourceModel& model, const proto::GraphDef& def) : model_(&model) {
  nodes_.reserve(def.node_size());
  by_name_.reserve(2 * nodes_.capacity());
  for (const proto::NodeDef& node : def.node()) add_node(node.name(), node.op(), &node);
  connect_nodes();
}

SourceGraph::SourceGraph(const SourceModel& model, const proto::FunctionDef& def, const FunctionName& name)
    : model_(&model), is_function_(true), bindings_(name.bindings) {
  const auto require_single = [](const proto::OpDef::ArgDef& argument) {
    if (!argument.number_attr().empty() || !argument.type_list_attr().empty())
      refuse("its function takes or gives a list of tensors, {}", quote(argument.name()));
  };
  for (const auto& argument : def.signature().input_arg()) {
    require_single(argument);
    arguments.push_back({size(), 0});
    add_node(argument.name(), "_Arg", nullptr);
  }
  nodes_.reserve(nodes_.size() + def.node_def_size());
  by_name_.reserve(2 * nodes_.capacity());
  for (const proto::NodeDef& node : def.node_def()) add_node(node.name(), node.op(), &node);
  connect_nodes();

  std::unordered_map<std::string_view, std::string_view> returned;
  for (const auto& entry : def.ret()) returned[entry.key()] = entry.value();
  for (const auto& argument : def.signature().output_arg()) {
    require_single(argument);
    results.push_back(resolve(returned[argument.name()]));
  }
  for (const auto& entry : def.control_ret()) results.push_back(resolve("^" + entry.value()));
}

void SourceGraph::add_node(std::string_view name, std::string_view op, const proto::NodeDef* def) {
  const auto [place, is_new] = by_name_.emplace(name, size());
  // A node of a function may have the name of an argument, as their outputs are spelled differently.
  require(is_new || (def && !nodes_[place->second].def), "two nodes have the name {}; export the model again",
          quote(name));
  place->second = size();
  nodes_.push_back({.name = name, .op = op, .def = def});
}

void SourceGraph::connect_nodes() {
  // Most inputs are next to their reader, and in a large graph each look into `by_name_` misses the cache.
  const auto resolve_near = [&](const SourceNode& reader, std::string_view input) {
    if (is_function_ || input.starts_with('^') || input.find(':') != input.npos) return resolve(input);
    for (const int offset : {-1, -2, 1, 2}) {
      const int near = static_cast<int>(&reader - nodes_.data()) + offset;
      if (near >= 0 && near < size() && nodes_[near].name == input) return Port{near, 0};
    }
    return resolve(input);
  };
  for (SourceNode& node : nodes_) {
    if (!node.def) continue;
    try {
      for (const std::string& input : node.def->input()) {
        const Port from = resolve_near(node, input);
        if (from.is_control()) {
          node.controls.push_back(from.node);
        } else {
          node.inputs.push_back(from);
        }
      }
    } catch (const Error& error) {
      node.defect = error.what();
    }
  }
}

Port SourceGraph::resolve(std::string_view input) const {
  const bool is_control = input.starts_with('^');
  std::string_view name = input.substr(is_control ? 1 : 0);
  int index = take_index(name);
  const size_t colon = is_function_ ? name.find(':') : std::string_view::npos;
  int node = find(name.substr(0, colon));
  if (node < 0) fail("its input {} is not in the graph", quote(input));
  if (is_control) return {node, Port::kControl};
  if (colon != std::string_view::npos) {
    index += first_output_of(node, name.substr(colon + 1));
  } else if (is_function_ && nodes_[node].def) {
    const auto argument = std::ranges::find(nodes_, name, &SourceNode::name);
    node = static_cast<int>(argument - nodes_.begin());
  }
  return {node, index};
}

int SourceGraph::first_output_of(int node, std::string_view argument) const {
  const std::string_view op = nodes_[node].op;
  int64_t first = 0;
  if (const proto::FunctionDef* called = model_->find_function(op)) {
    for (const auto& output : called->signature().output_arg()) {
      if (output.name() == argument) return static_cast<int>(first);
      ++first;
    }
  } else {
    for (const std::string_view output : words(output_arguments(op))) {
      const size_t star = output.find('*');
      if (output.substr(0, star) == argument) return static_cast<int>(first);
      if (star == std::string_view::npos) {
        ++first;
      } else if (const proto::AttrValue* length = attr(node, output.substr(star + 1))) {
        first += std::clamp<int64_t>(length->has_list() ? length->list().type_size() : length->i(), 0,
                                     kMaxOutputs);
      }
    }
  }
  require(first == 0, "{} has no output called {}", printable(op), quote(argument));
  return 0;
}

int SourceGraph::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? -1 : found->second;
}

Port SourceGraph::port(std::string_view name, Strings other_names) const {
  std::string_view node_name = name.substr(name.starts_with('^') ? 1 : 0);
  take_index(node_name);
  if (find(node_name) >= 0) return resolve(name);
  for (const SourceNode& node : nodes_) other_names.emplace_back(node.name);
  fail("the graph has no tensor {}; {}", quote(name), suggest(node_name, other_names));
}

std::string SourceGraph::name_of(Port port) const {
  const std::string_view name = nodes_[port.node].name;
  return port.index > 0 ? fmt::format("{}:{}", name, port.index) : std::string(name);
}

const proto::AttrValue* SourceGraph::bound(const proto::AttrValue& value) const {
  const auto found = value.has_placeholder() ? bindings_.find(value.placeholder()) : bindings_.end();
  return found == bindings_.end() ? &value : found->second;
}

const proto::AttrValue* SourceGraph::attr(int node, std::string_view name) const {
  if (!nodes_[node].def) return nullptr;
  for (const proto::AttrEntry& entry : nodes_[node].def->attr()) {
    if (entry.key() == name) return bound(entry.value());
  }
  return nullptr;
}

Attrs SourceGraph::attrs(int node) const {
  Attrs attrs;
  if (!nodes_[node].def) return attrs;
  for (const proto::AttrEntry& entry : nodes_[node].def->attr()) {
    const proto::AttrValue& value = *bound(entry.value());
    // Some ops spell "no type" as the invalid one.
    const bool is_unset = value.has_type() && value.type() == proto::DT_INVALID;
    if (!entry.key().starts_with('_') && !is_unset) attrs.set(entry.key(), to_attr(value, *model_));
  }
  return attrs;
}

std::vector<FunctionName> SourceGraph::functions(int node, std::string_view attr_name) const {
  const proto::AttrValue* value = attr(node, attr_name);
  require(value && (value->has_func() || value->has_s() || value->list().func_size() > 0),
          "the attribute {} does not name a function", quote(attr_name));
  const auto named = [&](const proto::NameAttrList& function) {
    FunctionName call{function.name()};
    for (const auto& entry : function.attr()) call.bindings[entry.key()] = bound(entry.value());
    return instantiate(*model_, std::move(call));
  };
  if (value->has_s()) return {instantiate(*model_, {value->s()})};
  if (value->has_func()) return {named(value->func())};
  return vector_of<FunctionName>(value->list().func(), named);
}

FunctionName SourceGraph::function_of_op(int node) const {
  FunctionName call{std::string(nodes_[node].op)};
  for (const auto& entry : nodes_[node].def->attr()) call.bindings[entry.key()] = bound(entry.value());
  return instantiate(*model_, std::move(call));
}

SourceModel::SourceModel(std::shared_ptr<proto::GraphDef> def) : def_(std::move(def)) {
  for (const auto& function : def_->library().function()) library_[function.signature().name()] = &function;
  graph_ = std::make_unique<SourceGraph>(*this, *def_);
}

int SourceModel::producer_version() const { return def_->versions().producer(); }

const proto::FunctionDef* SourceModel::find_function(std::string_view name) const {
  const auto found = library_.find(name);
  return found == library_.end() ? nullptr : found->second;
}

const SourceGraph& SourceModel::function(const FunctionName& name) const {
  const proto::FunctionDef* def = find_function(name.name);
  if (!def)
    fail("the function {} is not in the file; export the model again with its library", quote(name.name));
  return with_context(
      [&] { return fmt::format("function {}", quote(name.name)); },
      [&]() -> const SourceGraph& { return bodies_.try_emplace(name, *this, *def, name).first->second; });
}

const Tensor& SourceModel::tensor(const proto::TensorProto& message) const {
  Tensor& tensor = tensors_[&message];
  // The message is part of `def_`, which is ours to change.
  if (!tensor) tensor = take_tensor(const_cast<proto::TensorProto&>(message));
  return tensor;
}

}  // namespace thaw::core
