// Lowers the layers of a model, each after those that it reads.
#include <map>
#include <set>

#include "base/text.h"
#include "formats/common/stand_in.h"
#include "formats/keras/network.h"
#include "formats/keras/weights.h"
#include "ops/elementwise.h"

namespace thaw::core::keras {
namespace {

class ModelLowering {
 public:
  ModelLowering(Layer& model, Weights& weights)
      : model_(model),
        network_(Network::of(model.spec, model.origin)),
        weights_(weights.divide(layers_of(model.spec), model.origin)) {}

  Maskeds run() {
    const Maskeds inputs = model_.tensors(ordered_inputs());
    require(inputs.size() == network_.inputs.size(), "it takes {} inputs, and is given {}",
            network_.inputs.size(), inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Endpoint& input = network_.inputs[network_.input_order[i]];
      results_[{input.port.layer, 0}] = {as_declared(inputs[i], input)};
    }
    std::vector<CallId> calls = needed_calls();
    if (may_delete_masks()) calls = in_order_of_keras(calls);
    for (const CallId& id : calls) lower_call(id, call_of(id));
    Maskeds outputs;
    for (const size_t i : network_.output_order) outputs.push_back(result(network_.outputs[i].port));
    return outputs;
  }

 private:
  using CallId = std::pair<size_t, size_t>;

  // Since TensorFlow 2.2, an inner model converts between floats and integers as its Input layers say.
  Masked as_declared(Masked given, const Endpoint& input) const {
    const Config declared = input.declaration["dtype"];
    const Config& layer = network_.layers[input.port.layer].spec;
    if (!layer || !declared.is_text() || !model_.origin.is_at_least(2, 3) ||
        !(model_.origin.is_tf_keras || model_.origin.major >= 3))
      return given;
    const DType from = given.value.dtype();
    const DType to = declared.dtype();
    if ((is_float(from) && is_integer(to)) || (is_integer(from) && to == DType::float32))
      given.value = cast(given.value, to);
    return given;
  }

  // A model that takes a list may be given a dictionary with the names of its inputs.
  Config ordered_inputs() const {
    Config given = model_.argument(0, "inputs");
    std::vector<Config> named;
    for (const Endpoint& input : network_.inputs) {
      const auto found = std::ranges::find(given.keys(), network_.layers[input.port.layer].name);
      if (!input.key.empty() || found == given.keys().end()) return given;
      named.push_back(given.at(found - given.keys().begin()));
    }
    return Config::of_list(named);
  }

  const LayerCall& call_of(CallId id) const {
    const NetworkLayer& layer = network_.layers[id.first];
    require(id.second < layer.calls.size(), "the model uses a call of {} that it does not describe",
            quote(layer.name));
    return layer.calls[id.second];
  }

  // Depth first from the outputs, each after those that it reads.
  std::vector<CallId> needed_calls() const {
    std::vector<CallId> calls;
    std::set<CallId> finished;
    for (const auto& input : results_) finished.insert(input.first);
    std::map<CallId, size_t> ports_done;
    for (const size_t i : network_.output_order) {
      const CallId last{network_.outputs[i].port.layer, network_.outputs[i].port.call};
      for (std::vector pending{last}; !finished.contains(last);) {
        const CallId id = pending.back();
        const LayerCall& call = call_of(id);
        if (size_t& done = ports_done[id]; done < call.ports.size()) {
          const CallId source{call.ports[done].layer, call.ports[done].call};
          ++done;
          if (finished.contains(source)) continue;
          require(!ports_done.contains(source), "the layer {} depends on itself",
                  quote(network_.layers[source.first].name));
          pending.push_back(source);
        } else {
          calls.push_back(id);
          finished.insert(id);
          pending.pop_back();
        }
      }
    }
    return calls;
  }

  // If so, a layer's answer depends on whether it runs before the one that does.
  bool may_delete_masks() const {
    return model_.origin.is_at_least(3, 8) && std::ranges::any_of(network_.layers, [](const auto& layer) {
             return layer.spec && (is_model(layer.spec) || class_of(layer.spec) == "MultiHeadAttention");
           });
  }

  // The calls furthest from the outputs go first, and equally far ones as a walk back from the end meets
  // them.
  std::vector<CallId> in_order_of_keras(const std::vector<CallId>& calls) const {
    std::vector<CallId> met;
    std::map<CallId, size_t> depths;
    std::map<size_t, size_t> layer_depths;  // no call of a shared layer is nearer than a later one
    const auto deepen = [&](CallId id, size_t least) {
      const auto [found, is_new] = depths.try_emplace(id, least);
      if (is_new && !results_.contains(id)) met.push_back(id);
      return found->second = std::max(found->second, least);
    };
    for (auto id = calls.rbegin(); id != calls.rend(); ++id) {
      const size_t depth = deepen(*id, layer_depths[id->first]);
      layer_depths[id->first] = depth;
      for (const Port& port : call_of(*id).ports) deepen({port.layer, port.call}, depth + 1);
    }
    std::multimap<size_t, CallId, std::greater<>> by_depth;
    for (const CallId& id : met) by_depth.emplace(depths.at(id), id);
    std::ranges::transform(by_depth, met.begin(), [](const auto& entry) { return entry.second; });
    return met;
  }

  Masked result(const Port& port) const {
    const Maskeds& outputs = results_.at({port.layer, port.call});
    if (port.index < outputs.size()) return outputs[port.index];
    require(!outputs.empty() && is_stand_in(*outputs[0].value.value()), "the layer {} has no output {}",
            quote(network_.layers[port.layer].name), port.index);
    return outputs[0];
  }

  void lower_call(CallId id, const LayerCall& call) {
    const NetworkLayer& layer = network_.layers[id.first];
    const std::string path = model_.path.empty() ? layer.name : fmt::format("{}/{}", model_.path, layer.name);
    Arguments arguments{call.positional, call.keywords};
    for (const Port& port : call.ports) arguments.tensors.push_back(result(port));
    const Strings outer = std::exchange(model_.builder.sources, {path});
    Maskeds outputs = lower_or_stand_in(layer.spec, path, weights_[id.first], arguments);
    for (size_t i = 0; i < outputs.size(); ++i)
      model_.origin.visit(path, class_of(layer.spec), id.second * outputs.size() + i, outputs[i]);
    model_.builder.sources = outer;
    results_[id] = std::move(outputs);
  }

  Maskeds lower_or_stand_in(const Config& spec, const std::string& path, const Weights& weights,
                            const Arguments& arguments) const {
    try {
      return Layer(model_.builder, model_.origin, spec, path, std::make_shared<Weights>(weights), arguments)
          .lower();
    } catch (const Error& error) {
      if (error.fault() != Fault::bad_input && error.fault() != Fault::unsupported) throw;
      Vals inputs;
      for (const Masked& input : arguments.tensors) inputs.push_back(input.value);
      const Problem problem{error.fault(), class_of(spec), path, error.what(),
                            !is_built_in(spec, model_.origin)};
      return {{stand_in(model_.builder, problem, inputs, {DType::float32})[0]}};
    }
  }

  Layer& model_;
  const Network network_;
  const std::vector<Weights> weights_;
  std::map<CallId, Maskeds> results_;
};

}  // namespace

Maskeds lower_model(Layer& model) {
  if (model.argument(1, "training").flag(false))
    refuse("it is called with training=True; build the model without that");
  return ModelLowering(model, *model.weights_).run();
}

}  // namespace thaw::core::keras
