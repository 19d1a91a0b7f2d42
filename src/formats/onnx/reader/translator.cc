#include "formats/onnx/reader/translator.h"

#include <utility>

#include "formats/common/stand_in.h"
#include "formats/onnx/element_type.h"
#include "formats/onnx/reader/operation.h"

namespace thaw::core::onnx {
namespace {

constexpr int kMostNesting = 64;
constexpr int64_t kMostInlinedNodes = 500'000;

bool is_default_domain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

// A node need not have a name; its first output always has.
std::string name_of(const NodeProto& node) {
  const auto output = std::ranges::find_if_not(node.output(), &std::string::empty);
  return node.name().empty() && output != node.output().end() ? *output : node.name();
}

// Those that refer to an attribute which the function's caller left out are left out too.
Attributes attributes_of(const NodeProto& node, const Frame& frame) {
  Attributes attributes;
  for (const AttributeProto& attribute : node.attribute()) {
    if (attribute.ref_attr_name().empty()) {
      attributes[attribute.name()] = &attribute;
    } else if (const auto given = frame.attributes.find(attribute.ref_attr_name());
               given != frame.attributes.end()) {
      attributes[attribute.name()] = given->second;
    }
  }
  return attributes;
}

// The type that the file states for each output, or else that of the first input.
std::vector<DType> guess_dtypes(const NodeProto& node, const Vals& inputs, const Scope& scope) {
  std::vector<DType> dtypes;
  for (const std::string& name : node.output()) {
    const auto found = scope.declared.find(name);
    const int stated = found == scope.declared.end() ? 0 : found->second->tensor_type().elem_type();
    const bool is_stated = stated > 0 && TensorProto::DataType_IsValid(stated);
    dtypes.push_back(is_stated ? dtype_of(stated) : inputs.empty() ? DType::float32 : inputs[0].dtype());
  }
  return dtypes;
}

// As in TensorFlow, whose tensors a converted model is compared with.
std::string mark_of(const std::string& name) {
  return name.find(':') == std::string::npos ? name + ":0" : name;
}

}  // namespace

Val Scope::find(std::string_view name) const {
  for (const Scope* scope = this; scope; scope = scope->outer) {
    if (const auto found = scope->values.find(name); found != scope->values.end()) return found->second;
  }
  fail("nothing computes the tensor {}; export the model again", quote(name));
}

void Scope::declare(const GraphProto& graph) {
  for (const auto* infos : {&graph.input(), &graph.output(), &graph.value_info()}) {
    for (const ValueInfoProto& info : *infos) declared.emplace(info.name(), &info.type());
  }
}

int64_t default_opset(const google::protobuf::RepeatedPtrField<OperatorSetIdProto>& imports,
                      int64_t fallback) {
  const auto found = std::ranges::find_if(imports, is_default_domain, &OperatorSetIdProto::domain);
  if (found == imports.end()) return fallback;
  if (found->version() < kOldestOpset || found->version() > kNewestOpset) {
    refuse(
        "it uses opset {}, and Thaw reads opsets {} to {}; export it for one of those, or convert it with "
        "onnx.version_converter",
        found->version(), kOldestOpset, kNewestOpset);
  }
  return found->version();
}

std::string qualified_op(const NodeProto& node) {
  return is_default_domain(node.domain()) ? node.op_type() : node.domain() + "." + node.op_type();
}

Translator::Translator(const ModelProto& model, TensorReader& tensors, Builder& builder)
    : tensors_(tensors), builder_(builder) {
  for (const FunctionProto& function : model.functions())
    functions_[{function.domain(), function.name(), function.overload()}] = &function;
}

void Translator::translate(const NodeProto& node, Scope& scope) {
  const std::string name = scope.frame.prefix + name_of(node);
  Vals inputs;
  for (const std::string& input : node.input()) inputs.push_back(input.empty() ? Val{} : scope.find(input));
  const Strings outer_sources = std::exchange(builder_.sources, {name});
  const int depth = depth_;
  Vals outputs;
  try {
    outputs = lower(node, name, inputs, scope);
  } catch (const Error& error) {
    if (is_past_limit_ || (error.fault() != Fault::bad_input && error.fault() != Fault::unsupported)) throw;
    depth_ = depth;
    builder_.sources = {name};
    std::erase_if(inputs, [](Val input) { return !input; });
    const bool is_unknown = !function_of(node) && !find_rule(qualified_op(node));
    outputs = stand_in(builder_,
                       {error.fault(), qualified_op(node), name, is_unknown ? "" : error.what(), is_unknown},
                       inputs, guess_dtypes(node, inputs, scope));
  }
  builder_.sources = outer_sources;
  for (int i = 0; i < node.output_size(); ++i) {
    if (node.output(i).empty()) continue;
    scope.values[node.output(i)] = outputs[i];
    outputs[i].value()->marks.push_back(mark_of(scope.frame.prefix + node.output(i)));
  }
}

Val Translator::constant(std::string_view name, FunctionRef<Tensor()> read) {
  try {
    return builder_.constant(read());
  } catch (Error& error) {
    if (error.fault() == Fault::unsupported)
      return stand_in(builder_, {error.fault(), "initializer", std::string(name), error.what(), true}, {},
                      {DType::float32})[0];
    error.add_context(fmt::format("the weight {}", quote(name)));
    throw;
  }
}

Vals Translator::lower(const NodeProto& node, const std::string& name, const Vals& inputs,
                       const Scope& scope) {
  const Attributes attributes = attributes_of(node, scope.frame);
  std::vector<bool> wanted;
  for (const std::string& output : node.output()) wanted.push_back(!output.empty());
  Vals outputs;
  if (const FunctionProto* function = function_of(node)) {
    outputs = call_function(
        *function, {default_opset(function->opset_import(), scope.frame.opset), attributes, name + "/"},
        inputs);
  } else {
    const OpRule* rule = find_rule(qualified_op(node));
    if (!rule) refuse("this op is not supported");
    require(scope.frame.opset != 0, "the model does not say which opset it uses");
    const Attrs attrs = values_of(attributes);
    const auto call = [&](std::string_view attribute, const Vals& arguments) {
      const auto found = attributes.find(attribute);
      require(found != attributes.end() && found->second->has_g(), "its graph {} is missing", attribute);
      return call_graph(found->second->g(), arguments, scope);
    };
    Operation operation{builder_, node.op_type(), name, scope.frame.opset, inputs, wanted, attrs, call};
    outputs = rule->apply(operation);
  }
  for (size_t i = 0; i < wanted.size(); ++i)
    require(!wanted[i] || (i < outputs.size() && outputs[i]), "it has no output {}", i);
  return outputs;
}

Vals Translator::call_graph(const GraphProto& graph, const Vals& arguments, const Scope& outer) {
  Scope scope{outer.frame, &outer};
  scope.declare(graph);
  Names results;
  for (const ValueInfoProto& output : graph.output()) results.push_back(output.name());
  const Schedule plan = schedule(graph.node(), results);
  for (const TensorProto& weight : graph.initializer())
    scope.values[weight.name()] = constant(weight.name(), [&] { return tensors_.read(weight); });
  for (const SparseTensorProto& weight : graph.sparse_initializer())
    scope.values[weight.values().name()] =
        constant(weight.values().name(), [&] { return tensors_.read(weight); });
  require(std::ssize(arguments) <= graph.input_size(), "its graph takes {} inputs, and is given {}",
          graph.input_size(), arguments.size());
  for (int i = 0; i < std::ssize(arguments); ++i) scope.values[graph.input(i).name()] = arguments[i];
  return translate_all(plan, results, scope);
}

Vals Translator::call_function(const FunctionProto& function, Frame frame, const Vals& arguments) {
  for (const AttributeProto& fallback : function.attribute_proto())
    frame.attributes.emplace(fallback.name(), &fallback);
  Scope scope{frame};
  for (int i = 0; i < function.input_size(); ++i)
    scope.values[function.input(i)] = i < std::ssize(arguments) ? arguments[i] : Val{};
  const Names results(function.output().begin(), function.output().end());
  return translate_all(schedule(function.node(), results), results, scope);
}

Vals Translator::translate_all(const Schedule& plan, const Names& results, Scope& scope) {
  inlined_nodes_ += std::ssize(plan.nodes);
  is_past_limit_ = ++depth_ > kMostNesting || inlined_nodes_ > kMostInlinedNodes;
  require(!is_past_limit_,
          "its functions and subgraphs nest more than {} deep, or come to more than {} nodes", kMostNesting,
          kMostInlinedNodes);
  for (const NodeProto* node : plan.nodes) translate(*node, scope);
  --depth_;
  Vals values;
  for (const std::string_view name : results) {
    values.push_back(scope.find(name));
    require(static_cast<bool>(values.back()), "the result {} is an input that was left out", quote(name));
  }
  return values;
}

Attrs Translator::values_of(const Attributes& attributes) {
  Attrs attrs;
  for (const auto& [name, proto] : attributes) {
    switch (proto->type()) {
      case AttributeProto::FLOAT:
        attrs.set(name, double{proto->f()});
        break;
      case AttributeProto::INT:
        attrs.set(name, int64_t{proto->i()});
        break;
      case AttributeProto::STRING:
        attrs.set(name, proto->s());
        break;
      case AttributeProto::TENSOR:
        attrs.set(name, tensors_.read(proto->t()));
        break;
      case AttributeProto::SPARSE_TENSOR:
        attrs.set(name, tensors_.read(proto->sparse_tensor()));
        break;
      case AttributeProto::FLOATS:
        attrs.set(name, std::vector<double>(proto->floats().begin(), proto->floats().end()));
        break;
      case AttributeProto::INTS:
        attrs.set(name, Ints(proto->ints().begin(), proto->ints().end()));
        break;
      case AttributeProto::STRINGS:
        attrs.set(name, Strings(proto->strings().begin(), proto->strings().end()));
        break;
      case AttributeProto::GRAPH:
        break;
      default:
        fail("its attribute {} has no type, or one that the op cannot take", quote(name));
    }
  }
  return attrs;
}

const FunctionProto* Translator::function_of(const NodeProto& node) const {
  if (functions_.empty()) return nullptr;
  const auto found = functions_.find({node.domain(), node.op_type(), node.overload()});
  return found == functions_.end() ? nullptr : found->second;
}

}  // namespace thaw::core::onnx
