#include "formats/keras/network.h"

#include <map>
#include <numeric>

#include "base/text.h"
#include "formats/common/words.h"

namespace thaw::core::keras {
namespace {

constexpr std::string_view kInputShape = "batch_shape batch_input_shape";

// Keras 1 starts a Sequential model that has several inputs with a Merge of other such models.
Config branches_of(const Config& layer) {
  return class_of(layer) == "Merge" && !layer["inbound_nodes"] ? layer["config"]["layers"] : Config{};
}

Config listed_layers(const Config& model) {
  const Config config = model["config"];
  return config.is_list() ? config : config["layers"];
}

// The config that says what a Sequential model takes.
Config input_declaration(const Config& spec) {
  Config config = spec["config"];
  if (config[kInputShape]) return config;
  if (is_model(spec) && listed_layers(spec).size() > 0) {
    Config inner = input_declaration(listed_layers(spec).at(0));
    if (inner[kInputShape]) return inner;
  }
  const Config built = config["build_input_shape"];
  return Config{}.with("batch_shape", built ? built : spec["build_config"]["input_shape"]);
}

// Appends the layers in the order of `layers_of`, and gives the output. Inputs get their ports afterwards.
Port add_sequence(const Config& model, Network& network, std::vector<NetworkLayer>& unlisted, size_t listed) {
  std::vector<Port> previous;
  const Config layers = is_model(model) ? listed_layers(model) : Config::of_list({model});
  require(layers.size() > 0, "the model has no layers");
  for (const Config& layer : layers.items()) {
    const Config branches = branches_of(layer);
    for (const Config& branch : branches.items())
      previous.push_back(add_sequence(branch, network, unlisted, listed));
    const Port port{network.layers.size()};
    NetworkLayer& added = network.layers.emplace_back(NetworkLayer{name_of(layer), layer});
    if (previous.empty() && class_of(layer) == "InputLayer") {
      network.inputs.push_back({"", port, layer["config"]});
    } else {
      if (previous.empty()) {
        previous = {{listed + unlisted.size()}};
        network.inputs.push_back({"", previous[0], input_declaration(model)});
        unlisted.push_back({added.name + "_input"});
      }
      const Arguments arguments = Arguments::of(Maskeds(previous.size()));
      added.calls = {{arguments.positional, arguments.keywords, previous}};
    }
    previous = {port};
  }
  return previous[0];
}

Network read_sequential(const Config& model) {
  Network network;
  std::vector<NetworkLayer> unlisted;
  network.outputs = {{"", add_sequence(model, network, unlisted, layers_of(model).size())}};
  std::ranges::move(unlisted, std::back_inserter(network.layers));
  network.input_order.resize(network.inputs.size());
  std::iota(network.input_order.begin(), network.input_order.end(), 0);
  network.output_order = {0};
  return network;
}

class FunctionalReader {
 public:
  FunctionalReader(const Config& model, const Origin& origin) : origin_(origin) {
    for (const Config& layer : layers_of(model)) {
      require(positions_.emplace(name_of(layer), network.layers.size()).second, "two layers are called {}",
              quote(name_of(layer)));
      network.layers.push_back({name_of(layer), layer});
    }
    for (NetworkLayer& layer : network.layers) {
      const Config nodes = layer.spec["inbound_nodes"];
      for (const Config& node : nodes.items()) layer.calls.push_back(read_call(node, layer.spec));
    }
    network.input_order = read_endpoints(model["config"]["input_layers"], "", network.inputs);
    network.output_order = read_endpoints(model["config"]["output_layers"], "", network.outputs);
    for (Endpoint& input : network.inputs)
      input.declaration = network.layers[input.port.layer].spec["config"];
    renumber_calls();
  }

  Network network;

 private:
  // [layer, call, output], which Keras 1 and 2 follow with the keywords of the call.
  static bool is_port(const Config& value) {
    return value.is_list() && value.size() <= 4 && value.at(0).is_text() && value.at(1).is_integer() &&
           value.at(2);
  }

  Port port(const Config& value) const {
    const auto found = positions_.find(value.at(0).text());
    require(found != positions_.end(), "the model refers to a layer {} that it lacks",
            quote(value.at(0).text()));
    return {found->second, static_cast<size_t>(value.at(1).integer()),
            static_cast<size_t>(value.at(2).integer())};
  }

  Config refer(const Config& value, LayerCall& call) const {
    call.ports.push_back(port(value));
    return Config::of_reference(std::ssize(call.ports) - 1);
  }

  Config with_references(const Config& value, LayerCall& call, Config& keywords) const {
    if (value["class_name"].is_text() && value["class_name"].text() == "__keras_tensor__")
      return refer(value["config"]["keras_history"], call);
    if (origin_.major < 3 && is_port(value)) {
      if (value.at(3).is_object()) keywords = value.at(3);
      return value.at(0).text() == "_CONSTANT_VALUE" ? value.at(2) : refer(value, call);
    }
    if (value.size() == 0) return value;
    std::vector<Config> items;
    for (const Config& item : value.items()) items.push_back(with_references(item, call, keywords));
    return value.with_items(std::move(items));
  }

  LayerCall read_call(const Config& node, const Config& spec) const {
    LayerCall call;
    Config keywords;
    if (origin_.major >= 3) {
      call.positional = with_references(node["args"], call, keywords);
      keywords = node["kwargs"];
    } else {
      const Config first = with_references(node, call, keywords);
      // One tensor is written as a list of one, except for the layers that stand for TensorFlow functions.
      const bool is_wrapped = first.is_list() && first.size() == 1 && first.at(0).is_reference() &&
                              !class_of(spec).ends_with("OpLambda");
      call.positional = Config::of_list({is_wrapped ? first.at(0) : first});
    }
    Config unused;
    call.keywords = with_references(keywords, call, unused);
    return call;
  }

  // Gives their positions, with dictionaries sorted.
  std::vector<size_t> read_endpoints(const Config& value, const std::string& key,
                                     std::vector<Endpoint>& endpoints) const {
    if (is_port(value)) {
      endpoints.push_back({key, port(value)});
      return {endpoints.size() - 1};
    }
    require(value.size() > 0, "the model does not say what its inputs and outputs are");
    std::vector<std::pair<std::string, std::vector<size_t>>> parts;
    for (size_t i = 0; i < value.size(); ++i) {
      const std::string own = value.is_object() ? value.keys()[i] : "";
      // The items of a list inside a dictionary are numbered like the outputs of a layer.
      const std::string inner = !own.empty()            ? (key.empty() ? own : fmt::format("{}/{}", key, own))
                                : key.empty() || i == 0 ? key
                                                        : fmt::format("{}:{}", key, i);
      parts.emplace_back(own, read_endpoints(value.at(i), inner, endpoints));
    }
    std::ranges::sort(parts);
    std::vector<size_t> order;
    for (const auto& part : parts) std::ranges::copy(part.second, std::back_inserter(order));
    return order;
  }

  // Keras may count the making of an inner model as its first call. Keras 3 does so only for the outputs.
  void renumber_calls() {
    std::vector<Port*> ports;
    for (Endpoint& output : network.outputs) ports.push_back(&output.port);
    if (origin_.major >= 3) {
      for (Port* port : ports) {
        if (class_of(network.layers[port->layer].spec) == "Functional" && port->call > 0) --port->call;
      }
      return;
    }
    for (NetworkLayer& layer : network.layers) {
      for (LayerCall& call : layer.calls) {
        for (Port& port : call.ports) ports.push_back(&port);
      }
    }
    std::vector<size_t> first(network.layers.size(), 1);
    for (const Port* port : ports) first[port->layer] = std::min(first[port->layer], port->call);
    for (Port* port : ports) {
      if (is_model(network.layers[port->layer].spec)) port->call -= first[port->layer];
    }
  }

  const Origin& origin_;
  std::map<std::string, size_t> positions_;
};

}  // namespace

bool is_model(const Config& spec) {
  return is_one_of(class_of(spec), "Sequential Pipeline Functional Model");
}

bool is_operation(const Config& spec, const Origin& origin) {
  if (origin.major < 3) return false;
  if (spec["module"].is_text())
    return spec["module"].text().starts_with("keras.src.ops") || spec["module"].text() == "keras.ops";
  return !spec["config"]["trainable"] && !is_model(spec) &&
         !is_one_of(class_of(spec), "InputLayer Discretization HashedCrossing");
}

std::string name_of(const Config& spec) {
  return (spec["name"] ? spec["name"] : spec["config"]["name"]).text(class_of(spec));
}

std::vector<Config> layers_of(const Config& model) {
  std::vector<Config> layers;
  const Config listed = listed_layers(model);
  for (const Config& layer : listed.items()) {
    const Config branches = branches_of(layer);
    for (const Config& branch : branches.items())
      std::ranges::move(is_model(branch) ? layers_of(branch) : std::vector{branch},
                        std::back_inserter(layers));
    layers.push_back(layer);
  }
  return layers;
}

Network Network::of(const Config& model, const Origin& origin) {
  return is_one_of(class_of(model), "Sequential Pipeline") ? read_sequential(model)
                                                           : FunctionalReader(model, origin).network;
}

}  // namespace thaw::core::keras
