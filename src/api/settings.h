#pragma once

#include "formats/plan/plan.h"
#include "vision/decoding.h"
#include "vision/prepare.h"

// The options that a plan stores. What the user gives takes the place of what is stored.

namespace thaw::core {

// Empty if it is not set.
std::string setting(const PlanSettings& settings, const std::string& name);

// Each puts what is given into `settings`, and returns the options that then hold.
DetectionOptions adopt_options(PlanSettings& settings, const DetectionOptions& given);
PictureOptions adopt_options(PlanSettings& settings, const PictureOptions& given);

// The same, leaving the settings as they are.
inline PictureOptions with_settings(const PictureOptions& given, PlanSettings settings) {
  return adopt_options(settings, given);
}

}  // namespace thaw::core
