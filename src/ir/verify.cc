#include "ir/verify.h"

#include <unordered_map>

namespace thaw::core {
namespace {

void verify_types(const Node& node) {
  std::vector<const Type*> operands;
  for (const Value* input : node.inputs()) operands.push_back(&input->type);
  Infer infer(node.attrs(), operands);
  try {
    run_infer(node.op(), infer);
  } catch (const Error&) {
    // Such a node is allowed, as it may never run, but nothing may be assumed of its results.
    const auto claims_nothing = [](const auto& output) {
      return is_object(output->type.dtype) || !output->type.shape.has_rank();
    };
    if (std::ranges::all_of(node.outputs(), claims_nothing)) return;
    panic("{} is invalid, yet its results have shapes", node.describe());
  }
  if (infer.results.size() != node.outputs().size())
    panic("{} has the wrong number of results", node.describe());
  for (size_t i = 0; i < infer.results.size(); ++i) {
    const Type& stated = node.output(i)->type;
    const Type& inferred = infer.results[i];
    if (stated.dtype != inferred.dtype || !compatible(stated.shape, inferred.shape)) {
      panic("{} states {} and infers {}", node.describe(), stated, inferred);
    }
  }
}

class Verifier {
 public:
  void verify(const Graph& graph) {
    for (const auto& parameter : graph.parameters()) uses_[parameter.get()] = 0;
    for (const Node& node : graph.nodes()) {
      if (&node.graph() != &graph) panic("{} is in the wrong graph", node.describe());
      verify(node);
    }
    count_uses(graph.yield());
    for (const auto& parameter : graph.parameters()) leave_scope(*parameter);
    for (const Node& node : graph.nodes()) {
      for (const auto& output : node.outputs()) leave_scope(*output);
    }
  }

 private:
  void verify(const Node& node) {
    count_uses(node);
    if (node.regions().empty() == (node.op().infer_regions != nullptr)) {
      panic("{} has the wrong number of regions", node.describe());
    }
    for (const auto& region : node.regions()) verify(*region);
    if (node.regions().empty()) verify_types(node);
    for (const auto& output : node.outputs()) uses_[output.get()] = 0;
  }

  void count_uses(const Node& node) {
    for (const Value* input : node.inputs()) {
      const auto found = uses_.find(input);
      if (found == uses_.end()) panic("{} uses a value that is not defined there", node.describe());
      ++found->second;
    }
  }

  void leave_scope(const Value& value) {
    if (uses_[&value] != value.users().size()) panic("a value of type {} has the wrong users", value.type);
    uses_.erase(&value);
  }

  std::unordered_map<const Value*, size_t> uses_;  // of the values in scope
};

}  // namespace

void verify(const Graph& graph) { Verifier().verify(graph); }

}  // namespace thaw::core
