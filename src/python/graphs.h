#pragma once

#include <nanobind/nanobind.h>

namespace thaw::core {

// Adds what thaw.compat.tensorrt asks about serialized GraphDefs.
void define_graph_functions(nanobind::module_& module);

}  // namespace thaw::core
