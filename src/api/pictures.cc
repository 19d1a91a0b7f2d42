#include "api/pictures.h"

#include <cmath>
#include <filesystem>

#include "api/frozen_graph.h"
#include "api/settings.h"
#include "base/text.h"
#include "codecs/text_file.h"
#include "device/picture.h"

namespace thaw::core {
namespace {

EngineOptions calibrating_with(EngineOptions options, const PictureOptions& pictures) {
  if (options.calibration.pictures.empty()) options.calibration.pictures = pictures;
  return options;
}

}  // namespace

PictureInput::PictureInput(const Signature& signature, const Detector* detector, size_t input,
                           const PictureOptions& options)
    : index_(input), shape_(signature.inputs.at(input).shape) {
  check_orientation(options.orientation);
  const ArraySpec& spec = signature.inputs[input];
  if (spec.dtype == DType::string) return;
  if (detector && detector->input != input) detector = nullptr;
  with_context([&] { return "input " + quote(spec.name); },
               [&] { preparer_.emplace(options, spec.dtype, spec.shape, detector); });
}

Tensor PictureInput::feed(const Picture& picture, device::Context* device) const {
  if (preparer_) {
    const Tensor& pixels = picture.pixels();
    return with_context([&] { return picture.name(); },
                        [&] {
                          return device ? device::prepare_picture(*device, *preparer_, pixels)
                                        : preparer_->prepare(pixels);
                        });
  }
  return Tensor::scalar(picture.encoded()).reshaped(Shape(Ints(std::max(shape_.rank(), 0), 1)));
}

PicturePlacement PictureInput::place(const Picture& picture) const {
  return preparer_ ? preparer_->place(picture.size()) : as_it_is(picture.size());
}

RecipeGuard::RecipeGuard(const Engine& engine, const PictureOptions& given) {
  const PictureOptions options = with_settings(given, engine.settings());
  const Signature& signature = engine.signature();
  const Detector* detector = engine.detector(signature);
  const bool is_given = options.recipe.sets_range();
  if (!is_given && (!detector || detector->preprocess.empty())) return;
  try {
    input_ = detector ? detector->input : signature.only_input();
    input_name_ = signature.inputs[input_].name;
    preparer_ = PictureInput(engine, input_, options).preparer();
  } catch (const Error&) {
    // An input that takes no single picture, such as a fixed batch, still takes arrays.
    if (is_given && !options.is_stored) throw;
  }
}

void RecipeGuard::check(const std::vector<Tensor>& feeds, Warn warn) const {
  if (!preparer_ || !feeds[input_] || has_warned_ || device::is_on_device(feeds[input_])) return;
  const std::optional<std::string> contradiction = preparer_->find_contradiction(feeds[input_]);
  if (!contradiction || has_warned_.exchange(true)) return;
  warn(fmt::format("the array for {} {}; the recipe is {}; prepare it that way, or feed the picture itself",
                   quote(input_name_), *contradiction, recipe()));
}

NamedArrays name_outputs(const Signature& signature, std::vector<Tensor> results) {
  NamedArrays outputs;
  for (size_t i = 0; i < results.size(); ++i)
    outputs.push_back({signature.outputs[i].name, std::move(results[i])});
  return outputs;
}

PictureEngine::PictureEngine(std::string path, const EngineOptions& options, const PictureOptions& pictures,
                             const std::string& labels_path, const std::function<bool()>& should_stop)
    : Engine(path, calibrating_with(options, pictures), should_stop),
      source_path_(std::filesystem::absolute(path)),
      source_options_(options),
      options_(with_settings(pictures, settings())),
      names_(labels_path, setting(settings(), "labels")),
      guard_(*this, options_) {
  check_orientation(options_.orientation);
  if (!options.import.weights.empty())
    source_options_.import.weights = std::filesystem::absolute(options.import.weights);
}

void PictureEngine::check_picture_options() const {
  if (options_.empty() || options_.is_stored) return;
  const Detector* found = detector(signature());
  with_context([] { return "the picture options"; },
               [&] {
                 const PictureInput input(*this, found ? found->input : signature().only_input(), options_);
                 require(input.preparer().has_value(),
                         "the model prepares its pictures itself; leave them out");
               });
}

PlanSettings PictureEngine::all_settings() const {
  PlanSettings all = settings();
  adopt_options(all, options_);
  if (!names_.file().empty()) all["labels"] = names_.file();
  return all;
}

StagedFiles PictureEngine::stage_with_recipe(const std::string& path, ExportOptions options) const {
  check_picture_options();
  PlanSettings known;
  adopt_options(known, options_);
  if (!names_.file().empty()) known["labels"] = names_.file();
  // Another format may not keep the structure that a detector's recipe follows from.
  if (guard_.preparer()) adopt_options(known, guard_.preparer()->options());
  if (options.notes.contains("preprocess")) {
    for (const char* part : {"channels", "mean", "std"}) known.erase(part);
  }
  options.notes.merge(known);
  // To OpenVINO an input with a default is a constant, which one that the user has named must not be.
  if (!source_options_.import.inputs.empty() && lowered(path).ends_with(".xml")) {
    options.edit = [edit = options.edit](Entry& entry) {
      std::ranges::fill(entry.defaults, Tensor());
      if (edit) edit(entry);
    };
  }
  return stage_export(path, options);
}

void PictureEngine::save_as(const std::string& path, const ExportOptions& options) const {
  if (is_frozen_graph_name(path)) {
    AtomicFile file(path);
    stage_frozen_graph(source_path_, source_options_, options, file);
    return file.commit();
  }
  if (is_export_name(path)) {
    for (const auto& file : stage_with_recipe(path, options)) file->commit();
    return;
  }
  require_plan_name(path, options);
  check_picture_options();
  save(path, all_settings(), record());
}

void PictureEngine::check_recipe(const Signature& called, const std::vector<Tensor>& feeds, Warn warn) const {
  const Detector* found = detector(called);
  if (found && found->gives_boxes() && found->assumes_anchors && !has_told_anchors_.exchange(true)) {
    warn(kAssumedAnchors);
  }
  if (&called == &signature()) guard_.check(feeds, warn);
}

NamedArrays PictureEngine::run_on(const PictureInput& input, const Picture& picture, Warn warn,
                                  const std::function<bool()>& should_stop) const {
  if (picture.has_unchosen_orientation() && !has_told_orientation_.exchange(true)) warn(kUnchosenOrientation);
  const Signature& called = picture_signature();
  std::vector<Tensor> feeds(called.inputs.size());
  feeds[input.index()] = input.feed(picture, device());
  return name_outputs(called, run(called, std::move(feeds), {.should_stop = should_stop}));
}

std::vector<Detection> PictureEngine::detect(const Picture& picture, float threshold, Warn warn,
                                             const std::function<bool()>& should_stop) const {
  require(!std::isnan(threshold), "the threshold must be a number");
  const Detector* found = detector(picture_signature());
  if (!found || !found->gives_boxes()) {
    fail(
        "the model has the outputs of neither a RetinaNet nor the Object Detection API; use `classify` or "
        "`run`");
  }
  const PictureInput input(*this, found->input, options_);
  if (found->assumes_anchors && !has_told_anchors_.exchange(true)) warn(kAssumedAnchors);
  const NamedArrays outputs = run_on(input, picture, warn, should_stop);
  std::vector<Detection> detections = read_detections(*found, outputs, input.place(picture), threshold);
  names_.name(detections, *found);
  return detections;
}

std::vector<ScoredClass> PictureEngine::classify(const Picture& picture, int64_t count, Warn warn,
                                                 const std::function<bool()>& should_stop) const {
  require(count > 0, "the number of classes to give must be positive, not {}", count);
  const PictureInput input(*this, signature().only_input(), options_);
  std::optional<Classification> classes =
      core::classify(run_on(input, picture, warn, should_stop), -INFINITY, static_cast<size_t>(count));
  if (!classes) fail("the model's outputs are not one picture's class scores; use `detect` or `run`");
  names_.name(*classes);
  return classes->best;
}

}  // namespace thaw::core
