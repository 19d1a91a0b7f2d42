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
  Driver(const Rules& rules, size_t nodes, bool has_fresh_types)
      : steps_left_(kMostStepsPerNode * static_cast<int64_t>(nodes)), infers_next_time_(!has_fresh_types) {
    for (const Rule& rule : rules) by_root_[rule.root].push_back(rule);
  }

  // Whether anything changed.
  bool sweep(Graph& graph) {
    const int64_t steps_before = steps_left_;
    infers_ = std::exchange(infers_next_time_, false);
    may_have_littered_ = false;
    visit_all(graph);
    return steps_left_ != steps_before;
  }

  // Whether a rule that gave up in the last sweep may have left dead nodes.
  bool may_have_littered() const { return may_have_littered_; }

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
    const Rules &general = by_root_[nullptr], &own = by_root_[&node.op()];
    if (node.is(op::constant) || (general.empty() && own.empty()) || is_dead(node)) return graph.after(node);
    const Node* last_old = graph.before(node);
    const size_t size = graph.nodes().size();
    for (const Rules* rules : {&general, &own}) {
      for (const Rule& rule : *rules) {
        if (const std::optional<Vals> values = attempt(rule, node)) {
          Node* first_new = last_old ? graph.after(*last_old) : graph.first();
          return replace(node, *values, first_new);
        }
      }
    }
    may_have_littered_ |= graph.nodes().size() != size || graph.parent() || !node.regions().empty();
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

  std::unordered_map<const OpDef*, Rules> by_root_;
  int64_t steps_left_;
  bool may_have_littered_ = false;
  bool infers_ = false;
  bool infers_next_time_;
};

// In a long graph every pass over the nodes misses the cache. This one spares several.
struct Census {
  explicit Census(const Graph& graph) {
    graph.walk([&](const Node& node) {
      ++nodes;
      ops.insert(&node.op());
    });
  }

  bool has_work_for(const Rules& rules) const {
    return std::ranges::any_of(rules,
                               [&](const Rule& rule) { return !rule.root || ops.contains(rule.root); });
  }

  size_t nodes = 0;
  std::unordered_set<const OpDef*> ops;
};

// A graph `is_settled` if this has just left it: its types are fresh, and no node is dead or repeated.
// Returns whether a rule applied.
bool settle(Graph& graph, const Rules& rules, size_t nodes, bool is_settled) {
  static const bool verifies = std::getenv("THAW_VERIFY_IR") != nullptr;
  Driver driver(rules, nodes, is_settled);
  if (!is_settled) remove_dead_nodes(graph);
  bool has_changed = false;
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    const bool rewritten = driver.sweep(graph);
    // One pass merges all that it can.
    const bool merged = (rewritten || (sweep == 0 && !is_settled)) && merge_equal_nodes(graph);
    if (rewritten || merged || driver.may_have_littered()) remove_dead_nodes(graph);
    if (verifies) verify(graph);
    has_changed |= rewritten;
    if (!rewritten && !merged) break;
  }
  return has_changed;
}

}  // namespace

void rewrite(Graph& graph, const Rules& rules) { rewrite_in_phases(graph, {&rules, 1}); }

void rewrite_in_phases(Graph& graph, std::span<const Rules> phases) {
  std::optional<Census> census;
  for (size_t i = 0; i < phases.size(); ++i) {
    if (!census) census.emplace(graph);
    if (i > 0 && !census->has_work_for(phases[i])) continue;
    if (settle(graph, phases[i], census->nodes, i > 0)) census.reset();
  }
}

}  // namespace thaw::core
