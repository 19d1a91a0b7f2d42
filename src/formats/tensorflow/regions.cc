#include "formats/tensorflow/regions.h"

#include "base/text.h"
#include "ops/assertion.h"
#include "ops/control.h"

namespace thaw::core {
namespace {

// A mismatch becomes a problem of its own, so that those inside the region, which may be its cause, are kept.
Val with_dtype(Val value, DType dtype, Problem problem) {
  if (value.dtype() == dtype) return value;
  problem.fault = Fault::bad_input;
  problem.reason = fmt::format("a value is {} where {} is needed", value.dtype(), dtype);
  return stand_in(value.builder(), problem, {value}, {dtype})[0];
}

// Stops the run, in place of a value that a branch does not have.
Val absent_value(Builder& builder, const Type& like, const Problem& owner) {
  builder.sources = {owner.node};
  assert_that(builder.number(0, DType::boolean), "its value is in a branch that was not taken");
  Shape shape = like.shape.has_rank() ? like.shape : Shape{};
  for (int axis = 0; axis < shape.rank(); ++axis) shape.set(axis, std::max<int64_t>(shape[axis], 0));
  return builder.constant(Tensor::zeros(like.dtype, shape));
}

std::optional<int> known_choice(Val selector, int count) {
  const Tensor* known = selector.known_value();
  if (!known || known->size() != 1) return std::nullopt;
  if (known->dtype() == DType::boolean) return known->item<bool>() ? 1 : 0;
  const int64_t index = known->to_int();
  return index < 0 || index >= count ? count - 1 : static_cast<int>(index);
}

// For each node, its values in the first branch in which it is live.
NodeValues first_values(const std::vector<NodeValues>& branches) {
  NodeValues first(branches[0].size());
  for (const NodeValues& nodes : branches) {
    for (size_t i = 0; i < first.size(); ++i) {
      if (!nodes[i]) continue;
      if (!first[i]) first[i] = nodes[i];
      require(nodes[i]->size() == first[i]->size(), "one branch gives {} values and another {}",
              first[i]->size(), nodes[i]->size());
    }
  }
  return first;
}

void finish_branch(Graph& region, const NodeValues& nodes, const NodeValues& models, const Problem& owner) {
  Builder builder(region);
  Vals results;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (size_t j = 0; models[i] && j < models[i]->size(); ++j) {
      const Val model = (*models[i])[j];
      results.push_back(nodes[i] ? with_dtype({builder, (*nodes[i])[j].value()}, model.dtype(), owner)
                                 : absent_value(builder, model.type(), owner));
    }
  }
  builder.set_results(results);
}

// Widens `types` to hold for the results too, and says whether any changed.
bool widen_to(std::vector<Type>& types, const std::vector<Value*>& results) {
  bool changed = false;
  for (size_t i = 0; i < types.size(); ++i) {
    Type widened = widen(types[i], results[i]->type);
    changed |= widened != types[i];
    types[i] = std::move(widened);
  }
  return changed;
}

}  // namespace

NodeValues build_choice(Val selector, int count, FunctionRef<NodeValues(int)> branch, const Problem& owner) {
  if (const std::optional<int> known = known_choice(selector, count)) return branch(*known);
  Builder& builder = selector.builder();
  Regions regions;
  std::vector<NodeValues> values(count);
  for (int i = 0; i < count; ++i) {
    regions.push_back(builder.region({}, [&](const Vals&) {
      values[i] = branch(i);
      return Vals{};
    }));
  }
  NodeValues results = first_values(values);
  for (int i = 0; i < count; ++i) finish_branch(*regions[i], values[i], results, owner);
  const bool is_if = selector.dtype() == DType::boolean;
  if (is_if) std::ranges::reverse(regions);
  builder.sources = {owner.node};
  const Vals outputs =
      builder.add_all(is_if ? op::if_else : op::select_case, {selector}, {}, std::move(regions));
  auto output = outputs.begin();
  for (std::optional<Vals>& node : results) {
    if (node) std::ranges::generate(*node, [&] { return *output++; });
  }
  return results;
}

Vals build_loop(Builder& builder, const Vals& initial, const std::vector<bool>& is_invariant,
                FunctionRef<Val(const Vals&)> condition, FunctionRef<Vals(const Vals&)> body,
                const Problem& owner) {
  std::vector<size_t> carried;
  Vals first;
  std::vector<Type> types;
  for (size_t i = 0; i < initial.size(); ++i) {
    if (is_invariant[i]) continue;
    carried.push_back(i);
    first.push_back(initial[i]);
    types.push_back(initial[i].type().without_value());
  }
  const auto with_invariants = [&](const Vals& values) {
    Vals all = initial;
    for (size_t i = 0; i < carried.size(); ++i) all[carried[i]] = values[i];
    return all;
  };
  const auto step = [&](const Vals& values) {
    const Vals all = body(with_invariants(values));
    require(all.size() == initial.size(), "the loop's body takes {} values and gives {}", initial.size(),
            all.size());
    Vals next;
    for (const size_t i : carried) next.push_back(with_dtype(all[i], initial[i].dtype(), owner));
    return next;
  };
  Regions regions(2);
  do {
    regions[1] = builder.region(types, step);
  } while (widen_to(types, regions[1]->results()));
  regions[0] = builder.region(types, [&](const Vals& values) {
    return Vals{with_dtype(condition(with_invariants(values)), DType::boolean, owner)};
  });
  builder.sources = {owner.node};
  return with_invariants(builder.add_all(op::while_loop, first, {}, std::move(regions)));
}

}  // namespace thaw::core
