// Chooses a model's inputs and outputs, and lowers what lies between them.
#include "formats/openvino/reader/reader.h"

#include "formats/common/options.h"
#include "formats/common/stand_in.h"
#include "formats/openvino/document.h"
#include "formats/openvino/reader/tensor_names.h"
#include "formats/openvino/reader/translator.h"

namespace thaw::core::openvino {
namespace {

constexpr int64_t kOldestVersion = 10, kNewestVersion = 11;

int64_t checked_version(pugi::xml_node net) {
  const int64_t version = integer_attribute(net, "version");
  if (version < kOldestVersion) {
    refuse(
        "this is OpenVINO IR version {}, from before 2020, and Thaw reads versions {} and {}; load the "
        "original "
        "model that it was converted from, which needs no conversion",
        version, kOldestVersion, kNewestVersion);
  }
  if (version > kNewestVersion) {
    refuse("this is OpenVINO IR version {}, and Thaw reads versions {} and {}; load the original model",
           version, kOldestVersion, kNewestVersion);
  }
  return version;
}

bool is_optional_input(const Layer& layer) {
  return !layer.xml.child("data").attribute(kOptionalShape).empty();
}

class EntryImporter {
 public:
  EntryImporter(const Network& network, const WeightFile& weights, int64_t version,
                const ImportOptions& options, ImportReport& report)
      : network_(network),
        weights_(weights),
        options_(options),
        report_(report),
        keeps_halves_(version > kOldestVersion),
        names_(network, version),
        translator_(builder_, weights, version),
        values_(network.size()) {
    for (const auto& [name, text] : options.set) settings_[names_.stored(name)] = text;
  }

  Entry import() {
    choose_outputs();
    choose_inputs();
    choose_shapes();
    for (const Port port : inputs_) parameters_[port] = builder_.parameter({});
    translate();
    Vals results;
    for (const Port port : outputs_) {
      const Val value = values_[port.layer][port.index];
      results.push_back(cast(value, outer_type(port, value.dtype())));
    }
    builder_.set_results(results);
    for (const Port port : inputs_) {
      const Layer& layer = network_[port.layer];
      const bool has_default = options_.inputs.empty() && is_optional_input(layer);
      entry_.defaults.push_back(has_default ? weights_.read(layer.xml.child("data")) : Tensor());
    }
    settle_problems(*entry_.graph, report_.unsupported);
    return std::move(entry_);
  }

 private:
  void add_end(Ports& ports, Strings& names, Port port, const std::string& name) {
    require(std::ranges::count(names, name) == 0, "{} is listed twice", quote(name));
    ports.push_back(port);
    names.push_back(name);
  }

  void choose_outputs() {
    Strings& names = entry_.output_names;
    for (const std::string& typed : options_.outputs)
      add_end(outputs_, names, names_.stored(typed), names_.shown(typed));
    for (const size_t layer : options_.outputs.empty() ? network_.of_type("Result") : std::vector<size_t>()) {
      const Port port = network_.result(layer);
      const std::string name = names_.of_result(layer);
      const auto earlier = std::ranges::find(names, name);
      if (earlier != names.end() && outputs_[earlier - names.begin()] == port) continue;
      add_end(outputs_, names, port, earlier == names.end() ? name : network_[layer].name);
    }
    require(!outputs_.empty(), "the model has no outputs; name some with --outputs");
  }

  void choose_inputs() {
    std::set<Port> given;
    for (const auto& setting : settings_) given.insert(setting.first);
    for (const std::string& typed : options_.inputs) {
      const Port port = names_.stored(typed);
      if (settings_.contains(port)) continue;
      require(given.insert(port).second, "{} is listed twice", quote(typed));
      add_end(inputs_, entry_.input_names, port, names_.shown(typed));
    }
    const std::vector<size_t> order = network_.schedule(outputs_, given);
    for (const size_t layer : order) describe(network_[layer]);
    const std::set<size_t> needed(order.begin(), order.end());
    for (size_t layer = 0; layer < network_.size(); ++layer) {
      const bool is_optional = options_.inputs.empty() && is_optional_input(network_[layer]);
      if (network_[layer].type != "Parameter" && !is_optional) continue;
      const Port port{layer, 0};
      require(network_[layer].outputs.size() == 1, "the input {} should have one port",
              quote(network_[layer].name));
      if (given.contains(port)) continue;
      require(options_.inputs.empty() || !needed.contains(layer),
              "the outputs also depend on the input {}; add it to --inputs, or give it a value with --set",
              quote(names_.shown(port)));
      if (options_.inputs.empty() && (needed.contains(layer) || options_.outputs.empty())) {
        add_end(inputs_, entry_.input_names, port, names_.shown(port));
      }
    }
  }

  void describe(const Layer& layer) {
    ++report_.op_counts[layer.type];
    if (!options_.outlines) return;
    SavedNode& node = report_.outline.emplace_back(SavedNode{layer.name, layer.type});
    for (const Port port : layer.inputs) node.inputs.push_back(network_[port.layer].name);
  }

  void choose_shapes() {
    for (const auto& [typed, shape] : options_.shapes) {
      if (typed.empty() && inputs_.size() != 1) fail_unnamed_shape(entry_.input_names);
      const std::optional<Port> port = typed.empty() ? inputs_[0] : names_.find(typed);
      if (!port || std::ranges::count(inputs_, *port) == 0) fail_misnamed_shape(typed, entry_.input_names);
      shapes_[*port] = shape;
    }
  }

  // What lies behind a cut is lowered too, to learn the cut's type, and is then dead.
  void translate() {
    Ports wanted = inputs_;
    for (const auto& setting : settings_) wanted.push_back(setting.first);
    wanted.insert(wanted.end(), outputs_.begin(), outputs_.end());
    for (const size_t place : network_.schedule(wanted)) {
      const Layer& layer = network_[place];
      const bool is_input =
          layer.type == "Parameter" || (is_optional_input(layer) && parameters_.contains({place, 0}));
      require(!is_input || layer.outputs.size() == 1, "the input {} should have one port", quote(layer.name));
      values_[place] = is_input ? Vals{take_input({place, 0})} : translator_.translate(layer, values_);
      for (size_t index = 0; index < layer.outputs.size(); ++index) {
        const Port port{place, index};
        Val& value = values_[place][index];
        if (!is_input && (settings_.contains(port) || parameters_.contains(port))) value = cut(port, value);
        const std::string name = names_.shown(port);
        value.value()->marks.push_back(name.find(':') == name.npos ? name + ":0" : name);
      }
    }
  }

  Val take_input(Port port) {
    const Layer& layer = network_[port.layer];
    try {
      return feed(port, with_context([&] { return "input " + quote(layer.name); },
                                     [&] { return stated_type(layer.xml.child("data")); }));
    } catch (const Error& error) {
      if (error.fault() != Fault::unsupported) throw;
      return stand_in(builder_, {error.fault(), layer.type, layer.name, error.what(), true}, {},
                      {DType::float32})[0];
    }
  }

  // The tensor takes its dimensions from the feed.
  Val cut(Port port, Val value) {
    Type type{outer_type(port, value.dtype()), value.shape()};
    if (parameters_.contains(port) && type.shape.has_rank()) type.shape = Shape::of_rank(type.shape.rank());
    return feed(port, type);
  }

  // A parameter, the constant that --set makes of it, or a stand-in for an input that no output needs.
  Val feed(Port port, Type type) {
    const std::string name = names_.shown(port);
    const DType computed = computed_type(type.dtype);
    if (!keeps_halves_) type.dtype = computed;
    if (settings_.contains(port)) {
      const Tensor value = with_context([&] { return "--set " + printable(name); },
                                        [&] { return parse_value(settings_.at(port), type); });
      return cast(builder_.constant(value), computed);
    }
    if (!parameters_.contains(port)) {
      return stand_in(builder_, {Fault::bad_input, "input", name, "it is needed; add it to --inputs"}, {},
                      {computed})[0];
    }
    if (shapes_.contains(port)) override_shape(name, type, shapes_.at(port));
    parameters_.at(port).value()->type = type;
    return cast(parameters_.at(port), computed);
  }

  // The type in which the user sees a tensor that is computed in `computed`.
  DType outer_type(Port port, DType computed) const {
    const DType stated = stated_dtype(network_[port.layer].outputs[port.index], computed);
    return keeps_halves_ && computed_type(stated) == computed ? stated : computed;
  }

  const Network& network_;
  const WeightFile& weights_;
  const ImportOptions& options_;
  ImportReport& report_;
  // The Inference Engine took and gave float32 for a model of version 10 in float16.
  const bool keeps_halves_;
  const TensorNames names_;
  Entry entry_{.graph = std::make_unique<Graph>()};
  Builder builder_{*entry_.graph};
  Translator translator_;
  Values values_;
  Ports inputs_;
  Ports outputs_;
  std::map<Port, std::string> settings_;
  std::map<Port, Shape> shapes_;
  std::map<Port, Val> parameters_;
};

}  // namespace

Imported import_model(const std::string& file, std::string_view bytes, const ImportOptions& options) {
  require(options.signature.empty() && options.tags.empty(),
          "OpenVINO IR has no signatures or tags; leave out --signature and --tags");
  const pugi::xml_document document = parse(bytes);
  const int64_t version = checked_version(document.document_element());
  const Network network(document.document_element());
  const WeightFile weights(file, options.weights);
  Imported imported;
  imported.report.format = fmt::format("OpenVINO IR version {}", version);
  imported.report.file_bytes = std::ssize(bytes) + weights.size();
  imported.module.entries.push_back(
      EntryImporter(network, weights, version, options, imported.report).import());
  return imported;
}

}  // namespace thaw::core::openvino
