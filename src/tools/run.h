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
};

// Of one run.
struct Result {
  std::string file;  // the picture, if there was one
  NamedArrays outputs;
  std::optional<Classification> classes;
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

// Runs the model once, or once for each picture, and shows each result to `on_result`, which may drop outputs
// that it has no more use for. Of several pictures, a bad one is reported and the rest go on.
Results run_feeds(const Engine& engine, const Feeds& feeds, const ResultOptions& options, Notify notify,
                  FunctionRef<void(Result&)> on_result);

// A few lines for a person.
std::string to_string(const Result& result);

}  // namespace thaw::core
