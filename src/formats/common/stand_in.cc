#include "formats/common/stand_in.h"

#include <unordered_set>

#include "base/text.h"
#include "rewrite/cleanup.h"
#include "rewrite/rules.h"

namespace thaw::core {
namespace {

void infer_stand_in(Infer& infer) {
  for (const DType dtype : infer.attrs.get<std::vector<DType>>("dtypes"))
    infer.result(dtype, is_object(dtype) ? Shape{} : Shape::unranked());
}

void run_stand_in(KernelCall& call) { fail("{} could not be imported", printable(call.attrs.text("op"))); }

// Reading state keeps them from being folded or merged.
const OpDef kStandIn{"StandIn", {0, Arity::kAny}, infer_stand_in, run_stand_in, kReadsState};
const OpDef kAwaitedStandIn{"AwaitedStandIn", {0, Arity::kAny}, infer_stand_in, run_stand_in, kMayFail};

bool is_stand_in(const Node& node) { return node.is(kStandIn) || node.is(kAwaitedStandIn); }

// The stand-ins, in order, but for those that may only be the consequence of another.
class CauseFinder {
 public:
  explicit CauseFinder(const Graph& graph) { visit(graph); }
  std::vector<const Node*> causes;

 private:
  // Whether any result is a guess.
  bool visit(const Graph& graph) {
    for (const Node& node : graph.nodes()) {
      bool is_guess = any_guess(node.inputs());
      if (is_stand_in(node) && (!is_guess || node.attrs().flag("is_certain"))) causes.push_back(&node);
      const bool takes_guesses = is_guess;
      for (const auto& region : node.regions()) {
        if (takes_guesses) add_guesses(region->parameters());
        is_guess |= visit(*region);
      }
      if (is_guess || is_stand_in(node)) add_guesses(node.outputs());
    }
    return any_guess(graph.results());
  }

  bool any_guess(const std::vector<Value*>& values) const {
    return std::ranges::any_of(values, [&](const Value* value) { return guesses_.contains(value); });
  }
  void add_guesses(const std::vector<std::unique_ptr<Value>>& values) {
    for (const auto& value : values) guesses_.insert(value.get());
  }

  std::unordered_set<const Value*> guesses_;
};

void add(std::vector<Unsupported>& all, const Attrs& problem) {
  auto same = std::ranges::find_if(all, [&](const Unsupported& other) {
    return other.op == problem.text("op") && other.reason == problem.text("reason");
  });
  if (same == all.end()) same = all.insert(all.end(), {problem.text("op"), problem.text("reason")});
  if (same->nodes.empty() || same->nodes.back() != problem.text("node"))
    same->nodes.push_back(problem.text("node"));
}

}  // namespace

Vals stand_in(Builder& builder, const Problem& problem, const Vals& inputs,
              const std::vector<DType>& dtypes) {
  return builder.add_all(problem.is_awaited ? kAwaitedStandIn : kStandIn, inputs,
                         {{"is_unsupported", problem.fault == Fault::unsupported},
                          {"op", problem.op},
                          {"node", problem.node},
                          {"reason", problem.reason},
                          {"is_certain", problem.is_certain},
                          {"dtypes", dtypes}});
}

bool is_stand_in(const Value& value) { return value.producer() && is_stand_in(*value.producer()); }

void settle_problems(Graph& graph, std::vector<Unsupported>& unsupported) {
  remove_dead_nodes(graph);
  if (CauseFinder(graph).causes.empty()) return;
  // Loops and conditions carry values that only gradients would have read.
  rewrite(graph, control_rules());
  const std::vector<const Node*> causes = CauseFinder(graph).causes;
  const auto is_unsupported = [](const Node* node) { return node->attrs().flag("is_unsupported"); };
  if (!causes.empty() && std::ranges::none_of(causes, is_unsupported)) {
    const Attrs& first = causes.front()->attrs();
    fail("node {} ({}): {}", quote(first.text("node")), printable(first.text("op")), first.text("reason"));
  }
  for (const Node* cause : causes) {
    if (is_unsupported(cause)) add(unsupported, cause->attrs());
  }
}

}  // namespace thaw::core
