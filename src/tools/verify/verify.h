#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/feeds.h"
#include "tools/verify/trace.h"
#include "vision/mistakes.h"

namespace thaw::core {

struct VerifyOptions {
  std::string against;   // "reference" or empty, "tensorflow", or a file
  std::string python;    // empty for python3
  std::string my_input;  // a path, or empty
};

struct OutputCheck {
  ArraySpec output;
  std::optional<Agreement> agreement;  // none if the other side does not have it
};

// Of one run.
struct Check {
  bool agrees = true;
  std::string feed;  // the picture, if there was one
  std::vector<OutputCheck> outputs;
  size_t inner_tensors = 0;  // how many were compared
  std::optional<TensorDifference> first;
  Strings notes;  // each a sentence
};

struct Verification {
  bool models_agree() const { return std::ranges::all_of(checks, &Check::agrees); }
  bool agrees() const { return models_agree() && (!preprocessing || preprocessing->mistakes.empty()); }

  std::string against;  // "TensorFlow 1.15.5"
  std::vector<Check> checks;
  std::optional<Explanation> preprocessing;
  Strings compared;
  Strings not_compared;
};

// Runs the optimised model and what it is compared with on the feeds, or on each of their pictures. Inputs
// that are not fed are generated.
Verification verify(const std::string& path, const EngineOptions& engine_options,
                    const Strings& feed_arguments, const PictureOptions& picture_options,
                    const VerifyOptions& options, Notify notify);

std::string to_string(const Verification& verification);

}  // namespace thaw::core
