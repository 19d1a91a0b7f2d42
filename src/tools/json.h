#pragma once

#include <string>

#include "tools/bench.h"
#include "tools/inspect.h"
#include "tools/run.h"

// What --json prints: one line of ASCII, with its line end.

namespace thaw::core {

std::string to_json(const Results& results);
std::string to_json(const Inspection& inspection);
std::string to_json(const Benchmark& benchmark);

}  // namespace thaw::core
