// Simplifies conditions and loops.
#include "ops/control.h"

#include <unordered_set>

#include "rewrite/rules.h"

namespace thaw::core {
namespace {

// Fails on a node that is invalid for its shapes, while it is still whole: it could not be built again.
void require_valid(Node& node) { node.op().infer_regions(node); }

// Moves a region's nodes to where the builder adds, and returns the results that `wanted` marks. Its
// parameters must have been replaced already.
Vals splice(Graph& region, Builder& builder, const std::vector<bool>& wanted) {
  Vals results;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i]) results.emplace_back(builder, region.results()[i]);
  }
  region.set_results({});
  while (Node* node = region.first()) builder.graph().adopt(*node, builder.next());
  return results;
}

Replacement take_known_branch(Node& node, Builder& builder) {
  const Tensor* selector = node.input(0)->type.known_value();
  if (!selector) return {};
  Graph& branch = node.region(branch_index(node, *selector));
  return splice(branch, builder, std::vector<bool>(node.outputs().size(), true));
}

// The replacement for a node that `kept` replaces in part. The other outputs are unused, so they stand for
// themselves.
Vals with_dropped_outputs(Node& node, Builder& builder, const std::vector<bool>& is_kept, const Vals& kept) {
  Vals values;
  auto next = kept.begin();
  for (size_t i = 0; i < is_kept.size(); ++i)
    values.push_back(is_kept[i] ? *next++ : Val(builder, node.output(i)));
  return values;
}

Replacement drop_unused_branch_results(Node& node, Builder& builder) {
  std::vector<bool> is_used;
  for (const auto& output : node.outputs()) is_used.push_back(!output->users().empty());
  if (std::find(is_used.begin(), is_used.end(), false) == is_used.end()) return {};
  require_valid(node);
  Regions regions;
  for (const auto& branch : node.regions()) {
    regions.push_back(builder.region({}, [&](const Vals&) { return splice(*branch, builder, is_used); }));
  }
  const Vals kept =
      builder.add_all(node.op(), {Val(builder, node.input(0))}, node.attrs(), std::move(regions));
  return with_dropped_outputs(node, builder, is_used, kept);
}

// Which loop variables the results, the condition or an effect depend on.
std::vector<bool> needed_variables(const Node& loop) {
  const Graph& body = loop.region(1);
  std::unordered_set<const Value*> needed;
  std::vector<const Value*> pending;
  const auto need_inputs = [&](const Node& node) {
    const auto need_own = [&](const Node& user) {
      pending.insert(pending.end(), user.inputs().begin(), user.inputs().end());
      for (const auto& region : user.regions()) {
        pending.insert(pending.end(), region->results().begin(), region->results().end());
      }
    };
    need_own(node);
    for (const auto& region : node.regions()) region->walk(need_own);
  };
  for (const Node& node : body.nodes()) {
    if (node.effects() & kNeverDead) need_inputs(node);
  }
  std::vector<bool> is_needed(loop.inputs().size());
  do {
    while (!pending.empty()) {
      const Value* value = pending.back();
      pending.pop_back();
      const Node* producer = value->producer();
      if (needed.insert(value).second && producer && &producer->graph() == &body) need_inputs(*producer);
    }
    for (size_t i = 0; i < is_needed.size(); ++i) {
      const bool is_read = !loop.output(i)->users().empty() ||
                           !loop.region(0).parameter(i)->users().empty() ||
                           needed.contains(body.parameter(i));
      if (is_read && !is_needed[i]) pending.push_back(body.results()[i]);
      is_needed[i] = is_needed[i] || is_read;
    }
  } while (!pending.empty());
  return is_needed;
}

// A variable that never changes is its initial value, which the regions can use directly. That lets weights
// reach a loop's kernels as constants.
void bypass_unchanged_variables(Node& loop) {
  Graph& body = loop.region(1);
  for (size_t i = 0; i < loop.inputs().size(); ++i) {
    if (body.results()[i] != body.parameter(i) && body.results()[i] != loop.input(i)) continue;
    for (Value* alias : {loop.region(0).parameter(i), body.parameter(i), loop.output(i)}) {
      alias->replace_with(loop.input(i));
    }
  }
}

Replacement drop_needless_loop_variables(Node& loop, Builder& builder) {
  bypass_unchanged_variables(loop);
  const std::vector<bool> is_needed = needed_variables(loop);
  Vals initial;
  std::vector<Type> types;
  for (size_t i = 0; i < is_needed.size(); ++i) {
    if (!is_needed[i]) continue;
    initial.emplace_back(builder, loop.input(i));
    types.push_back(loop.output(i)->type);
  }
  if (initial.size() == is_needed.size()) return {};
  require_valid(loop);

  const auto rebuild = [&](Graph& region, const Vals& parameters, const std::vector<bool>& wanted) {
    auto next = parameters.begin();
    for (size_t i = 0; i < is_needed.size(); ++i) {
      // Only dead nodes read a dropped variable, so any value of its type will do until they are removed.
      if (!is_needed[i]) region.parameter(i)->marks.clear();
      region.parameter(i)->replace_with(is_needed[i] ? next++->value() : loop.input(i));
    }
    return splice(region, builder, wanted);
  };
  const Vals kept = while_loop(
      builder, initial, [&](const Vals& values) { return rebuild(loop.region(0), values, {true}).front(); },
      [&](const Vals& values) { return rebuild(loop.region(1), values, is_needed); }, types);
  return with_dropped_outputs(loop, builder, is_needed, kept);
}

}  // namespace

Rules control_rules() {
  return {
      {"take_known_branch", &op::if_else, take_known_branch},
      {"take_known_branch", &op::select_case, take_known_branch},
      {"drop_unused_branch_results", &op::if_else, drop_unused_branch_results},
      {"drop_unused_branch_results", &op::select_case, drop_unused_branch_results},
      {"drop_needless_loop_variables", &op::while_loop, drop_needless_loop_variables},
  };
}

}  // namespace thaw::core
