#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "formats/import.h"
#include "formats/tensorflow/source_graph.h"
#include "lower/lowering.h"

namespace thaw::core {

// An input or output: the name that users call it by, and its tensor in the graph ("x", "x:1").
struct NamedTensor {
  std::string name;
  std::string tensor;
};

// Gives the value of a tensor in place of the node that makes it.
using Supplier = std::function<Val(Builder&)>;

// Sees each node, of the graph or of a function, before it is lowered. It may change the call's inputs, and
// returns the node's outputs to lower the node itself. A loop's nodes are seen more than once.
using Interceptor = std::function<std::optional<Vals>(const SourceGraph& graph, int node, Call& call)>;

// One way to call a graph.
struct EntryRequest {
  std::string signature;
  std::optional<std::vector<NamedTensor>> inputs;   // found from the graph if absent
  std::optional<std::vector<NamedTensor>> outputs;  // likewise
  Strings targets;                                  // nodes that run for their effects
  std::map<Port, Supplier> supplied;                // the graph is cut at these too
  Interceptor intercept;
};

// Prunes, repairs and lowers the graph. The options `inputs` and `outputs` replace those of the request, and
// may use its names; `shapes` and `set` apply too. Adds to the report's repairs, unsupported and op_counts.
Entry import_entry(const SourceModel& model, const EntryRequest& request, const ImportOptions& options,
                   ImportReport& report);

}  // namespace thaw::core
