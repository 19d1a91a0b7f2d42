#pragma once

#include <functional>
#include <list>
#include <mutex>

#include "api/pictures.h"
#include "serve/options.h"

namespace thaw::core::serve {

using ShouldStop = std::function<bool()>;

// One version of the model, loaded and warm. Every method may be called from many threads at once.
class Version {
 public:
  // Throws if the model is broken. `options` must outlive it.
  Version(int64_t number, const std::string& path, const Options& options, const ShouldStop& should_stop);

  int64_t number() const { return number_; }
  const Engine& engine() const { return engine_; }
  const Options& options() const { return options_; }
  const PictureOptions& picture_options() const { return pictures_; }
  const ClassNames& class_names() const { return names_; }
  const std::string& metadata() const { return metadata_; }

  // Fails if a signature of the other is left out here, or refused the same made-up inputs that it ran on
  // there.
  void require_as_sound_as(const Version& other) const;

  // The default one for an empty name.
  const Signature& signature(std::string_view name) const;
  // Why requests for the signature run one by one; nothing if they may run together.
  const std::optional<std::string>& obstacle_to_batching(const Signature& signature) const;
  // Of the features that it parses from tf.Examples.
  const std::map<std::string, DType>& feature_types(const Signature& signature) const {
    return traits(signature).feature_types;
  }

  // From the model's initial state, so that no request has a bearing on another. Sets `best_score` as
  // RunControl does.
  std::vector<Tensor> run(const Signature& signature, std::vector<Tensor> feeds,
                          const ShouldStop& should_stop, float* best_score = nullptr) const;

 private:
  struct Traits {
    std::optional<std::string> obstacle = "its graph cannot be examined";
    bool is_elementwise = false;
    std::map<std::string, DType> feature_types;
    bool only_reads_state = false;
  };

  class BorrowedSession;

  const Traits& traits(const Signature& signature) const;
  // Gives the outputs of its trial, if that ran.
  std::vector<Tensor> prepare(const Signature& signature, const ShouldStop& should_stop);
  void require_fitting_labels(std::vector<Tensor> trial) const;
  std::vector<Tensor> run_by_elements(const Signature& signature, const Tensor& feed,
                                      const ShouldStop& should_stop) const;

  int64_t number_;
  const Options& options_;
  Engine engine_;
  PictureOptions pictures_;
  ClassNames names_;
  bool has_default_ = true;
  std::string metadata_;
  Strings left_out_;  // the signatures that Thaw cannot run
  std::map<const Signature*, Traits> traits_;
  std::map<const Signature*, std::optional<Error>> refusals_;  // of each trial that ended in time

  // For the signatures that only read, as a new one must fill the model's tables again.
  mutable std::list<SessionState> clean_sessions_;
  mutable std::mutex mutex_;  // guards them
};

}  // namespace thaw::core::serve
