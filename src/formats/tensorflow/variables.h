#pragma once

#include <map>

#include "ir/module.h"

namespace thaw::core {

// Gives each user of a reference a read of its own, just before it. Until then, equal nodes must not be
// merged.
void place_reads(Graph& graph);

// The variables that the graph may write, each with whether a run may see what an earlier one left in it.
std::map<std::string, bool> written_variables(Graph& graph);

// What a variable holds before the module's initializer runs; an empty Tensor if it holds nothing.
using StartValue = FunctionRef<Tensor(const std::string& name, const Type& type)>;

// Turns the variables that no entry writes into constants, and has the initializer set the others. Returns
// those that the default entry or the initializer reads and that have no value; any other entry that reads
// such a one is dropped.
Strings bind_variables(Module& module, StartValue start_value);

}  // namespace thaw::core
