#pragma once

#include <string>
#include <vector>

#include "api/engine.h"

namespace thaw::core {

// What would run where with --device cuda.
struct PlacementReport {
  struct Step {
    std::string name;
    std::string op;
    std::string reason;  // why it is on the CPU; empty if it is not
  };
  struct Copy {
    std::string name;  // of the node that makes the value
    std::string type;
  };

  std::vector<Step> steps;
  std::vector<Copy> copies;  // besides those of inputs and outputs
};

// It needs no GPU.
PlacementReport report_placement(const std::string& path, EngineOptions options);

}  // namespace thaw::core
