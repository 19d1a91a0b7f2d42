#include "formats/openvino/reader/tensor_names.h"

#include "base/text.h"

namespace thaw::core::openvino {
namespace {

std::string without_zero(const std::string& name) {
  return name.size() > 2 && name.ends_with(":0") ? name.substr(0, name.size() - 2) : name;
}

}  // namespace

TensorNames::TensorNames(const Network& network, int64_t ir_version)
    : network_(network), prefers_layers_(ir_version < 11) {
  Ports all;
  for (size_t layer = 0; layer < network.size(); ++layer) {
    for (size_t index = 0; index < network[layer].outputs.size(); ++index) all.push_back({layer, index});
  }
  // Of two tensors with one name, that which has it first keeps it.
  const auto add_layers = [&] {
    for (const Port port : all) {
      for (const char separator : {':', '.'}) ports_.emplace(layer_name(port, separator), port);
    }
  };
  if (prefers_layers_) add_layers();
  std::vector<std::pair<std::string, Port>> shortened;
  const auto add_names = [&](const Strings& names, Port port) {
    for (const std::string& name : names) {
      ports_.emplace(name, port);
      shortened.emplace_back(without_zero(name), port);
    }
  };
  for (const Port port : all) add_names(names_of(network[port.layer].outputs[port.index]), port);
  for (const size_t layer : network.of_type("Result"))
    add_names(result_names(network[layer]), network.result(layer));
  ports_.insert(shortened.begin(), shortened.end());
  if (!prefers_layers_) add_layers();
}

std::string TensorNames::layer_name(Port port, char separator) const {
  const Layer& layer = network_[port.layer];
  return layer.outputs.size() == 1 ? layer.name : fmt::format("{}{}{}", layer.name, separator, port.index);
}

std::string TensorNames::shown(Port port) const {
  return choose(port, names_of(network_[port.layer].outputs[port.index]), "");
}

std::string TensorNames::of_result(size_t layer) const {
  const Port port = network_.result(layer);
  const Strings own = result_names(network_[layer]);
  return choose(port, own.empty() ? names_of(network_[port.layer].outputs[port.index]) : own,
                network_[layer].name);
}

std::string TensorNames::choose(Port port, const Strings& names, const std::string& preferred) const {
  if (prefers_layers_ || names.empty()) return shown(layer_name(port, prefers_layers_ ? '.' : ':'));
  for (const std::string& wanted : {preferred, network_[port.layer].name}) {
    const auto found = std::ranges::find(names, without_zero(wanted), without_zero);
    if (found != names.end()) return shown(*found);
  }
  return shown(std::ranges::min(names));
}

std::string TensorNames::shown(const std::string& typed) const {
  return find(without_zero(typed)) == find(typed) ? without_zero(typed) : typed;
}

std::optional<Port> TensorNames::find(const std::string& typed) const {
  for (const std::string& name : {typed, typed + ":0", without_zero(typed)}) {
    if (const auto found = ports_.find(name); found != ports_.end()) return found->second;
  }
  return std::nullopt;
}

Port TensorNames::stored(const std::string& typed) const {
  if (const std::optional<Port> port = find(typed)) return *port;
  Strings all;
  for (const auto& [name, port] : ports_) {
    if (shown(name) == name) all.push_back(name);
  }
  fail("there is no tensor {}; {}", quote(typed), suggest(typed, all));
}

}  // namespace thaw::core::openvino
