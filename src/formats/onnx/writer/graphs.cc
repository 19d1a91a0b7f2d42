// The main graph, and those of If and Loop.
#include "formats/onnx/writer/graphs.h"

#include <unordered_map>

#include "formats/onnx/writer/translation.h"
#include "ops/control.h"

namespace thaw::core::onnx {
namespace {

const Translation& find_translation(const OpDef& op) {
  return Translation::find(op, {arithmetic_translations(), array_translations(), network_translations()},
                           "ONNX");
}

// A list or a resource is an obstacle where it is made, and needs no second report.
Type writable(const Type& type) { return is_object(type.dtype) ? Type{} : type; }

class GraphTranslator {
 public:
  GraphTranslator(Emitter& out, exporting::Obstacles& obstacles) : out_(out), obstacles_(obstacles) {}

  void translate_entry(const Entry& entry) {
    const Graph& graph = *entry.graph;
    Refs inputs;
    for (size_t i = 0; i < entry.input_names.size(); ++i) {
      const std::string name = out_.names.unique(entry.input_names[i]);
      const Type& type = graph.parameter(i)->type;
      check_end("Input", name, type);
      describe(*out_.graph().add_input(), name, writable(type), true);
      if (i < entry.defaults.size() && entry.defaults[i]) out_.add_initializer(name, entry.defaults[i]);
      inputs.emplace_back(name, type.dtype);
    }
    for (size_t i = 0; i < entry.output_names.size(); ++i) {
      const std::string& name = entry.output_names[i];
      if (out_.names.unique(name) == name) wanted_names_.emplace(graph.results()[i], name);
    }
    const Refs results = translate(graph, inputs);
    for (size_t i = 0; i < entry.output_names.size(); ++i) {
      add_output(entry, entry.output_names[i], results[i], graph.results()[i]->type);
    }
  }

 private:
  void check_end(std::string_view what, const std::string& name, const Type& type) {
    if (is_complex(type.dtype) || is_object(type.dtype)) {
      obstacles_.add(what, name, fmt::format("ONNX Runtime has no {} tensors", type.dtype));
    }
    if (type.dtype == DType::bfloat16 && out_.opset() < 13)
      obstacles_.add(what, name, "it needs --opset 13 or later");
    if (!type.shape.has_rank()) {
      out_.cautions.add(
          "the number of dimensions is open, which ONNX Runtime takes and onnx.checker does not; --shape "
          "may settle it",
          name);
    }
  }

  void add_output(const Entry& entry, const std::string& name, const Ref& result, const Type& type) {
    check_end("Output", name, type);
    if (result.name != name) {
      if (std::ranges::count(entry.input_names, name) > 0) {
        obstacles_.add("Output", name, "an input has that name too, and in ONNX a name is one tensor");
      }
      out_.stem = name;
      out_.add_node("Identity", {result}, {}, 0).add_output(name);
    }
    describe(*out_.graph().add_output(), name, writable(type), true);
  }

  Refs refs_of(const std::vector<Value*>& values) const {
    Refs refs;
    for (const Value* value : values) refs.push_back(refs_.at(value));
    return refs;
  }

  Refs translate(const Graph& graph, const Refs& parameters) {
    for (size_t i = 0; i < parameters.size(); ++i) refs_[graph.parameter(i)] = parameters[i];
    for (const Node& node : graph.nodes()) {
      const int count_before = out_.graph().node_size();
      Refs results;
      if (!obstacles_.attempt(node, [&] { results = translate(node); })) {
        for (const auto& output : node.outputs()) results.emplace_back("obstacle", output->type.dtype);
      }
      if (results.size() == 1 && out_.graph().node_size() > count_before)
        name_as_wanted(node.output(), results[0]);
      for (size_t i = 0; i < results.size(); ++i) refs_[node.output(i)] = results[i];
    }
    return refs_of(graph.results());
  }

  // An output of the model takes its name from the node that has just made it, which saves an Identity.
  void name_as_wanted(const Value* value, Ref& result) {
    NodeProto& last = *out_.graph().mutable_node()->rbegin();
    if (!wanted_names_.contains(value) || last.output(0) != result.name) return;
    result.name = wanted_names_.at(value);
    last.set_output(0, result.name);
  }

  Refs translate(const Node& node) {
    if (node.is(op::constant)) return {*node.output()->constant()};
    out_.stem = exporting::name_of(node);
    const Refs operands = refs_of(node.inputs());
    if (node.is(op::if_else)) return translate_if(node, operands[0]);
    if (node.is(op::while_loop)) return translate_while(node, operands);
    return find_translation(node.op()).translate({node, node.attrs(), operands, out_});
  }

  // A subgraph's outputs must be its own nodes', and all different.
  void add_subgraph_output(const Ref& result, const Type& type) {
    describe(*out_.graph().add_output(), out_.add_node("Identity", {result}, {}, 1).output(0),
             writable(type));
  }

  Ref add_subgraph_input(const std::string& name, const Type& type) {
    Ref input(out_.names.unique(name), type.dtype);
    describe(*out_.graph().add_input(), input.name, writable(type));
    return input;
  }

  Refs add_owner(const Node& node, std::string_view op, const Refs& operands,
                 std::vector<std::pair<std::string, GraphProto>> graphs) {
    out_.stem = exporting::name_of(node);
    NodeProto& owner = out_.add_node(op, operands, {}, node.outputs().size());
    for (auto& [name, graph] : graphs) {
      graph.set_name(out_.names.unique(owner.name() + "/" + name));
      AttributeProto& attribute = *owner.add_attribute();
      attribute.set_name(name);
      attribute.set_type(AttributeProto::GRAPH);
      *attribute.mutable_g() = std::move(graph);
    }
    Refs results;
    for (int i = 0; i < owner.output_size(); ++i)
      results.emplace_back(owner.output(i), node.output(i)->type.dtype);
    return results;
  }

  Ref as_scalar(const Ref& flag, const Value* value) {
    return value->type.shape.rank() == 0 ? flag : out_.emit("Reshape", {flag, ints({})});
  }

  Refs translate_if(const Node& node, const Ref& condition) {
    std::vector<std::pair<std::string, GraphProto>> branches{{"then_branch", {}}, {"else_branch", {}}};
    for (size_t i = 0; i < branches.size(); ++i) {
      out_.within(branches[i].second, [&] {
        const Refs results = translate(node.region(i), {});
        for (size_t j = 0; j < results.size(); ++j) add_subgraph_output(results[j], node.output(j)->type);
      });
    }
    return add_owner(node, "If", {as_scalar(condition, node.input(0))}, std::move(branches));
  }

  // A Loop's body ends by saying whether to go on, so the condition is written twice.
  Refs translate_while(const Node& node, const Refs& initial) {
    const auto goes_on = [&](const Refs& values) {
      return as_scalar(translate(node.region(0), values)[0], node.region(0).results()[0]);
    };
    const std::string name = exporting::name_of(node);
    Refs operands{Ref(), goes_on(initial)};
    operands.insert(operands.end(), initial.begin(), initial.end());
    std::vector<std::pair<std::string, GraphProto>> body{{"body", {}}};
    out_.within(body[0].second, [&] {
      add_subgraph_input(name + "/step", {DType::int64, {}});
      add_subgraph_input(name + "/goes_on", {DType::boolean, {}});
      Refs values;
      for (const auto& output : node.outputs())
        values.push_back(add_subgraph_input(name + "/value", output->type));
      values = translate(node.region(1), values);
      add_subgraph_output(goes_on(values), {DType::boolean, {}});
      for (size_t i = 0; i < values.size(); ++i) add_subgraph_output(values[i], node.output(i)->type);
    });
    return add_owner(node, "Loop", operands, std::move(body));
  }

  Emitter& out_;
  exporting::Obstacles& obstacles_;
  std::unordered_map<const Value*, Ref> refs_;
  std::unordered_map<const Value*, std::string> wanted_names_;
};

}  // namespace

void translate_entry(const Entry& entry, Emitter& out, exporting::Obstacles& obstacles) {
  GraphTranslator(out, obstacles).translate_entry(entry);
}

}  // namespace thaw::core::onnx
