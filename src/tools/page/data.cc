#include "tools/page/data.h"

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace thaw::core {
namespace {

using Json = nlohmann::json;

Json saved_nodes(const Diagram& diagram) {
  Json nodes = Json::array();
  for (const Diagram::Saved& node : diagram.saved) {
    Json& to = nodes.emplace_back();
    to["name"] = printable(node.name);
    to["op"] = printable(node.op);
    to["inputs"] = node.inputs;
    to["outputs"] = node.outputs;
    to["links"] = node.runs;
    if (node.weights > 0) to["weights"] = node.weights;
    if (!node.repairs.empty()) to["repairs"] = node.repairs;
    if (!node.problem.empty()) to["problem"] = node.problem;
    if (node.is_input || node.is_output) to["isEnd"] = true;
    if (node.is_constant) to["isConstant"] = true;
  }
  return nodes;
}

Json run_nodes(const Diagram& diagram) {
  Json nodes = Json::array();
  for (const Diagram::Run& node : diagram.run) {
    Json& to = nodes.emplace_back();
    to["name"] = printable(node.name);
    to["op"] = node.op;
    to["inputs"] = node.inputs;
    to["outputs"] = node.outputs;
    to["links"] = node.sources;
    to["operands"] = node.operands;
    to["attributes"] = node.attributes;
    if (node.op == "Input" || node.op == "Output") to["isEnd"] = true;
    if (node.owner) to["owner"] = *node.owner;
    if (!node.timing) continue;
    const LayerProfile& timing = diagram.profile[*node.timing];
    to["kernel"] = timing.kernel;
    to["ms"] = 1e3 * timing.seconds;
    to["calls"] = timing.calls;
    if (timing.flops == 0) continue;
    to["gflops"] = timing.flops / timing.seconds / 1e9;
    to["ofPeak"] = timing.share_of_peak();
  }
  return nodes;
}

}  // namespace

std::string page_data(const Inspection& inspection, const Diagram& diagram) {
  Json data;
  data["model"] = printable(inspection.path);
  data["format"] = inspection.report.format;
  data["report"] = to_string(inspection);
  data["repairs"] = inspection.report.repairs;
  data["failure"] = diagram.failure ? diagram.failure->what() : "";
  data["saved"] = saved_nodes(diagram);
  data["run"] = run_nodes(diagram);
  std::string text;
  for (const char c : data.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace)) {
    text += c == '<' ? std::string_view("\\u003c") : std::string_view(&c, 1);
  }
  return text;
}

}  // namespace thaw::core
