#pragma once

#include <functional>
#include <optional>
#include <string>

#include "formats/plan/plan.h"
#include "vision/prepare.h"

// The options --precision, --calibrate and --max-error.

namespace thaw::core {

struct Calibration {
  std::string path;  // of a folder of pictures, or of arrays
  std::optional<double> max_error;
  PictureOptions pictures;
};

// Fails on a value that means nothing, or on options that do not go together.
void check_precision(const std::string& precision, const Calibration& calibration);

// Unless the precision is fp32, simplifies the plan's graphs and narrows them. The plan's settings then have
// "precision", a "precision_note" that tells the user what was done and, where it was measured, the "error".
void reduce_precision(Plan& plan, const std::string& precision, const Calibration& calibration,
                      const std::function<bool()>& should_stop);

std::optional<double> measured_error(const PlanSettings& settings);

}  // namespace thaw::core
