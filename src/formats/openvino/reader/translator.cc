#include "formats/openvino/reader/translator.h"

#include <utility>

#include "formats/common/stand_in.h"
#include "formats/openvino/element_type.h"

namespace thaw::core::openvino {
namespace {

constexpr int64_t kNewestOpset = 17;
constexpr int kMostNesting = 32;
constexpr int64_t kMostInlinedLayers = 500'000;

// A later opset may give an op another meaning.
int64_t opset_of(const Layer& layer) {
  constexpr std::string_view kPrefix = "opset";
  const std::string_view version = layer.xml.attribute("version").as_string("opset1");
  if (!version.starts_with(kPrefix)) refuse("it is of {}, which is not a standard opset", quote(version));
  const int64_t opset = parse_integer(version.substr(kPrefix.size()), "opset");
  if (opset > kNewestOpset) refuse("it is of opset {}, and Thaw reads those up to {}", opset, kNewestOpset);
  return opset;
}

bool is_constant(const Layer& layer) { return layer.type == "Const" || layer.type == "Constant"; }

}  // namespace

DType stated_dtype(pugi::xml_node port, DType fallback) {
  return dtype_named(port.attribute("precision").value()).value_or(fallback);
}

Vals Translator::translate(const Layer& layer, const Values& values) {
  Vals inputs;
  for (const Port port : layer.inputs) inputs.push_back(values[port.layer].at(port.index));
  const Strings outer_sources = std::exchange(builder_.sources, {layer.name});
  const int depth = depth_;
  Vals outputs;
  try {
    outputs = lower(layer, inputs);
    require(outputs.size() >= layer.outputs.size(), "it has no output {}", outputs.size());
  } catch (const Error& error) {
    if (is_past_limit_ || (error.fault() != Fault::bad_input && error.fault() != Fault::unsupported)) throw;
    depth_ = depth;
    builder_.sources = {layer.name};
    std::vector<DType> dtypes;
    for (const pugi::xml_node port : layer.outputs)
      dtypes.push_back(computed_type(stated_dtype(port, DType::float32)));
    const bool is_unknown = !is_constant(layer) && !find_rule(layer.type);
    outputs = stand_in(builder_,
                       {error.fault(), layer.type, layer.name, is_unknown ? "" : error.what(), is_unknown},
                       inputs, dtypes);
  }
  builder_.sources = outer_sources;
  outputs.resize(layer.outputs.size());
  return outputs;
}

Vals Translator::lower(const Layer& layer, const Vals& inputs) {
  if (is_constant(layer)) {
    const Val constant = builder_.constant(weights_.read(layer.xml.child("data")));
    return {cast(constant, computed_type(constant.dtype()))};
  }
  const OpRule* rule = find_rule(layer.type);
  if (!rule) refuse("this op is not supported");
  const auto call = [&](const Network& body, const Arguments& arguments, const Ports& results) {
    return call_body(body, arguments, results);
  };
  Operation operation{builder_, layer, opset_of(layer), inputs, call};
  // Version 10 has a whole model in float16, where a conversion to that only means one to floats.
  if (layer.type == "Convert" && ir_version_ > 10 && inputs.size() == 1) {
    operation.inputs[0] =
        cast(inputs[0], parse_dtype(operation.data().attribute("destination_type").value()));
  }
  return rule->lower(operation);
}

Vals Translator::call_body(const Network& body, const Arguments& arguments, const Ports& results) {
  const std::vector<size_t> order = body.schedule(results);
  inlined_layers_ += static_cast<int64_t>(body.size());
  is_past_limit_ = ++depth_ > kMostNesting || inlined_layers_ > kMostInlinedLayers;
  require(!is_past_limit_, "its bodies nest more than {} deep, or come to more than {} layers", kMostNesting,
          kMostInlinedLayers);
  Values values(body.size());
  for (const size_t place : order) {
    const Layer& layer = body[place];
    if (layer.type != "Parameter") {
      values[place] = translate(layer, values);
      continue;
    }
    require(arguments.contains(place) && layer.outputs.size() == 1, "nothing feeds its body's input {}",
            quote(layer.name));
    values[place] = {arguments.at(place)};
  }
  --depth_;
  Vals found;
  for (const Port port : results) found.push_back(values[port.layer][port.index]);
  return found;
}

}  // namespace thaw::core::openvino
