#pragma once

#include <string>

#include "formats/common/model_folder.h"
#include "ir/graph.h"

namespace thaw::core {

// The bytes of a file that a model names, which must lie inside the model's folder. A
// path of the machine that wrote the model is looked for by its last part, in "assets" and then in the
// folder.
std::string read_asset(const ModelFolder& folder, const std::string& path);

// Import leaves the file's name as the operand of each op that fills a table from a vocabulary, as the name
// may come from a variable. This puts the file's contents there.
void load_vocabularies(Graph& graph, const ModelFolder& folder);

}  // namespace thaw::core
