#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "api/engine.h"
#include "vision/names.h"
#include "vision/picture.h"
#include "vision/prepare.h"

// From pictures to an engine's feeds, and from its outputs to classes and detections.

namespace thaw::core {

using Warn = FunctionRef<void(std::string_view)>;

constexpr std::string_view kAssumedAnchors =
    "raw heads do not store their anchors, so keras-retinanet's default anchors are assumed; if it was "
    "trained "
    "with others, give its config.ini to --anchors";
constexpr std::string_view kUnchosenOrientation =
    "the picture's EXIF orientation is not applied, so the model does not see it upright; choose with "
    "--orientation exif or stored";

// An input of the default signature that is fed pictures.
class PictureInput {
 public:
  // Fails if it cannot take a picture, or neither the options nor the model say how.
  PictureInput(const Signature& signature, const Detector* detector, size_t input,
               const PictureOptions& options);
  PictureInput(const Engine& engine, size_t input, const PictureOptions& options)
      : PictureInput(engine.signature(), engine.detector(engine.signature()), input, options) {}

  size_t index() const { return index_; }
  // None for a string input, which takes the file's bytes.
  const std::optional<PicturePreparer>& preparer() const { return preparer_; }
  // With a device the result may be in its memory, and is only for the engine that has it.
  Tensor feed(const Picture& picture, device::Context* device = nullptr) const;
  PicturePlacement place(const Picture& picture) const;

 private:
  size_t index_;
  Shape shape_;
  std::optional<PicturePreparer> preparer_;
};

// Looks at arrays that users have prepared themselves, where the recipe is known.
class RecipeGuard {
 public:
  RecipeGuard(const Engine& engine, const PictureOptions& given);

  // Warns of the first feed of the default signature that plainly contradicts the recipe, and of no other.
  void check(const std::vector<Tensor>& feeds, Warn warn) const;
  void silence() const { has_warned_ = true; }
  const std::optional<PicturePreparer>& preparer() const { return preparer_; }
  // Empty if it is not known.
  std::string recipe() const { return preparer_ ? preparer_->describe() : ""; }

 private:
  size_t input_ = 0;
  std::string input_name_;
  std::optional<PicturePreparer> preparer_;
  mutable std::atomic<bool> has_warned_ = false;
};

NamedArrays name_outputs(const Signature& signature, std::vector<Tensor> results);

// An engine with the picture options that it was loaded with: the model of the two libraries.
class PictureEngine : public Engine {
 public:
  PictureEngine(std::string path, const EngineOptions& options, const PictureOptions& pictures,
                const std::string& labels_path, const std::function<bool()>& should_stop = {});

  // Fails if the options could never be applied to a picture.
  void check_picture_options() const;
  // With the picture options and the labels.
  PlanSettings all_settings() const;
  // Engine::stage_export, with the picture recipe among the notes unless they have one.
  StagedFiles stage_with_recipe(const std::string& path, ExportOptions options) const;
  // A plan, or what else the name's ending chooses.
  void save_as(const std::string& path, const ExportOptions& options = {}) const;

  const std::string& orientation() const { return options_.orientation; }
  void check_recipe(const Signature& called, const std::vector<Tensor>& feeds, Warn warn) const;
  void skip_recipe_check() const { guard_.silence(); }
  std::vector<Detection> detect(const Picture& picture, float threshold, Warn warn,
                                const std::function<bool()>& should_stop = {}) const;
  std::vector<ScoredClass> classify(const Picture& picture, int64_t count, Warn warn,
                                    const std::function<bool()>& should_stop = {}) const;

 private:
  NamedArrays run_on(const PictureInput& input, const Picture& picture, Warn warn,
                     const std::function<bool()>& should_stop) const;

  // A frozen graph is made from the source's files, whatever the working folder is by then.
  std::string source_path_;
  EngineOptions source_options_;
  PictureOptions options_;
  ClassNames names_;
  RecipeGuard guard_;
  mutable std::atomic<bool> has_told_anchors_ = false;
  mutable std::atomic<bool> has_told_orientation_ = false;
};

}  // namespace thaw::core
