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
  // Without a path, `stored` is the file that a plan holds, if it is not empty.
  explicit ClassNames(const std::string& path, std::string stored = {});

  const std::string& file() const { return file_; }  // its contents

  // Each fails if the file does not fit the model.
  void name(Classification& classes) const;
  void name(std::vector<Detection>& detections, const Detector& detector) const;
  // `classes` may be kUnknown.
  Labels fitted_to(int64_t classes) const;

 private:
  std::string path_;
  std::string file_;
  std::optional<Labels> labels_;
};

}  // namespace thaw::core
