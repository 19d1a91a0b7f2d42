#include "python/graphs.h"

#include "api/memory_file.h"
#include "formats/tensorflow/frozen_graph.h"
#include "formats/tensorflow/saved_model.h"
#include "python/arrays.h"

namespace thaw::core {
namespace {

nb::list to_list(const Strings& strings) {
  nb::list list;
  for (const std::string& text : strings) list.append(to_python(text));
  return list;
}

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

nb::list find_obstacles(const nb::bytes& graph) {
  const MemoryFile file(view_of(graph));
  ImportReport report;
  import_stored_graph(open_graph_def(file.path(), {}, report), {}, report);
  nb::list obstacles;
  for (const Unsupported& each : report.unsupported)
    obstacles.append(nb::make_tuple(to_python(each.op), to_python(each.reason), to_list(each.nodes)));
  return obstacles;
}

}  // namespace

void define_graph_functions(nb::module_& module) {
  module.def("tensorflow_ops", [] { return to_list(supported_tensorflow_ops()); });
  module.def("find_obstacles", find_obstacles);
  module.def("repair_graph", [](const nb::bytes& graph, const nb::list& roots) {
    const std::string repaired = repair_graph(view_of(graph), to_strings(roots));
    return nb::bytes(repaired.data(), repaired.size());
  });
  module.def("updated_variables", [](const nb::bytes& graph, const nb::list& roots) {
    return to_list(updated_variables(view_of(graph), to_strings(roots)));
  });
}

}  // namespace thaw::core
