#include "tools/verify/counterpart.h"

#include <filesystem>

#include "base/text.h"
#include "codecs/npy.h"
#include "codecs/text_file.h"
#include "formats/tensorflow/checkpoint.h"

namespace thaw::core {
namespace {

class ReferenceKernels : public Counterpart {
 public:
  explicit ReferenceKernels(ModelPair& model) : model_(model) {
    name = "Thaw's reference kernels";
    is_own_import = true;
    unseen = "the import (use --against tensorflow)";
  }

  Side side(const Trial& trial, bool /*thorough*/, Strings& /*notes*/) override {
    return engine_side(model_.plain(), trial.feeds);
  }

 private:
  ModelPair& model_;
};

class TensorFlow : public Counterpart {
 public:
  TensorFlow(ModelPair& model, const std::string& python)
      : job_{python.empty() ? "python3" : python, model.path(), model.options().import, model.plain()} {
    require(model.fast().format() != "plan",
            "TensorFlow cannot read a plan; verify the model that it was made of, or name that in --against");
    require(model.options().detections.form.empty(),
            "TensorFlow runs the model as it was saved, without --detections; leave that out");
    job_.plain.graph(job_.plain.signature()).walk([&](const Node& node) {
      if (!node.regions().empty()) unseen = "the tensors inside loops and conditions";
    });
  }

  Side side(const Trial& trial, bool /*thorough*/, Strings& notes) override {
    return tensorflow_side(job_, trial.feeds, name, notes);
  }

 private:
  TensorFlowJob job_;
};

class SavedAnswers : public Counterpart {
 public:
  SavedAnswers(ModelPair& model, const std::string& path, std::string_view bytes)
      : model_(model), path_(path), arrays_(read(path, bytes)) {
    name = "the answers in " + quote(path);
  }

  SavedAnswers(ModelPair& model, const PlanRecord& record) : model_(model), path_(model.path()) {
    for (const auto& [output, tensor] : record.answers) arrays_.push_back({output, tensor});
    name = "the answers recorded in the plan";
  }

  Side side(const Trial& trial, bool /*thorough*/, Strings& /*notes*/) override {
    chosen_ = arrays_for(trial);
    return saved_side(chosen_, model_.fast().signature());
  }

  Marks answers(const Trial& trial) const override {
    Marks marks;
    for (const NamedArray& array : arrays_for(trial)) {
      if (!is_output(array.name)) marks.insert(to_mark(array.name));
    }
    return marks;
  }

 private:
  static NamedArrays read(const std::string& path, std::string_view bytes) {
    return with_context(
        [&] { return printable(path); },
        [&] { return is_npz(bytes) ? decode_npz(bytes) : NamedArrays{{"", decode_npy(bytes, {}).clone()}}; });
  }

  bool is_output(const std::string& array) const {
    return std::ranges::count(model_.fast().signature().outputs, without_index_zero(array),
                              &ArraySpec::name) > 0;
  }

  Strings tensor_names() const {
    Strings names;
    const Engine& plain = model_.plain();
    for (const ArraySpec& output : plain.signature().outputs) names.push_back(output.name);
    for (const std::string& mark : unconditional_marks(plain.graph(plain.signature())))
      names.push_back(without_index_zero(mark));
    return names;
  }

  // `run -o` names the outputs of several pictures "PICTURE/OUTPUT".
  NamedArrays arrays_for(const Trial& trial) const {
    NamedArrays arrays;
    const std::string prefix = trial.picture + "/";
    for (const auto& [key, tensor] : arrays_) {
      if (!trial.picture.empty() && key.starts_with(prefix))
        arrays.push_back({key.substr(prefix.size()), tensor});
    }
    if (arrays.empty()) arrays = arrays_;
    require(!arrays.empty(), "{} holds no arrays", quote(path_));
    if (std::ranges::any_of(arrays, [&](const NamedArray& array) { return is_output(array.name); }))
      return arrays;

    const Strings names = tensor_names();
    const auto is_known = [&](const NamedArray& array) {
      return std::ranges::count(names, without_index_zero(array.name)) > 0;
    };
    if (std::ranges::any_of(arrays, is_known)) return arrays;
    const Signature& signature = model_.fast().signature();
    if (arrays.size() == 1 && signature.outputs.size() == 1)
      return {{signature.outputs[0].name, arrays[0].tensor}};
    const Detector* detector = model_.fast().detector(signature);
    const bool wants_boxes =
        detector && detector->form == Detector::Form::raw_heads && arrays[0].name == "boxes";
    fail("{}: no array is named after an output or a tensor of the model; for {}, {}", printable(path_),
         quote(arrays[0].name), wants_boxes ? "add --detections boxes" : suggest(arrays[0].name, names));
  }

  ModelPair& model_;
  std::string path_;
  NamedArrays arrays_;
  NamedArrays chosen_;
};

// For each of `ours`, the position of its twin among `theirs`, or -1. Those that share no name are paired in
// order, if there are equally many, and first with those that they could be equal to.
Ints pair_up(const std::vector<ArraySpec>& ours, const std::vector<ArraySpec>& theirs) {
  Ints twins(ours.size(), -1);
  const auto pair_if = [&](auto is_twin) {
    for (size_t i = 0; i < ours.size(); ++i) {
      for (int64_t j = 0; j < std::ssize(theirs) && twins[i] < 0; ++j) {
        if (std::ranges::count(twins, j) == 0 && is_twin(ours[i], theirs[j])) twins[i] = j;
      }
    }
  };
  pair_if([](const ArraySpec& a, const ArraySpec& b) { return a.name == b.name; });
  if (ours.size() != theirs.size()) return twins;
  pair_if([](const ArraySpec& a, const ArraySpec& b) {
    return a.dtype == b.dtype && compatible(a.shape, b.shape);
  });
  pair_if([](const ArraySpec&, const ArraySpec&) { return true; });
  return twins;
}

// So that a training switch on one side does not upset the pairing.
std::vector<ArraySpec> required_inputs(const Signature& signature) {
  std::vector<ArraySpec> inputs = signature.inputs;
  std::erase_if(inputs, [](const ArraySpec& input) { return input.has_fallback(); });
  return inputs;
}

class OtherModel : public Counterpart {
 public:
  OtherModel(ModelPair& model, const std::string& path)
      : ours_(model.fast().signature()), other_(path, options_for(model.options(), path)) {
    name = quote(path);
    unseen = "either model with TensorFlow";
  }

  Side side(const Trial& trial, bool thorough, Strings& notes) override {
    const Engine& engine = thorough ? other_.plain() : other_.fast();
    const Signature& theirs = other_.fast().signature();
    with_context([&] { return printable(other_.path()); }, [&] { feeds_ = feeds_for(theirs, trial); });
    const Ints twins = pair_up(ours_.outputs, theirs.outputs);
    require(std::ranges::max(twins) >= 0,
            "the models have {} and {} outputs, and none of the same name; choose some that both have with "
            "--outputs",
            ours_.outputs.size(), theirs.outputs.size());
    Strings pairs;
    for (size_t i = 0; i < twins.size(); ++i) {
      if (twins[i] < 0 || ours_.outputs[i].name == theirs.outputs[twins[i]].name) continue;
      pairs.push_back(
          fmt::format("{} with {}", quote(ours_.outputs[i].name), quote(theirs.outputs[twins[i]].name)));
    }
    if (!pairs.empty() && !thorough)
      notes.push_back(fmt::format("Outputs were paired by order and type: {}.", join(pairs)));
    return [this, &engine, twins](std::span<const WantedTensor> wanted, Visit visit) {
      const NamedArrays results = engine_side(engine, feeds_)(wanted, visit);
      NamedArrays outputs;
      for (size_t i = 0; i < twins.size(); ++i) {
        if (twins[i] >= 0) outputs.push_back({ours_.outputs[i].name, results[twins[i]].tensor});
      }
      return outputs;
    };
  }

 private:
  // The weights are the first model's own, and only a SavedModel has signatures.
  static EngineOptions options_for(EngineOptions options, const std::filesystem::path& path) {
    options.import.weights.clear();
    std::error_code absent;
    if (!std::filesystem::is_directory(path, absent) && path.stem() != "saved_model") {
      options.import.signature.clear();
      options.import.tags.clear();
    }
    return options;
  }

  std::vector<Tensor> feeds_for(const Signature& theirs, const Trial& trial) const {
    std::vector<Tensor> feeds(theirs.inputs.size());
    for (size_t i = 0; i < ours_.inputs.size(); ++i) {
      if (theirs.find_input(ours_.inputs[i].name))
        feeds[theirs.input_index(ours_.inputs[i].name)] = trial.feeds[i];
    }
    const std::vector<ArraySpec> wanted = required_inputs(theirs);
    const std::vector<ArraySpec> given = required_inputs(ours_);
    const Ints twins = pair_up(wanted, given);
    for (size_t i = 0; i < wanted.size(); ++i) {
      Tensor& feed = feeds[theirs.input_index(wanted[i].name)];
      if (!feed && twins[i] >= 0) feed = trial.feeds[ours_.input_index(given[twins[i]].name)];
    }
    theirs.check_feeds(feeds);
    return feeds;
  }

  const Signature& ours_;
  ModelPair other_;
  std::vector<Tensor> feeds_;
};

}  // namespace

ModelPair::ModelPair(std::string path, EngineOptions options)
    : path_(std::move(path)), options_(std::move(options)), fast_(path_, options_) {}

const Engine& ModelPair::plain() {
  if (!plain_) {
    EngineOptions options = options_;
    options.is_reference = true;
    plain_.emplace(path_, options);
  }
  return *plain_;
}

std::unique_ptr<Counterpart> make_recorded_counterpart(ModelPair& model, const PlanRecord& record) {
  return std::make_unique<SavedAnswers>(model, record);
}

std::unique_ptr<Counterpart> make_counterpart(ModelPair& model, const VerifyOptions& options) {
  const std::string word = lowered(std::string(trimmed(options.against)));
  if (word == "tensorflow") return std::make_unique<TensorFlow>(model, options.python);
  require(options.python.empty(), "--python is only for --against tensorflow; add that, or leave it out");
  if (word.empty() || word == "reference") return std::make_unique<ReferenceKernels>(model);

  const std::string& path = options.against;
  std::error_code absent;
  require(std::filesystem::exists(path, absent) || is_checkpoint(path),
          "--against takes reference, tensorflow, an .npz of answers or a model, and there is no file {}",
          quote(path));
  if (std::filesystem::is_regular_file(path, absent)) {
    const auto file = MappedFile::open(path);
    if (is_npz(file->bytes()) || is_npy(file->bytes()))
      return std::make_unique<SavedAnswers>(model, path, file->bytes());
  }
  return std::make_unique<OtherModel>(model, path);
}

}  // namespace thaw::core
