#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "tools/feeds.h"
#include "vision/classes.h"

namespace thaw::core {

struct ResultOptions {
  std::string labels_path;
  std::optional<float> threshold;
  bool draws = false;
};

// Of one run.
struct Result {
  bool is_of_picture() const { return !file.empty() || frame; }

  std::string file;  // the picture, if there was one
  NamedArrays outputs;
  std::optional<Classification> classes;
  std::optional<std::vector<Detection>> detections;
  float best_score = 0;          // of a detector, whether or not it is shown
  std::optional<int64_t> frame;  // from 0, of a stream
  Tensor drawing;                // if one was asked for
};

struct Failure {
  std::string file;
  std::string message;
};

struct Results {
  bool is_of_pictures = false;  // otherwise there is exactly one result
  std::vector<Result> results;  // none of a stream, which may never end
  std::vector<Failure> failures;
};

struct RunListener {
  Notify notify;
  // It may drop what it has no more use for.
  FunctionRef<void(Result&)> on_result;
  // Before each of several pictures.
  FunctionRef<void(size_t done, size_t total)> on_progress;
};

// Runs the model once, or once for each picture or frame. Of several pictures, a bad one is reported and the
// rest go on.
Results run_feeds(const Engine& engine, const Feeds& feeds, const ResultOptions& options,
                  const RunListener& listener);

}  // namespace thaw::core
