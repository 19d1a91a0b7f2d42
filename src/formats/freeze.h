#pragma once

#include "base/file.h"
#include "base/function_ref.h"
#include "formats/import.h"

namespace thaw::core {

// Runs a module's initializer, and then its default entry, which has no inputs.
using RunModule = FunctionRef<std::vector<Tensor>(Module)>;

// Writes a TensorFlow model as a frozen graph, made from its own nodes, and says what was repaired and
// changed. Refuses any other model, and one with state. Ops that Thaw does not run are no obstacle.
Strings write_frozen_graph(const std::string& path, const ImportOptions& options, RunModule run,
                           AtomicFile& file);

}  // namespace thaw::core
