#pragma once

#include "base/file.h"
#include "formats/import.h"

namespace thaw::core {

// Reads a GraphDef, binary or text.
Imported import_graph_def(const MappedFile& file, const ImportOptions& options);

// The ops that import handles itself, which have no lowering.
Strings structural_ops();

}  // namespace thaw::core
