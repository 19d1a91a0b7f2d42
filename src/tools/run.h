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
  std::vector<Result> results;
  std::vector<Failure> failures;
};

struct RunListener {
  Notify notify;
  // In the order of the pictures. It may take what it wants to keep.
  FunctionRef<void(Result&)> on_result;
  // Of a bad picture. Unless it throws, the rest go on.
  FunctionRef<void(const Failure&)> on_failure;
  // Before each of several pictures.
  FunctionRef<void(size_t done, size_t total)> on_progress;
};

// Runs the model once, or once for each picture or frame, and keeps nothing. The next pictures are decoded
// meanwhile. `skipped`, unless it is empty, says of each picture whether to leave it out.
void run_feeds(const Engine& engine, const Feeds& feeds, const ResultOptions& options,
               const RunListener& listener, const std::vector<bool>& skipped = {});

}  // namespace thaw::core
