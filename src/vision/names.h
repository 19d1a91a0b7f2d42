#pragma once

#include <optional>
#include <string>
#include <vector>

#include "vision/classes.h"
#include "vision/detections.h"
#include "vision/labels.h"

namespace thaw::core {

// The user's label file, applied to results. Without a file nothing gets a name. Errors name the file.
class ClassNames {
 public:
  explicit ClassNames(std::string path);

  // Each fails if the file does not fit the model.
  void name(Classification& classes) const;
  void name(std::vector<Detection>& detections, const Detector& detector) const;
  // `classes` may be kUnknown.
  Labels fitted_to(int64_t classes) const;

 private:
  std::string path_;
  std::optional<Labels> labels_;
};

}  // namespace thaw::core
