#pragma once

#include <string>

#include "formats/tensorflow/stored_graph.h"

// The three files that hold a TensorFlow graph, each binary or text, with the checkpoint that goes with it.

namespace thaw::core {

StoredGraph open_saved_model(const std::string& file, const ImportOptions& options, ImportReport& report);
StoredGraph open_meta_graph(const std::string& file, const ImportOptions& options, ImportReport& report);
StoredGraph open_graph_def(const std::string& file, const ImportOptions& options, ImportReport& report);

// The file with the graph of what `path` names: a SavedModel's folder, a folder of numbered exports, a
// session bundle, or a checkpoint in any of the forms of --weights. Any other path comes back as it is.
std::string find_graph_file(const std::string& path);

}  // namespace thaw::core
