// Turns a loop over a sequence, whose body multiplies matrices by weights and works elementwise on them, into
// a Recurrence. That covers LSTMs, GRUs and their variants without a pattern for any of them.
#include "ops/recurrence.h"

#include <unordered_set>

#include "ir/infer.h"
#include "ops/control.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/list.h"
#include "ops/matmul.h"
#include "ops/shape.h"
#include "rewrite/counted_loop.h"
#include "rewrite/match.h"
#include "rewrite/rules.h"

namespace thaw::core {
namespace {

using Varies = CountedLoop::Varies;

[[noreturn]] void refuse_cell() { refuse("the loop's body is no recurrent cell"); }

bool is_matrix(const Type& type) {
  return type.dtype == DType::float32 && type.shape.rank() == 2 && type.shape[1] > 0;
}

// A constant, or what follows from constants but was not folded, like weights that are stored narrow.
Tensor weights_in(const Value* value) {
  if (const Tensor* constant = value->constant()) return *constant;
  const Node* node = value->producer();
  const auto results = node && node->outputs().size() == 1 ? try_evaluate(*node) : std::nullopt;
  return results ? results->front() : Tensor();
}

// A sum, multiplied out: concat(x, h) W is x W1 + h W2, and the first term can be lifted.
struct Sum {
  struct Product {
    Value* x;
    Tensor weights;
    bool is_joined;
  };
  std::vector<Product> products;
  std::vector<Value*> others;
};

class CellWriter {
 public:
  CellWriter(CountedLoop& loop, Builder& builder, Val length)
      : operands{loop.count(), length}, loop_(loop), builder_(builder) {}

  // All of them before any other step.
  void add_state(const Value* current, Val initial) {
    steps_[current] = add_leaf(FormulaStep::operand, initial);
  }

  // For a value that varies with the state, and so has its rows.
  int64_t result_step(Value* value) {
    if (loop_.varies(value) != Varies::with_state) refuse_cell();
    return step_for(value);
  }

  RecurrentCell cell;
  Vals operands;

 private:
  int64_t add(const FormulaStep& step) {
    cell.steps.push_back(step);
    return std::ssize(cell.steps) - 1;
  }

  int64_t add_leaf(FormulaStep::Kind kind, Val operand) {
    operands.push_back(operand);
    cell.operand_count = static_cast<int>(operands.size());
    return add({.kind = kind, .index = cell.operand_count - 1});
  }

  int64_t add_lifted(Val x, bool is_sequence) {
    const int rank = is_sequence ? 3 : 2;
    if (!x.shape().has_rank() || x.shape().rank() > rank) refuse_cell();
    while (x.shape().rank() < rank) x = expand_dims(x, 0);
    if (x.shape()[-1] <= 0) refuse_cell();
    return add_leaf(is_sequence ? FormulaStep::element : FormulaStep::operand, cast(x, DType::float32));
  }

  int64_t step_for(Value* value) {
    if (const auto found = steps_.find(value); found != steps_.end()) return found->second;
    const Varies varies = loop_.varies(value);
    const int64_t step = varies == Varies::with_state
                             ? translate(value)
                             : add_lifted(loop_.lifted(value, 2), varies != Varies::never);
    return steps_[value] = step;
  }

  int64_t translate(Value* value) {
    const Node* node = value->producer();
    if (!node || !is_matrix(value->type)) refuse_cell();
    if (keeps_shape(*node)) return step_for(node->input(0));
    if (node->is(op::split)) return add_columns(*node, first_split_column(*node, value), value);
    if (const std::optional<int64_t> first = first_sliced_column(*node))
      return add_columns(*node, *first, value);
    if (node->is(op::select)) return add_select(*node);
    if (Sum sum; expand(*node, sum) && is_worth_expanding(sum)) return add_sum(sum);
    std::optional<FormulaStep> step = step_of(*node);
    if (!step) refuse_cell();
    for (size_t i = 0; i < node->inputs().size(); ++i) step->arguments[i] = step_for(node->input(i));
    return add(*step);
  }

  static int64_t first_split_column(const Node& split, const Value* part) {
    if (part->type.shape.normalize_axis(split.attrs().integer("axis")) != 1) refuse_cell();
    int64_t first = 0;
    for (size_t i = 0; split.output(i) != part; ++i) {
      if (!is_matrix(split.output(i)->type)) refuse_cell();
      first += split.output(i)->type.shape[1];
    }
    return first;
  }

  int64_t add_columns(const Node& node, int64_t first, const Value* part) {
    return add({FormulaStep::columns,
                {result_step(node.input(0)), FormulaStep::kNone, FormulaStep::kNone},
                first,
                part->type.shape[1]});
  }

  int64_t add_select(const Node& node) {
    // Zeros like the other choice need no shape of their own.
    Value* otherwise = node.input(2);
    if (const Node* filled = otherwise->produced_by(op::broadcast_to);
        filled && known_scalar(filled->input(0))) {
      const Node* shape = filled->input(1)->produced_by(op::shape_of);
      if (shape && shape->input(0) == node.input(1)) otherwise = filled->input(0);
    }
    return add(
        {FormulaStep::select, {step_for(node.input(0)), step_for(node.input(1)), step_for(otherwise)}});
  }

  // Whether the node is a sum of full rows or a product; if not, nothing is added.
  bool expand(const Node& node, Sum& sum) const {
    if (node.is(op::matmul)) return expand_product(node, sum);
    const auto is_full = [&](const Value* term) {
      return term->type.shape.rank() > 0 && term->type.shape[-1] == node.output()->type.shape[-1];
    };
    if (!is_binary(&node, Binary::add) || !std::ranges::all_of(node.inputs(), is_full)) return false;
    for (Value* term : node.inputs()) {
      const Node* inner = loop_.varies(term) == Varies::with_state ? private_producer(term, node) : nullptr;
      if (!inner || !expand(*inner, sum)) sum.others.push_back(term);
    }
    return true;
  }

  static bool expand_product(const Node& node, Sum& sum) {
    Tensor weights = weights_in(node.input(1));
    if (!weights || weights.rank() != 2 || node.attrs().flag("transpose_a") ||
        !is_matrix(node.input(0)->type))
      return false;
    if (node.attrs().flag("transpose_b"))
      weights = evaluate(op::transpose, {}, {weights, Tensor::of_ints(Ints{1, 0})}).front();
    const Node* joined = node.input(0)->produced_by(op::concat);
    if (!joined || node.input(0)->type.shape.normalize_axis(joined->attrs().integer("axis")) != 1) {
      sum.products.push_back({node.input(0), weights, false});
      return true;
    }
    int64_t first = 0;
    for (Value* part : joined->inputs()) {
      if (!is_matrix(part->type)) refuse_cell();
      const Shape rows{part->type.shape[1], weights.dim(1)};
      sum.products.push_back({part, weights.subrange(first, rows), true});
      first += rows.size();
    }
    return true;
  }

  // Two constants might be a huge one and its negative, which round what lies between them.
  bool is_worth_expanding(const Sum& sum) const {
    const auto is_fixed = [&](const Value* term) { return loop_.varies(term) == Varies::never; };
    return !sum.products.empty() && std::ranges::count_if(sum.others, is_fixed) <= 1;
  }

  // What can be lifted is summed before the loop, and is the first product's addend.
  int64_t add_sum(const Sum& sum) {
    Val lifted;
    bool is_sequence = false;
    bool is_joined = false;
    const auto add_term = [&](const Value* source, Val term) {
      lifted = lifted ? lifted + term : term;
      is_sequence = is_sequence || loop_.varies(source) == Varies::with_count;
    };
    for (const Sum::Product& product : sum.products) {
      if (loop_.varies(product.x) == Varies::with_state) continue;
      add_term(product.x, matmul(loop_.lifted(product.x), builder_.constant(product.weights)));
      is_joined = true;
    }
    for (Value* term : sum.others) {
      if (loop_.varies(term) != Varies::with_state) add_term(term, loop_.lifted(term, 2));
    }
    int64_t total = lifted ? add_lifted(lifted, is_sequence) : FormulaStep::kNone;
    for (const Sum::Product& product : sum.products) {
      if (loop_.varies(product.x) != Varies::with_state) continue;
      total = add(
          {is_joined && product.is_joined ? FormulaStep::joined_product : FormulaStep::product,
           {step_for(product.x), add_leaf(FormulaStep::operand, builder_.constant(product.weights)), total}});
    }
    for (Value* term : sum.others) {
      if (loop_.varies(term) == Varies::with_state)
        total = add({FormulaStep::combine, {total, step_for(term), FormulaStep::kNone}});
    }
    return total;
  }

  CountedLoop& loop_;
  Builder& builder_;
  std::unordered_map<const Value*, int64_t> steps_;
};

// A loop's variables, by their positions.
struct Variables {
  std::vector<size_t> states;
  std::vector<size_t> lists;  // of which each step writes one element, and reads none
};

std::optional<Variables> sort_variables(const Node& loop) {
  const Graph& body = loop.region(1);
  Variables variables;
  for (size_t i = 0; i < loop.inputs().size(); ++i) {
    const Value* current = body.parameter(i);
    const Node* write = body.results()[i]->produced_by(op::list_set);
    if (write && write->input(0) == current && current->users().size() == 1) {
      variables.lists.push_back(i);
    } else if (is_matrix(current->type) && current->type.shape == loop.input(i)->type.shape) {
      variables.states.push_back(i);
    } else if (!CountedLoop::is_counter(loop, i)) {
      return std::nullopt;
    }
  }
  return variables.states.empty() ? std::nullopt : std::optional(variables);
}

// The length of the lists, if they are all new, cannot grow and are written in order.
Value* common_length(const Node& node, const Variables& variables, const CountedLoop& loop) {
  Value* length = nullptr;
  for (const size_t i : variables.lists) {
    const Node* made = node.input(i)->produced_by(op::list_new);
    const Node* write = node.region(1).results()[i]->producer();
    if (!made || made->attrs().flag("grows") || write->attrs().flag("grows") ||
        !loop.is_count(write->input(1)) || made->input(0)->type.shape.rank() != 0 ||
        (length && length != made->input(0))) {
      return nullptr;
    }
    length = made->input(0);
  }
  return length;
}

// The list that the loop would have left, given what its steps wrote.
Val final_list(const Node& node, size_t variable, Val rows, bool is_whole, CountedLoop& loop) {
  Builder& builder = rows.builder();
  if (is_whole) {
    return list_scatter(redo_on(*node.input(variable)->producer(), builder.number(0, DType::int32)), rows, {},
                        true);
  }
  const Node& write = *node.region(1).results()[variable]->producer();
  if (write.input(1)->type.shape.rank() != 0) refuse_cell();
  const Val indices = broadcast_to(loop.lifted(write.input(1)), stack({loop.count()}));
  return list_scatter(Val(builder, node.input(variable)), rows, indices, write.attrs().flag("grows"));
}

Replacement recognise_recurrence(Node& node, Builder& builder) {
  const std::optional<Variables> variables = sort_variables(node);
  if (!variables || !CountedLoop::is_suitable(node)) return {};
  const Graph& body = node.region(1);
  CountedLoop loop(node, builder);
  Value* length = common_length(node, *variables, loop);
  CellWriter writer(loop, builder, length ? maximum(Val(builder, length), 0) : loop.count());
  for (const size_t i : variables->states) writer.add_state(body.parameter(i), Val(builder, node.input(i)));
  for (const size_t i : variables->states)
    writer.cell.next_states.push_back(writer.result_step(body.results()[i]));
  for (const size_t i : variables->lists)
    writer.cell.outputs.push_back(writer.result_step(body.results()[i]->producer()->input(2)));
  // A kernel cannot be interrupted, so its work must be bounded by the size of its data.
  if (!loop.reads_sequence()) return {};

  const Vals results = builder.add_all(op::recurrence, writer.operands, to_attrs(std::vector{writer.cell}));
  Vals values(node.outputs().size(), loop.count());
  auto result = results.begin();
  for (const size_t i : variables->states) values[i] = *result++;
  for (const size_t i : variables->lists) values[i] = final_list(node, i, *result++, length != nullptr, loop);
  return values;
}

bool is_single(const Node& node) {
  return node.is(op::recurrence) && node.attrs().ints("operand_counts").size() == 1;
}

// The nodes between the two that `second` needs, last first; nothing unless they can all run before `first`.
std::optional<std::vector<Node*>> independent_inputs(const Node& first, const Node& second) {
  Graph& graph = first.graph();
  std::unordered_set<const Node*> needed;
  const auto need_inputs = [&](const Node& user) {
    for (const Value* input : user.inputs()) needed.insert(input->producer());
  };
  need_inputs(second);
  std::vector<Node*> nodes;
  for (Node* node = graph.before(second); node != &first; node = graph.before(*node)) {
    if (!needed.contains(node)) continue;
    if (node->effects() != 0 || !node->regions().empty()) return std::nullopt;
    need_inputs(*node);
    nodes.push_back(node);
  }
  return needed.contains(&first) ? std::nullopt : std::optional(nodes);
}

// The two directions of a layer become one node, which can give each a core.
Replacement pair_recurrences(Node& node, Builder& builder) {
  constexpr int kMostDistance = 256;
  constexpr int kMostCandidates = 3;
  Graph& graph = node.graph();
  Node* other = is_single(node) ? graph.after(node) : nullptr;
  for (int distance = 0, tried = 0; other && distance < kMostDistance && tried < kMostCandidates;
       other = graph.after(*other), ++distance) {
    if (!is_single(*other) || !other->is_used()) continue;
    ++tried;
    const auto moved = independent_inputs(node, *other);
    if (!moved) continue;
    for (auto input = moved->rbegin(); input != moved->rend(); ++input) graph.adopt(**input, &node);
    Vals operands = inputs_of(node, builder);
    for (Value* operand : other->inputs()) operands.emplace_back(builder, operand);
    builder.sources = node.sources;
    builder.sources.insert(builder.sources.end(), other->sources.begin(), other->sources.end());
    const std::vector cells{read_recurrent_cells(node.attrs())[0], read_recurrent_cells(other->attrs())[0]};
    Vals results = builder.add_all(op::recurrence, operands, to_attrs(cells));
    const size_t own_count = node.outputs().size();
    for (size_t i = own_count; i < results.size(); ++i)
      other->output(i - own_count)->replace_with(results[i].value());
    results.resize(own_count);
    return results;
  }
  return {};
}

}  // namespace

Rules recurrence_rules() {
  return {
      {"recognise_recurrence", &op::while_loop, recognise_recurrence},
      {"pair_recurrences", &op::recurrence, pair_recurrences},
  };
}

}  // namespace thaw::core
