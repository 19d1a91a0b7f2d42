#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "base/file.h"
#include "formats/import.h"

// Thaw's own file; docs/plan.md describes it.

namespace thaw::core {

// Options for the default entry, by their names on the command line. One that names a file holds its
// contents.
using PlanSettings = std::map<std::string, std::string>;

// A sample for the default entry, and its answers from the initial state; both by name.
struct PlanRecord {
  std::map<std::string, Tensor> feeds;
  std::map<std::string, Tensor> answers;
};

struct Plan {
  Module module;
  ImportReport report;
  PlanSettings settings;
  std::optional<PlanRecord> record;
  bool is_from_file = false;  // and so simplified already
  // Fails if the file that the weights lie in has been written to since it was read.
  std::function<void()> require_unchanged = [] {};
};

// Whether `path` is a file that starts as a plan does.
bool is_plan(const std::string& path);

// Tests every checksum first, but for tables that are deferred. The weights stay in the file, which is
// mapped. Errors name the path.
Plan read_plan(const std::string& path, const ImportOptions& options = {});

// The graphs must hold no op of a backend's. Equal plans give equal bytes.
void write_plan(const Plan& plan, AtomicFile& file);
// Of those bytes, without writing them.
uint64_t plan_checksum(const Plan& plan);

}  // namespace thaw::core
