#pragma once

#include <map>
#include <memory>

#include "formats/common/model_folder.h"
#include "formats/tensorflow/boundary.h"
#include "formats/tensorflow/checkpoint.h"

namespace thaw::core {

// A GraphDef with all that its file, and those beside it, say about running it.
struct StoredGraph {
  std::shared_ptr<proto::GraphDef> def;
  ModelFolder folder;
  std::vector<EntryRequest> entries;  // the default first
  std::optional<Checkpoint> checkpoint;
  bool is_own_checkpoint = false;  // written with the graph, so it lacks nothing
  std::string restore_op;          // the saver's node, if known
  // The nodes that run once, after the restore. If absent, those that fill the tables that the entries use.
  std::optional<Strings> init_ops;
  std::map<std::string, std::string>
      assets;  // the name of a file in "assets", by the tensor that holds its path
  std::map<std::string, std::map<std::string, Tensor>> defaults;  // by signature, then by input
};

// Imports the entries, with their variables and tables. One that is not the default is left out if it cannot
// run.
Module import_stored_graph(const StoredGraph& stored, const ImportOptions& options, ImportReport& report);

// Of the default entry.
Boundary find_boundary(const StoredGraph& stored, const ImportOptions& options, ImportReport& report);

}  // namespace thaw::core
