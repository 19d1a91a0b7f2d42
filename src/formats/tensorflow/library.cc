#include "formats/tensorflow/library.h"

#include "formats/tensorflow/op_kinds.h"

namespace thaw::core {
namespace {

// Functions from before 2019 do not list their effects, and TensorFlow runs them all.
std::vector<Port> results_and_effects(const SourceGraph& body) {
  std::vector<Port> results = body.results;
  if (std::ranges::any_of(results, &Port::is_control)) return results;
  for (int node = 0; node < body.size(); ++node) {
    // An effect inside a TensorFlow 1 loop or branch is awaited through that.
    if (is_one_of(body[node].op, kDataflowOps)) return body.results;
    if (is_update(body[node].op) || body[node].op == "Assert") results.push_back({node, Port::kControl});
  }
  return results;
}

}  // namespace

void check_limits(size_t call_depth, int64_t expanded_nodes) {
  if (call_depth > kMaxCallDepth)
    throw Overrun(fmt::format("function calls are nested more than {} deep", kMaxCallDepth));
  if (expanded_nodes > kMaxExpandedNodes)
    throw Overrun(
        fmt::format("the graph has more than {} nodes once its calls are inlined", kMaxExpandedNodes));
}

std::vector<FunctionName> functions_run_by(const SourceGraph& graph, int node) {
  const std::string_view op = graph[node].op;
  const auto one = [&](std::string_view attribute) { return graph.functions(node, attribute).front(); };
  if (is_one_of(op, kIfOps)) return {one("else_branch"), one("then_branch")};
  if (is_one_of(op, kCaseOps)) return graph.functions(node, "branches");
  if (is_one_of(op, kWhileOps)) return {one("cond"), one("body")};
  if (op == "XlaLaunch") return {one("function")};
  if (op == "TRTEngineOp")
    return {one(graph.attr(node, "segment_func") ? "segment_func" : "segment_funcdef_name")};
  if (is_one_of(op, kCallOps)) return {one("f")};
  if (graph[node].def && graph.model().find_function(op)) return {graph.function_of_op(node)};
  return {};
}

const Schedule& Library::schedule(const FunctionName& name) {
  if (const auto found = schedules_.find(name); found != schedules_.end()) return found->second;
  const SourceGraph& body = model_.function(name);
  return schedules_[name] = make_schedule(prune(body, body.arguments, results_and_effects(body), repairs_));
}

int64_t Library::expanded_size(const Schedule& schedule, size_t depth) {
  // A function that calls itself counts as empty there; it is refused when it is lowered.
  const auto [known, is_new] = sizes_.try_emplace(&schedule, 0);
  if (!is_new) return known->second;
  int64_t size = std::ssize(schedule.graph.tasks);
  check_limits(depth, size);
  for (const Task& task : schedule.graph.tasks) {
    if (task.role != Role::plain) continue;
    try {
      for (const FunctionName& name : functions_run_by(*schedule.graph.source, task.source)) {
        size += expanded_size(this->schedule(name), depth + 1);
        check_limits(depth, size);
      }
    } catch (const Overrun&) {
      throw;
    } catch (const Error&) {
      continue;  // Lowering meets it again, and reports it with its node.
    }
  }
  return known->second = size;
}

void Library::count_ops(std::map<std::string, int64_t>& counts) const {
  for (const auto& entry : schedules_) core::count_ops(entry.second.graph, counts);
}

void count_ops(const Subgraph& graph, std::map<std::string, int64_t>& counts) {
  for (const Task& task : graph.tasks) {
    if (!task.op.empty()) ++counts[std::string((*graph.source)[task.source].op)];
  }
}

}  // namespace thaw::core
