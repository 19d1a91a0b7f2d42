// The model's graph, and the bodies of If and Loop.
#include "formats/openvino/writer/graphs.h"

#include "codecs/text_file.h"
#include "formats/openvino/element_type.h"
#include "formats/openvino/writer/translation.h"
#include "ops/control.h"

namespace thaw::core::openvino {
namespace {

constexpr int64_t kNoPort = -1;

const Translation& find_translation(const OpDef& op) {
  return Translation::find(op, {arithmetic_translations(), array_translations(), network_translations()},
                           "OpenVINO");
}

bool has_element_type(const Type& type) { return is_plain(type.dtype) && !is_complex(type.dtype); }
bool is_writable(const Type& type) { return has_element_type(type) && type.shape.has_rank(); }

std::string why_unwritable(const Type& type) {
  return has_element_type(type) ? "OpenVINO must know the number of dimensions; give --shape"
                                : fmt::format("OpenVINO does not compute with {} tensors", type.dtype);
}

// Takes the place of what is an obstacle already, so that the nodes after it can be tried.
Ref stand_in(Body& out, const Type& type) {
  return out.add_parameter(is_writable(type) ? type : Type{{}, {}});
}

pugi::xml_node add_link(pugi::xml_node map, const char* side, int64_t port, int64_t layer) {
  pugi::xml_node link = map.append_child(side);
  link.append_attribute("external_port_id") = port;
  link.append_attribute("internal_layer_id") = layer;
  return link;
}

// A body, and where its Parameter and Result layers are.
struct Region {
  std::unique_ptr<Body> body;
  std::vector<std::pair<int64_t, int64_t>> inputs;  // the owner's port, and the layer
  Ints results;

  void take_captures(Refs& operands) {
    for (const Body::Capture& capture : body->captures()) {
      inputs.emplace_back(std::ssize(operands), capture.parameter.layer);
      operands.push_back(capture.outer);
    }
  }

  pugi::xml_node add_port_map(pugi::xml_node owner, const char* name, int64_t first_output) const {
    const pugi::xml_node map = owner.append_child(name);
    for (const auto& [port, layer] : inputs) add_link(map, "input", port, layer);
    for (const int64_t layer : results) add_link(map, "output", first_output++, layer);
    return map;
  }
};

class GraphTranslator {
 public:
  explicit GraphTranslator(exporting::Obstacles& obstacles) : obstacles_(obstacles) {}

  void translate_entry(const Entry& entry, Body& out) {
    const Graph& graph = *entry.graph;
    for (const std::string& name : entry.input_names) out.names.unique(name);
    for (const std::string& name : entry.output_names) out.names.unique(name);
    Refs inputs;
    for (size_t i = 0; i < entry.input_names.size(); ++i) {
      const Type& type = graph.parameter(i)->type;
      check_end("Input", entry.input_names[i], type);
      const bool is_optional = i < entry.defaults.size() && entry.defaults[i] && is_writable(type);
      inputs.push_back(is_optional ? out.add_optional_input(type, entry.defaults[i]) : stand_in(out, type));
      out.name(inputs.back(), entry.input_names[i]);
    }
    const Refs results = translate(graph, inputs, out);
    for (size_t i = 0; i < results.size(); ++i) {
      const std::string& name = out.stem = entry.output_names[i];
      check_end("Output", name, graph.results()[i]->type);
      const auto input = std::ranges::find(entry.input_names, name);
      if (input == entry.input_names.end()) {
        const Ref output = out.is_nameable(results[i]) ? results[i] : copy(results[i], out);
        out.name(output, name);
        out.add_result(output);
      } else if (graph.results()[i] == graph.parameter(input - entry.input_names.begin())) {
        out.add_result(results[i]);
      } else {
        obstacles_.add("Output", name, "an input has that name too, and in OpenVINO a name is one tensor");
      }
    }
  }

 private:
  void check_end(std::string_view what, const std::string& name, const Type& type) {
    if (!is_writable(type)) obstacles_.add(what, name, why_unwritable(type));
    if (!is_utf8(name) || std::ranges::any_of(name, [](unsigned char c) { return c < ' '; }))
      obstacles_.add(what, name, "its name is not text that XML can hold");
  }

  static Ref copy(const Ref& x, Body& out) {
    return out.add("Convert", {x}, {{"destination_type", x.dtype}}, {{x.dtype, x.shape}})[0];
  }

  Refs refs_of(const std::vector<Value*>& values) const {
    Refs refs;
    for (const Value* value : values) refs.push_back(refs_.at(value));
    return refs;
  }

  Refs translate(const Graph& graph, const Refs& parameters, Body& out) {
    for (size_t i = 0; i < parameters.size(); ++i) refs_[graph.parameter(i)] = parameters[i];
    for (const Node& node : graph.nodes()) {
      Refs results;
      obstacles_.attempt(node, [&] { results = translate(node, out); });
      for (size_t i = 0; i < node.outputs().size(); ++i) {
        refs_[node.output(i)] = results.empty() ? stand_in(out, node.output(i)->type) : results[i];
      }
    }
    return refs_of(graph.results());
  }

  // Gives nothing for a node that is only held up by an obstacle before it.
  Refs translate(const Node& node, Body& out) {
    const auto is_blocked = [](const Value* input) {
      return !input->constant() && !is_writable(input->type);
    };
    if (std::ranges::any_of(node.inputs(), is_blocked)) return {};
    if (node.is(op::constant))
      return is_writable(node.output()->type) ? Refs{*node.output()->constant()} : Refs{};
    out.stem = exporting::name_of(node);
    const Translation* translation = node.regions().empty() ? &find_translation(node.op()) : nullptr;
    for (const Value* input : node.inputs()) element_type_of(input->type.dtype);
    for (const auto& output : node.outputs()) {
      if (!is_writable(output->type)) refuse("{}", why_unwritable(output->type));
    }
    const Refs operands = refs_of(node.inputs());
    const Step step{node, node.attrs(), operands, out};
    if (translation) return translation->translate(step);
    return node.is(op::if_else) ? translate_if(step) : translate_while(step);
  }

  // Each Result has a layer of its own before it, as OpenVINO lets a body's ends share their memory.
  static Ints add_results(const Refs& results, Body& body) {
    Ints layers;
    for (const Ref& result : results) layers.push_back(body.add_result(copy(result, body)));
    return layers;
  }

  static std::vector<Type> result_types(const Node& node) {
    std::vector<Type> types;
    for (const auto& output : node.outputs()) types.push_back(output->type);
    return types;
  }

  Refs translate_if(const Step& s) {
    Refs operands{s.scalar(0)};
    Region branches[2];
    for (size_t i = 0; i < 2; ++i) {
      Body& body = *(branches[i].body = s.out.inner());
      branches[i].results = add_results(translate(s.node.region(i), {}, body), body);
      branches[i].take_captures(operands);
    }
    Refs results = s.out.add({"If", 8}, operands, {}, result_types(s.node));
    pugi::xml_node owner = s.out.layer(s.out.last_layer());
    branches[0].add_port_map(owner, "then_port_map", 0);
    branches[1].add_port_map(owner, "else_port_map", 0);
    branches[0].body->copy_into(owner.append_child("then_body"));
    branches[1].body->copy_into(owner.append_child("else_body"));
    return results;
  }

  Ref goes_on(const Step& s, const Refs& values, Body& out) {
    const Ref flag = translate(s.node.region(0), values, out)[0];
    return Step{s.node, s.attrs, values, out}.reshape(flag, {});
  }

  // A Loop's body ends by saying whether to go on, so the condition is written twice.
  Refs translate_while(const Step& s) {
    const std::string name = s.out.stem;
    Refs operands{number(-1), goes_on(s, s.operands, s.out)};
    s.out.stem = name;
    Region loop{s.out.inner()};
    Refs values;
    for (size_t i = 0; i < s.operands.size(); ++i) {
      values.push_back(loop.body->add_parameter(s.result(i)));
      loop.inputs.emplace_back(std::ssize(operands), values.back().layer);
      operands.push_back(s[i]);
    }
    const Refs next = translate(s.node.region(1), values, *loop.body);
    const int64_t condition = add_results({goes_on(s, next, *loop.body)}, *loop.body)[0];
    loop.results = add_results(next, *loop.body);
    loop.take_captures(operands);

    Refs results = s.out.add({"Loop", 5}, operands, {}, result_types(s.node));
    pugi::xml_node owner = s.out.layer(s.out.last_layer());
    const pugi::xml_node map = loop.add_port_map(owner, "port_map", std::ssize(operands));
    add_link(map, "output", kNoPort, condition).append_attribute("purpose") = "execution_condition";
    pugi::xml_node back_edges = owner.append_child("back_edges");
    for (size_t i = 0; i < values.size(); ++i) {
      pugi::xml_node edge = back_edges.append_child("edge");
      edge.append_attribute("from-layer") = loop.results[i];
      edge.append_attribute("to-layer") = values[i].layer;
    }
    loop.body->copy_into(owner.append_child("body"));
    return results;
  }

  exporting::Obstacles& obstacles_;
  std::unordered_map<const Value*, Ref> refs_;
};

}  // namespace

void translate_entry(const Entry& entry, Body& out, exporting::Obstacles& obstacles) {
  GraphTranslator(obstacles).translate_entry(entry, out);
}

}  // namespace thaw::core::openvino
