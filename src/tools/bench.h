#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/feeds.h"
#include "tools/profile.h"

namespace thaw::core {

struct BenchOptions {
  double seconds = 2;  // of timed runs, of which there are at least three
  bool profile = false;
  int streams = 1;  // callers at once, each with its own session
};

// Times are in seconds.
struct Benchmark {
  std::vector<ArraySpec> inputs;  // as they were fed
  std::string device;             // "cpu", or the name of the GPU
  std::string instruction_set;
  int threads = 0;
  int streams = 1;
  double load = 0;
  double first_run = 0;
  std::vector<double> latencies;  // of all streams, sorted
  double runs_per_second = 0;
  int64_t peak_bytes = 0;  // of the process's resident memory
  std::optional<std::vector<LayerProfile>> profile;

  double percentile(double percent) const;
  double mean() const;
};

// Loads the model and times it on the feeds, or on the first of their pictures. Inputs that are not fed are
// generated, with a batch of one.
Benchmark benchmark(const std::string& path, const EngineOptions& engine_options,
                    const Strings& feed_arguments, const PictureOptions& picture_options,
                    const BenchOptions& options, Notify notify);

std::string to_string(const Benchmark& benchmark);

}  // namespace thaw::core
