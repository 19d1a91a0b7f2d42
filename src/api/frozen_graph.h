#pragma once

#include "api/engine.h"

namespace thaw::core {

// Whether the name ends in .pb.
bool is_frozen_graph_name(const std::string& path);

// Reads the TensorFlow model at `path`, and writes it to a file that the caller commits. Says what was
// repaired.
Strings stage_frozen_graph(const std::string& path, const EngineOptions& options, const ExportOptions& format,
                           AtomicFile& file);

}  // namespace thaw::core
