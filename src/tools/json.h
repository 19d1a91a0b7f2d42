#pragma once

#include <string>

#include "tools/bench.h"
#include "tools/convert.h"
#include "tools/inspect.h"
#include "tools/run.h"
#include "tools/verify/verify.h"

// What --json prints: one line of ASCII, with its line end.

namespace thaw::core {

// A picture has its classes or detections in their place.
inline bool has_outputs_in_json(const Result& result) {
  return !result.is_of_picture() || (!result.classes && !result.detections);
}

std::string to_json(const Result& one);
// Its classes or detections alone.
std::string findings_to_json(const Result& one);
std::string to_json(const Failure& one);
std::string to_json(const Results& results);
std::string to_json(const Conversion& conversion);
std::string to_json(const Inspection& inspection);
std::string to_json(const Benchmark& benchmark);
std::string to_json(const Verification& verification);

}  // namespace thaw::core
