#pragma once

#include <string>

#include "tools/feeds.h"

namespace thaw::core {

struct ConvertOptions {
  std::string output;
  PictureOptions pictures;
  std::string labels_path;
  Strings sample;  // FEED arguments
  bool checks = true;
  bool records = false;  // the sample and its answers
  ExportOptions format;
};

struct Conversion {
  std::string output;
  int64_t bytes = 0;
  bool is_checked = false;
  bool is_recorded = false;
  std::string check;  // what it was checked on, or why it was not
  PlanSettings settings;
  Strings differences;  // if there is any, nothing is written
};

// Writes a plan, or what else the ending chooses. It takes the place of an earlier file only once it has
// loaded and passed its check.
Conversion convert_model(const std::string& path, const EngineOptions& engine_options,
                         const ConvertOptions& options, Notify notify);

std::string to_string(const Conversion& conversion);

}  // namespace thaw::core
