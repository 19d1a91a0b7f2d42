#pragma once

#include "formats/freeze.h"
#include "formats/tensorflow/stored_graph.h"

namespace thaw::core {

// The default entry as a GraphDef that needs no other file, serialized. Uses up `stored`. The report's
// repairs also say what freezing changed.
std::string freeze_stored_graph(StoredGraph stored, const ImportOptions& options, RunModule run,
                                ImportReport& report);

// The inputs and outputs that freezing recorded in the graph, unless it has been changed since.
EntryRequest recorded_entry(const proto::GraphDef& def);

// These two take a binary GraphDef, and look only at what the nodes `roots` need.
// The graph as TensorFlow can load it, with the same names. Its variables stay.
std::string repair_graph(std::string_view bytes, const Strings& roots);
// The nodes of the variables that something does more than read.
Strings updated_variables(std::string_view bytes, const Strings& roots);

}  // namespace thaw::core
