#include "formats/keras/entry.h"

#include <set>

#include "base/text.h"
#include "formats/common/options.h"
#include "formats/common/stand_in.h"
#include "formats/keras/network.h"
#include "formats/keras/outline.h"
#include "ops/elementwise.h"

namespace thaw::core::keras {
namespace {

constexpr int64_t kMostLayerOutputs = 500'000;

// "name" for "name:0".
std::string plain(const std::string& name) {
  return name.ends_with(":0") ? name.substr(0, name.size() - 2) : name;
}

std::string tensor_name(const std::string& layer, size_t index) {
  return plain(fmt::format("{}:{}", layer, index));
}

Type declared_type(const Config& config) {
  if (config["sparse"].flag(false) || config["ragged"].flag(false))
    refuse("sparse and ragged inputs are not supported; write a SavedModel with model.export(FOLDER)");
  const Config shape = config["batch_shape batch_input_shape"];
  const Config dtype = config["input_dtype dtype"];
  return {dtype.is_text() ? dtype.dtype() : DType::float32, shape ? shape.shape() : Shape::unranked()};
}

bool has_state(const Config& value) {
  return (value["stateful"].is_flag() && value["stateful"].flag()) ||
         std::ranges::any_of(value.items(), has_state);
}

struct Input {
  std::string name;
  Value* parameter;
};

class EntryImporter {
 public:
  EntryImporter(const Config& model, Origin origin, const ImportOptions& options, ImportReport& report)
      : model_(model),
        origin_(std::move(origin)),
        options_(options),
        report_(report),
        network_(Network::of(model, origin_)) {
    for (const std::string& name : options.inputs)
      require(cuts_.insert(plain(name)).second, "{} is listed twice", quote(name));
    for (const auto& [name, text] : options.set) settings_[plain(name)] = text;
    origin_.visit = [this](const std::string& path, const std::string& type, size_t index, Masked& output) {
      visit(path, type, index, output);
    };
  }

  Entry import(WeightFile* weights) {
    Layer model(builder_, origin_, model_, "", std::make_shared<Weights>(Weights::of_model(weights)),
                Arguments::of(model_inputs()));
    name_outputs(model.lower());
    require(outputs_seen_ <= kMostLayerOutputs, "the model has more than {} layers", kMostLayerOutputs);
    for (const std::string& name : cuts_) find(name);
    for (const auto& setting : settings_) find(setting.first);
    Entry entry{.output_names = options_.outputs.empty() ? output_names_ : options_.outputs};
    Vals outputs;
    for (std::string& name : entry.output_names) {
      require(std::ranges::count(entry.output_names, name) == 1, "{} is listed twice", quote(name));
      name = plain(name);
      outputs.push_back(as_declared(find(name)));
    }
    builder_.set_results(outputs);
    settle_problems(whole_, report_.unsupported);
    keep_needed_inputs(entry);
    if (options_.outlines) report_.outline = outline(network_, origin_);
    return entry;
  }

 private:
  Maskeds model_inputs() {
    const bool is_stateful = has_state(model_);
    Maskeds given;
    for (const Endpoint& input : network_.inputs) {
      const std::string& layer = network_.layers[input.port.layer].name;
      const std::string& name = input.key.empty() ? layer : input.key;
      Type type = with_context([&] { return fmt::format("input {}", quote(name)); },
                               [&] { return declared_type(input.declaration); });
      // As in Keras, only a stateful model is bound to the size of batch that it declares.
      if (type.shape.rank() > 0 && !is_stateful) type.shape.set(0, kUnknown);
      given.push_back({feed(name, type)});
      given.back().value.value()->marks.push_back(layer + ":0");
      tensors_[name] = given.back();
    }
    Maskeds ordered;
    for (const size_t i : network_.input_order) ordered.push_back(given[i]);
    return ordered;
  }

  // A parameter, or the constant that --set makes of it.
  Val feed(const std::string& name, Type type) {
    if (const auto setting = settings_.find(name); setting != settings_.end()) {
      return builder_.constant(with_context([&] { return fmt::format("--set {}", printable(name)); },
                                            [&] { return parse_value(setting->second, type); }));
    }
    for (const auto& [shaped, shape] : options_.shapes) {
      if (shaped.empty() ? is_only_input(name) : plain(shaped) == name) override_shape(name, type, shape);
    }
    const Val parameter = builder_.parameter(type);
    inputs_.push_back({name, parameter.value()});
    return parameter;
  }

  bool is_only_input(const std::string& name) const {
    return cuts_.empty() ? network_.inputs.size() == settings_.size() + 1 : cuts_ == std::set{name};
  }

  void visit(const std::string& path, const std::string& type, size_t index, Masked& output) {
    require(++outputs_seen_ <= kMostLayerOutputs, "the model has more than {} layers", kMostLayerOutputs);
    const std::string name = tensor_name(path, index);
    if (index == 0) ++report_.op_counts[type];
    if (output.narrowed) note("Layers with a 16-bit policy compute in float32");
    if (tensors_.contains(name)) {
      ambiguous_.insert(name);
      std::erase(tensors_[name].value.value()->marks, fmt::format("{}:{}", path, index));
      return;
    }
    if (settings_.contains(name)) output.value = feed(name, output.value.type().without_value());
    if (cuts_.contains(name)) {
      // A tensor in the middle of the model takes its shape from the feed.
      const Shape& shape = output.value.shape();
      output.value =
          feed(name, {output.value.dtype(), shape.has_rank() ? Shape::of_rank(shape.rank()) : shape});
    }
    output.value.value()->marks.push_back(fmt::format("{}:{}", path, index));
    tensors_[name] = output;
    ++output_counts_[path];
  }

  void note(const std::string& sentence) {
    if (std::ranges::count(report_.repairs, sentence) == 0) report_.repairs.push_back(sentence);
  }

  void name_outputs(const Maskeds& ordered) {
    output_names_.resize(ordered.size());
    for (size_t i = 0; i < ordered.size(); ++i) {
      const Endpoint& output = network_.outputs[network_.output_order[i]];
      const NetworkLayer& layer = network_.layers[output.port.layer];
      const size_t per_call =
          std::max<size_t>(1, output_counts_[layer.name] / std::max<size_t>(1, layer.calls.size()));
      std::string name = output.key.empty()
                             ? tensor_name(layer.name, output.port.call * per_call + output.port.index)
                             : output.key;
      // A model may list one tensor twice.
      for (int copy = 1; std::ranges::count(output_names_, name) > 0; ++copy)
        name = fmt::format("{}_{}", layer.name, copy);
      output_names_[network_.output_order[i]] = name;
      tensors_[name] = ordered[i];
      ambiguous_.erase(name);
    }
  }

  const Masked& find(const std::string& name) const {
    require(!ambiguous_.contains(name),
            "{} is in a model that is called more than once, so it names no one tensor", quote(name));
    if (const auto found = tensors_.find(name); found != tensors_.end()) return found->second;
    Strings names;
    for (const auto& tensor : tensors_) names.push_back(tensor.first);
    fail("there is no layer or output {}; {}", quote(name), suggest(name, names));
  }

  static Val as_declared(const Masked& output) {
    return cast(output.value, output.narrowed.value_or(output.value.dtype()));
  }

  std::vector<Input> chosen_inputs() const {
    std::vector<Input> chosen;
    for (const std::string& name : options_.inputs) {
      const auto found = std::ranges::find(inputs_, plain(name), &Input::name);
      require(found != inputs_.end() || settings_.contains(plain(name)),
              "{} cannot be an input; give its layer's name", quote(name));
      if (found != inputs_.end()) chosen.push_back(*found);
    }
    for (const Input& input : inputs_) {
      const bool is_read = !input.parameter->users().empty();
      if (options_.inputs.empty() && (is_read || options_.outputs.empty())) chosen.push_back(input);
      require(options_.inputs.empty() || !is_read || cuts_.contains(input.name),
              "the outputs also depend on the input {}; add it to --inputs, or give it a value with --set",
              quote(input.name));
    }
    return chosen;
  }

  // A graph cannot lose parameters, so the nodes move to one that has only those that are wanted.
  void keep_needed_inputs(Entry& entry) {
    entry.graph = std::make_unique<Graph>();
    for (const Input& input : chosen_inputs()) {
      entry.input_names.push_back(input.name);
      input.parameter->replace_with(entry.graph->add_parameter(input.parameter->type));
    }
    for (const auto& [name, shape] : options_.shapes) {
      if (name.empty() && (entry.input_names.size() != 1 || !is_only_input(entry.input_names[0])))
        fail_unnamed_shape(entry.input_names);
      if (!name.empty() && std::ranges::count(entry.input_names, plain(name)) == 0)
        fail_misnamed_shape(name, entry.input_names);
    }
    entry.defaults.resize(entry.input_names.size());
    while (Node* node = whole_.first()) entry.graph->adopt(*node, nullptr);
    entry.graph->set_results(whole_.results());
    whole_.set_results({});
  }

  const Config& model_;
  Origin origin_;
  const ImportOptions& options_;
  ImportReport& report_;
  const Network network_;
  Graph whole_;
  Builder builder_{whole_};
  std::set<std::string> cuts_;
  std::map<std::string, std::string> settings_;
  std::vector<Input> inputs_;
  Strings output_names_;
  std::map<std::string, Masked> tensors_;
  std::set<std::string> ambiguous_;
  std::map<std::string, size_t> output_counts_;
  int64_t outputs_seen_ = 0;
};

}  // namespace

Entry import_entry(const Config& model, Origin origin, WeightFile* weights, const ImportOptions& options,
                   ImportReport& report) {
  if (!is_model(model)) {
    refuse(
        "the model is of the class {}, whose code is not in the file; load it in Keras, and give a "
        "tf.function of it to thaw.load in Python or write a SavedModel with model.export(FOLDER)",
        quote(class_of(model)));
  }
  require(options.signature.empty() && options.tags.empty(),
          "a Keras model has no signatures or tags; leave out --signature and --tags");
  origin.has_channels_first = std::ranges::any_of(layers_of(model), [](const Config& layer) {
    const Config format = layer["config"]["data_format"];
    return format.is_text() && format.text() == "channels_first";
  });
  return EntryImporter(model, std::move(origin), options, report).import(weights);
}

}  // namespace thaw::core::keras
