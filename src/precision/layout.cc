#include "precision/layout.h"

#include "ops/shape.h"
#include "rewrite/match.h"
#include "rewrite/precision.h"

namespace thaw::core {
namespace {

// Shapes fold away before the layers are fused.
bool has_one_reader(const Value* value) {
  return std::ranges::count_if(value->users(), [](const Node* user) { return !user->is(op::shape_of); }) == 1;
}

std::span<Value* const> moved_operands(const Node& node) {
  return std::span(node.inputs()).first(count_moved_operands(node));
}

std::optional<Levels> given_levels(const Value* value) {
  const Node* source = value->produced_by(op::dequantize);
  return source ? std::optional(Levels::of(source->attrs())) : std::nullopt;
}

// Tensors that must have the same levels.
struct Family {
  void add(const Levels& levels) {
    is_mixed |= given && *given != levels;
    given = levels;
    range = range.joined(ValueRange::of(levels));
  }
  Levels levels() const { return given && !is_mixed ? *given : range.levels(); }

  ValueRange range;
  std::optional<Levels> given;  // by the graph itself
  bool is_mixed = false;
};

void redirect(Node& user, const Value* from, Value* to) {
  std::vector<Value*> inputs = user.inputs();
  std::ranges::replace(inputs, from, to);
  user.set_inputs(std::move(inputs));
}

}  // namespace

Int8Layout::Int8Layout(const Graph& graph, const std::unordered_set<const Node*>& candidates,
                       HasRange has_range, Choose choose) {
  for (const Node& node : graph.nodes()) {
    if (!candidates.contains(&node)) {
      follow(node, has_range);
    } else if (is_known(node.input(0), has_range) && choose(node, offered_.contains(node.input(0)))) {
      layers_.push_back(&node);
      epilogues_[node.output()] = Epilogue::linear;
      offered_.insert(node.output());
    }
  }
  find_tensors(graph, has_range);
}

bool Int8Layout::is_known(const Value* value, HasRange has_range) const {
  return given_levels(value) || moved_.contains(value) || has_range(value);
}

void Int8Layout::follow(const Node& node, HasRange has_range) {
  if (node.is(op::dequantize) || follow_epilogue(node)) {
    offered_.insert(node.output());
    return;
  }
  const std::span<Value* const> operands = moved_operands(node);
  if (std::ranges::any_of(operands, [&](const Value* value) { return offered_.contains(value); }) &&
      std::ranges::all_of(operands, [&](const Value* value) { return is_known(value, has_range); })) {
    offered_.insert(node.output());
    moved_.insert(node.output());
  }
}

// Foresees the fusion at load. To be wrong here costs time, never answers.
bool Int8Layout::follow_epilogue(const Node& node) {
  const size_t sides = node.is(op::binary) ? 2 : node.is(op::unary) || node.op().is_view ? 1 : 0;
  for (size_t side = 0; side < sides; ++side) {
    const auto found = epilogues_.find(node.input(side));
    if (found == epilogues_.end() || !has_one_reader(node.input(side))) continue;
    Epilogue next = found->second;
    const Value* other = sides == 2 ? node.input(1 - side) : nullptr;
    const bool is_constant = other && other->constant();
    const bool adds = is_binary(&node, Binary::add);
    if (is_unary(&node, Unary::relu) || is_unary(&node, Unary::relu6) ||
        (is_constant && (is_binary(&node, Binary::minimum) || is_binary(&node, Binary::maximum)))) {
      next = Epilogue::clamped;
    } else if (adds && !is_constant && next == Epilogue::linear) {
      next = Epilogue::with_residual;
      residuals_.emplace_back(&node, other);
    } else if (!node.op().is_view) {
      const bool is_affine = adds || is_binary(&node, Binary::mul) ||
                             (side == 0 && (is_binary(&node, Binary::sub) || is_binary(&node, Binary::div)));
      if (!is_constant || !is_affine || next == Epilogue::clamped) continue;
    }
    epilogues_[node.output()] = next;
    return true;
  }
  return false;
}

void Int8Layout::find_tensors(const Graph& graph, HasRange has_range) {
  for (const Node* layer : layers_) readers_[layer->input(0)].push_back(layer);
  for (const auto& [sum, residual] : residuals_) {
    if (offered_.contains(residual) && is_known(residual, has_range)) readers_[residual].push_back(sum);
  }
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (node->outputs().empty() || !moved_.contains(node->output()) || !readers_.contains(node->output()))
      continue;
    movers_.push_back(&*node);
    for (const Value* operand : moved_operands(*node)) readers_[operand].push_back(&*node);
  }
  const auto list = [&](const auto& values) {
    for (const auto& value : values) {
      if (readers_.contains(value.get())) tensors_.push_back(value.get());
    }
  };
  list(graph.parameters());
  for (const Node& node : graph.nodes()) list(node.outputs());
}

std::unordered_map<const Value*, Levels> Int8Layout::choose_levels(
    const StatisticsByValue& statistics) const {
  std::unordered_map<const Value*, const Value*> parents;
  const auto root_of = [&](const Value* value) {
    while (parents.contains(value)) value = parents[value];
    return value;
  };
  for (const Node* mover : movers_) {
    for (const Value* operand : moved_operands(*mover)) {
      const Value* root = root_of(mover->output());
      const Value* other = root_of(operand);
      if (!given_levels(operand) && other != root) parents[other] = root;
    }
  }
  std::unordered_map<const Value*, Family> families;
  for (const Node* mover : movers_) {
    for (const Value* operand : moved_operands(*mover)) {
      if (const std::optional<Levels> given = given_levels(operand))
        families[root_of(mover->output())].add(*given);
    }
  }
  for (const Value* tensor : tensors_) {
    if (given_levels(tensor) || moved_.contains(tensor)) continue;
    Family& family = families[root_of(tensor)];
    family.range = family.range.joined(statistics.at(tensor).range());
    family.is_mixed = true;
  }
  std::unordered_map<const Value*, Levels> levels;
  for (const Value* tensor : tensors_) {
    if (!given_levels(tensor)) levels[tensor] = families[root_of(tensor)].levels();
  }
  return levels;
}

void Int8Layout::apply(const StatisticsByValue& statistics, GraphCopy& copy) const {
  const std::unordered_map<const Value*, Levels> levels = choose_levels(statistics);
  const auto round_trip = [&](Value* wide, const Levels& its_levels) {
    Builder builder(*copy.graph, copy.after(wide));
    if (wide->producer()) builder.sources = wide->producer()->sources;
    return dequantize(quantize(Val(builder, wide), its_levels), its_levels).value();
  };
  for (const Value* tensor : tensors_) {
    if (!levels.contains(tensor)) continue;
    Value* wide = copy[tensor];
    std::vector<Node*> readers;
    std::ranges::copy_if(wide->users(), std::back_inserter(readers), [&](const Node* user) {
      return user->is(op::shape_of) || (moved_.contains(tensor) && user != &copy.graph->yield());
    });
    for (const Node* reader : readers_.at(tensor)) readers.push_back(copy[reader->output()]->producer());
    Value* narrow = round_trip(wide, levels.at(tensor));
    for (Node* reader : readers) redirect(*reader, wide, narrow);
  }
  for (const Node* mover : movers_) {
    const Levels& wanted = levels.at(mover->output());
    for (const Value* operand : moved_operands(*mover)) {
      if (given_levels(operand).value_or(wanted) == wanted) continue;
      redirect(*copy[mover->output()]->producer(), copy[operand], round_trip(copy[operand], wanted));
    }
  }
}

}  // namespace thaw::core
