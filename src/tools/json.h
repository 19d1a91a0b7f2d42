#pragma once

#include <string>

#include "tools/bench.h"
#include "tools/inspect.h"
#include "tools/run.h"

// What --json prints: one line of ASCII, with its line end.

namespace thaw::core {

// A classified picture has its classes in their place.
inline bool has_outputs_in_json(const Result& result) { return result.file.empty() || !result.classes; }

std::string to_json(const Results& results);
std::string to_json(const Inspection& inspection);
std::string to_json(const Benchmark& benchmark);

}  // namespace thaw::core
