#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/tensorflow/checkpoint.h"
#include "formats/tensorflow/source_graph.h"

namespace thaw::core {

// What one output of a restore node reads.
struct SavedTensor {
  std::string key;
  Box box;
};

// What a graph's own nodes say about where its variables and tables get their contents.
struct Restores {
  struct Variable {
    bool is_saved() const { return !saved.empty() || computed; }

    int node = -1;
    std::vector<SavedTensor> saved;  // the best first
    std::optional<Port> computed;    // what the saver assigns, if it works that out from saved tensors
    std::optional<Port> initial;     // what its initialiser assigns
    std::vector<Port> assigned;      // what any other node does
  };
  struct Table {
    SavedTensor keys;
    SavedTensor values;
  };

  std::map<std::string, Variable> variables;  // by their names in a session
  std::map<int, Table> tables;                // by node
  std::map<Port, SavedTensor> outputs;        // of the restore nodes outside functions
};

// `restore_op` is the node that the MetaGraph's saver runs, or empty.
Restores find_restores(const SourceModel& model, std::string_view restore_op);

// The output that reaches `port` unchanged.
Port behind_identities(const SourceGraph& graph, Port port);

}  // namespace thaw::core
