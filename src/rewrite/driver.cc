#include "rewrite/driver.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "ir/infer.h"
#include "ir/verify.h"
#include "rewrite/cleanup.h"
#include "rewrite/phases.h"

namespace thaw::core {
namespace {

// Every graph on the way is right, so rules that chase each other cost time, not answers.
constexpr int kMostSweeps = 32;
constexpr int64_t kMostStepsPerNode = 64;
// Of one node. A chain that collapses step by step would otherwise copy all its names at each.
constexpr size_t kMostSources = 32;

struct StepLimit {
  const char* setting = std::getenv("THAW_REWRITE_LIMIT");
  std::atomic<int64_t> left = setting ? std::strtoll(setting, nullptr, 10) : INT64_MAX;
};

StepLimit& step_limit() {
  static StepLimit limit;
  return limit;
}

// Erases `root`, and the nodes that only it kept alive. Returns the sources of those that did work.
Strings erase_with_dead_inputs(Node& root) {
  Strings sources;
  for (std::vector<Node*> dead{&root}; !dead.empty();) {
    Node& node = *dead.back();
    dead.pop_back();
    std::vector<Node*> producers;  // in the order of the inputs, so that the sources always have one order
    std::unordered_set<const Node*> seen{nullptr};
    for (const Value* input : node.inputs()) {
      if (seen.insert(input->producer()).second) producers.push_back(input->producer());
    }
    if (!node.is(op::constant)) sources.insert(sources.begin(), node.sources.begin(), node.sources.end());
    node.graph().erase(node);
    std::ranges::copy_if(producers, std::back_inserter(dead),
                         [](const Node* other) { return is_dead(*other); });
  }
  return sources;
}

class Driver {
 public:
  Driver(const Graph& graph, const Rules& rules, bool has_fresh_types) : infers_next_time_(!has_fresh_types) {
    for (const Rule& rule : rules) by_root_[rule.root].push_back(&rule);
    graph.walk([&](const Node&) { steps_left_ += kMostStepsPerNode; });
  }

  // Whether anything changed.
  bool sweep(Graph& graph) {
    const int64_t steps_before = steps_left_;
    infers_ = std::exchange(infers_next_time_, false);
    visit_all(graph);
    return steps_left_ != steps_before;
  }

 private:
  void visit_all(Graph& graph) {
    for (Node* node = graph.first(); node;) {
      if (infers_) refresh_types(*node);
      for (const auto& region : node->regions()) visit_all(*region);
      node = visit(*node);
    }
  }

  // Types are inferred again only after a replacement of which more is known. One in a region may tell more
  // of the region's owner, which this sweep has passed.
  void note_new_types(const Node& node, const Vals& values) {
    const auto is_same = [](const auto& old, const Val& value) { return old->type == value.type(); };
    if (node.regions().empty() && std::ranges::equal(node.outputs(), values, is_same)) return;
    infers_ = true;
    infers_next_time_ |= node.graph().parent() != nullptr;
  }

  // Returns the node to go on from: the first new one, if there is any.
  Node* visit(Node& node) {
    Graph& graph = node.graph();
    if (node.is(op::constant) || is_dead(node)) return graph.after(node);
    const Node* last_old = graph.before(node);
    for (const OpDef* root : {static_cast<const OpDef*>(nullptr), &node.op()}) {
      for (const Rule* rule : by_root_[root]) {
        if (const std::optional<Vals> values = attempt(*rule, node)) {
          Node* first_new = last_old ? graph.after(*last_old) : graph.first();
          return replace(node, *values, first_new);
        }
      }
    }
    return graph.after(node);
  }

  std::optional<Vals> attempt(const Rule& rule, Node& node) {
    if (steps_left_ <= 0 || step_limit().left <= 0) return std::nullopt;
    Builder builder(node.graph(), &node);
    std::optional<Vals> values;
    try {
      values = rule.apply(node, builder).values;
    } catch (Error& error) {
      // The replacement of an invalid node is invalid too. The node stays, to be reported if it ever runs.
      if (error.fault() == Fault::bad_input || error.fault() == Fault::unsupported) return std::nullopt;
      error.add_context(fmt::format("rule {} at {}", rule.name, node.describe()));
      throw;
    }
    if (!values) return std::nullopt;
    check_types(rule, node, *values);
    note_new_types(node, *values);
    --steps_left_;
    if (--step_limit().left == 0) fmt::print(stderr, "last rewrite: {} at {}\n", rule.name, node.describe());
    return values;
  }

  static void check_types(const Rule& rule, const Node& node, const Vals& values) {
    const auto fits = [](const auto& old, const Val& value) {
      return old->type.dtype == value.dtype() && compatible(old->type.shape, value.shape());
    };
    if (!std::ranges::equal(node.outputs(), values, fits)) {
      panic("rule {} changes the type of {}", rule.name, node.describe());
    }
  }

  static Node* replace(Node& node, const Vals& values, Node* first_new) {
    Graph& graph = node.graph();
    Node* next = graph.after(node);
    std::vector<Node*> added;
    for (Node* other = first_new; other != &node; other = graph.after(*other)) added.push_back(other);
    for (size_t i = 0; i < values.size(); ++i) node.output(i)->replace_with(values[i].value());
    const Strings sources = erase_with_dead_inputs(node);
    for (Node* other : added) {
      if (other->sources.empty() && !other->is(op::constant)) other->sources = first_distinct(sources);
    }
    return added.empty() ? next : first_new;
  }

  static Strings first_distinct(const Strings& names) {
    Strings distinct;
    for (const std::string& name : names) {
      if (distinct.size() == kMostSources) break;
      if (std::ranges::find(distinct, name) == distinct.end()) distinct.push_back(name);
    }
    return distinct;
  }

  std::unordered_map<const OpDef*, std::vector<const Rule*>> by_root_;
  int64_t steps_left_ = 0;
  bool infers_ = false;
  bool infers_next_time_;
};

// A graph `is_settled` if this has just left it: its types are fresh, and no node is dead or repeated.
void settle(Graph& graph, const Rules& rules, bool is_settled) {
  static const bool verifies = std::getenv("THAW_VERIFY_IR") != nullptr;
  Driver driver(graph, rules, is_settled);
  if (!is_settled) remove_dead_nodes(graph);
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    const bool rewritten = driver.sweep(graph);
    // One pass merges all that it can. A rule that gives up may still leave dead nodes.
    const bool merged = (rewritten || (sweep == 0 && !is_settled)) && merge_equal_nodes(graph);
    remove_dead_nodes(graph);
    if (verifies) verify(graph);
    if (!rewritten && !merged) break;
  }
}

}  // namespace

void rewrite(Graph& graph, const Rules& rules) { settle(graph, rules, false); }

void rewrite_in_phases(Graph& graph, std::span<const Rules> phases) {
  for (size_t i = 0; i < phases.size(); ++i) settle(graph, phases[i], i > 0);
}

}  // namespace thaw::core
