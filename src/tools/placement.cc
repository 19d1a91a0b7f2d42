#include "tools/placement.h"

#include "device/placement.h"

namespace thaw::core {
namespace {

std::string name_of(const Node& node) { return node.sources.empty() ? "" : node.sources[0]; }

std::string reason_for(device::Place place) {
  if (place == device::Place::shape_arithmetic) return "shape arithmetic";
  if (place == device::Place::no_kernel) return "no GPU kernel";
  return place == device::Place::fewer_copies ? "fewer copies" : "";
}

}  // namespace

PlacementReport report_placement(const std::string& path, EngineOptions options) {
  options.import.takes_any_signature = true;
  options.will_run = false;
  const Engine engine(path, options);
  const Graph& graph = engine.graph(engine.signature());
  const device::Placement placement(graph);
  PlacementReport report;
  graph.walk([&](const Node& node) {
    if (node.is(op::constant) || !node.regions().empty()) return;
    report.steps.push_back({name_of(node), std::string(node.op().name), reason_for(placement.place(node))});
  });
  for (const Value* value : placement.crossings())
    report.copies.push_back({name_of(*value->producer()), to_string(value->type.without_value())});
  return report;
}

}  // namespace thaw::core
