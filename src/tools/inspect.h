#pragma once

#include <string>

#include "tools/diagram.h"
#include "tools/placement.h"

namespace thaw::core {

struct Inspection {
  std::string path;
  ImportReport report;
  // Without outputs' types when something is unsupported, as the graph is then incomplete.
  Signature signature;
  bool is_stateful = false;
  // Each is empty unless the model's structure tells.
  std::string detector;
  std::string recipe;
  std::string precision;  // what a plan in fp16 or int8 says of itself
  std::optional<Diagram> diagram;
  std::optional<PlacementReport> placement;

  int64_t operation_count() const;
};

// Also of a model that cannot run.
Inspection inspect(const std::string& path, const EngineOptions& options, bool with_diagram = false);

std::string to_string(const Inspection& inspection);

}  // namespace thaw::core
