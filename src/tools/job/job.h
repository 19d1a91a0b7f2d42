#pragma once

#include "tools/run.h"

// `run --jsonl`: a line for each picture, in a file that a later run carries on. See docs/batch.md.

namespace thaw::core {

struct JobListener {
  Notify notify;
  // Before its line is written, so that a line vouches for whatever this does.
  FunctionRef<void(const Result&)> on_result;
  // Whether on_result is wanted for a picture that has its line already.
  FunctionRef<bool(const std::string& picture)> wants_again;
  FunctionRef<void(size_t done, size_t total)> on_progress;
};

struct JobTotals {
  size_t pictures = 0;
  size_t added = 0;   // lines, by this run
  size_t failed = 0;  // in any run
};

// Adds the lines that the file at `path` lacks. Fails, and leaves it as it is, if it holds anything but
// results of this model with these options.
JobTotals run_job(const std::string& path, const Engine& engine, const Feeds& feeds,
                  const ResultOptions& options, const JobListener& listener);

}  // namespace thaw::core
