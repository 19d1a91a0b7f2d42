#include "formats/keras/outline.h"

namespace thaw::core::keras {
namespace {

std::optional<Network> inner_network(const Config& spec, const Origin& origin) {
  try {
    return spec && is_model(spec) ? std::optional(Network::of(spec, origin)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;  // Lowering has reported it, if it matters.
  }
}

// `given` has the layers that each call of the model is given. Gives the layers of its outputs.
Strings add_layers(const Network& network, const Origin& origin, const std::string& scope,
                   const std::vector<Strings>& given, std::vector<SavedNode>& nodes) {
  const auto name_at = [&](const Port& port) { return scope + network.layers[port.layer].name; };
  for (size_t i = 0; i < network.input_order.size(); ++i) {
    SavedNode input{name_at(network.inputs[network.input_order[i]].port), "InputLayer"};
    for (const Strings& call : given) {
      if (i < call.size()) input.inputs.push_back(call[i]);
    }
    nodes.push_back(std::move(input));
  }
  for (const NetworkLayer& layer : network.layers) {
    if (layer.calls.empty()) continue;
    SavedNode node{scope + layer.name, class_of(layer.spec)};
    std::vector<Strings> calls;
    for (const LayerCall& call : layer.calls) {
      std::ranges::transform(call.ports, std::back_inserter(calls.emplace_back()), name_at);
      std::ranges::copy(calls.back(), std::back_inserter(node.inputs));
    }
    if (const std::optional<Network> inner = inner_network(layer.spec, origin))
      node.inputs = add_layers(*inner, origin, node.name + "/", calls, nodes);
    nodes.push_back(std::move(node));
  }
  Strings outputs;
  for (const Endpoint& output : network.outputs) outputs.push_back(name_at(output.port));
  return outputs;
}

}  // namespace

std::vector<SavedNode> outline(const Network& network, const Origin& origin) {
  std::vector<SavedNode> nodes;
  add_layers(network, origin, "", {}, nodes);
  return nodes;
}

}  // namespace thaw::core::keras
