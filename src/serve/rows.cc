#include "serve/rows.h"

#include <unordered_map>
#include <unordered_set>

#include "base/text.h"
#include "formats/plan/tables.h"
#include "ops/blocks.h"
#include "ops/conv.h"
#include "ops/custom.h"
#include "ops/elementwise.h"
#include "ops/example.h"
#include "ops/gather.h"
#include "ops/hash.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/lrn.h"
#include "ops/matmul.h"
#include "ops/number_text.h"
#include "ops/order.h"
#include "ops/pad.h"
#include "ops/patches.h"
#include "ops/pool.h"
#include "ops/quantize.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/scatter.h"
#include "ops/shape.h"
#include "ops/slice.h"
#include "ops/special.h"
#include "ops/strings.h"
#include "ops/table.h"

namespace thaw::core::serve {
namespace {

bool is_any(const Node& node, std::initializer_list<const OpDef*> ops) {
  return std::ranges::count(ops, &node.op()) > 0;
}

// Whether equal operands give equal results, in a session that nothing has written to.
bool is_pure(const Node& node) {
  return node.regions().empty() && !node.is(op::custom) && (node.effects() & (kWritesState | kRandom)) == 0;
}

int rank_of(const Value* value) { return value->type.shape.rank(); }

std::optional<Ints> known_ints(const Value* value) {
  const Tensor* tensor = value->type.known_value();
  return tensor ? std::optional(tensor->to_ints()) : std::nullopt;
}

bool starts_with(const Value* value, const Ints& start) {
  const std::optional<Ints> ints = value->type.partial_ints();
  return ints && ints->size() >= start.size() && std::equal(start.begin(), start.end(), ints->begin());
}

// An unknown rank is -1, and then no axis that counts from the end passes.
bool is_inner(int64_t axis, int rank) { return axis > 0 || (axis < 0 && axis + rank > 0); }

bool are_inner(const std::optional<Ints>& axes, int rank) {
  return axes && std::ranges::all_of(*axes, [&](int64_t axis) { return is_inner(axis, rank); });
}

bool slices_all_rows(const Node& node) {
  const auto mask = [&](const char* name) { return node.attrs().get_or<int64_t>(name, 0); };
  if (mask("ellipsis_mask") & 1)
    return node.input(1)->type.shape.is_static() &&
           node.input(1)->type.shape.size() <= rank_of(node.input(0));
  return ((mask("new_axis_mask") | mask("shrink_axis_mask")) & 1) == 0 && (mask("end_mask") & 1) &&
         ((mask("begin_mask") & 1) || starts_with(node.input(1), {0})) && starts_with(node.input(3), {1});
}

// With -1 first and as many elements in a row as before, the -1 can only be the number of rows.
bool reshapes_each_row(const Node& node) {
  const Shape& from = node.input(0)->type.shape;
  const Shape& to = node.output()->type.shape;
  return from.rank() > 0 && to.rank() > 0 && starts_with(node.input(1), {-1}) && from.slice(1).size() > 0 &&
         from.slice(1).size() == to.slice(1).size();
}

bool parses_dense_features(const Node& node) {
  const auto& shapes = node.attrs().get<std::vector<Shape>>("dense_shapes");
  return node.outputs().size() == shapes.size() && std::ranges::all_of(shapes, &Shape::is_static);
}

// For a node whose first operand has the rows, and whose others are fixed.
bool keeps_rows_of_first(const Node& node) {
  const Attrs& attrs = node.attrs();
  const int rank = rank_of(node.input(0));
  if (is_any(node, {&op::unary, &op::cast, &op::quantize, &op::dequantize, &op::ensure_shape, &op::conv,
                    &op::pool, &op::lrn, &op::resize, &op::patches, &op::space_to_depth, &op::depth_to_space,
                    &op::string_map, &op::string_length, &op::hash_bucket, &op::parse_number, &op::as_string,
                    &plan::table_gather})) {
    return true;
  }
  if (is_any(node, {&op::softmax, &op::top_k})) return rank >= 2;
  if (is_any(node, {&op::reduce, &op::arg_reduce, &op::cumulative, &op::reverse}))
    return are_inner(known_ints(node.input(1)), rank);
  if (node.is(op::expand_dims)) return are_inner(known_ints(node.input(1)), rank_of(node.output()));
  if (node.is(op::squeeze)) return !attrs.ints("axes").empty() && are_inner(attrs.ints("axes"), rank);
  if (node.is(op::split)) return is_inner(attrs.integer("axis"), rank);
  if (node.is(op::gather)) return attrs.integer("batch_dims") == 0 && is_inner(attrs.integer("axis"), rank);
  if (node.is(op::one_hot)) return attrs.integer("axis") == -1 || attrs.integer("axis") > 0;
  if (node.is(op::transpose)) return starts_with(node.input(1), {0});
  if (node.is(op::pad)) return starts_with(node.input(1), {0, 0});
  if (node.is(op::tile)) return starts_with(node.input(1), {1});
  if (node.is(op::slice)) return starts_with(node.input(1), {0}) && starts_with(node.input(2), {-1});
  if (node.is(op::strided_slice)) return slices_all_rows(node);
  if (node.is(op::reshape)) return reshapes_each_row(node);
  if (node.is(op::parse_example)) return parses_dense_features(node);
  return node.is(op::matmul) && rank == 2 && rank_of(node.input(1)) == 2 && !attrs.flag("transpose_a");
}

// Compares the run of a batch with the run of any part of its rows. Each value is one of three things:
//   fixed  the same in both;
//   rows   its first axis has the batch's rows, and the part's run gives that part of them;
//   dims   small integers, of which some are the number of rows and the others fixed.
// A node that gives anything else, or that no rule here covers, ends the proof.
class Proof {
 public:
  void assume_rows(const Value* value) { rows_.insert(value); }
  bool has_rows(const Value* value) const { return rows_.contains(value); }

  bool follow(const Node& node) {
    if (!is_pure(node)) return false;
    if (are_fixed(node, 0)) return true;
    if (node.is(op::shape_of)) return follow_shape(node);
    if (!gives_rows(node)) return follow_dims(node);
    for (const auto& output : node.outputs()) rows_.insert(output.get());
    // A model that insists on a number of rows cannot take more.
    return std::ranges::all_of(node.outputs(), [](const auto& output) {
      return rank_of(output.get()) != 0 && output->type.shape[0] == kUnknown;
    });
  }

 private:
  bool is_fixed(const Value* value) const { return !rows_.contains(value) && !dims_.contains(value); }

  bool are_fixed(const Node& node, size_t first) const {
    return std::all_of(node.inputs().begin() + static_cast<ptrdiff_t>(first), node.inputs().end(),
                       [&](const Value* value) { return is_fixed(value); });
  }

  // The number of rows, and then fixed numbers.
  bool is_shape_of_rows(const Value* value) const {
    const auto found = dims_.find(value);
    if (found == dims_.end() || found->second.rank() != 1) return false;
    const Ints marks = found->second.to_ints();
    return marks[0] == 1 && std::ranges::count(marks, 1) == 1;
  }

  // Whether broadcasting to that rank puts its rows on the first axis, or repeats it whole for each.
  bool lines_up(const Value* value, int rank) const {
    const int own = rank_of(value);
    if (has_rows(value)) return own == rank && rank > 0;
    return is_fixed(value) && own >= 0 && (own < rank || (own == rank && value->type.shape[0] == 1));
  }

  bool broadcasts_rows(const Node& node) const {
    const std::vector<Value*>& inputs = node.inputs();
    const auto lines_up_here = [&](const Value* value) { return lines_up(value, rank_of(node.output())); };
    // One operand among scalars needs no rank.
    const auto is_more = [&](const Value* value) { return !is_fixed(value) || rank_of(value) != 0; };
    return std::ranges::all_of(inputs, lines_up_here) ||
           (std::ranges::count_if(inputs, is_more) == 1 && has_rows(*std::ranges::find_if(inputs, is_more)));
  }

  bool looks_up_rows(const Node& node) const {
    if (!is_fixed(node.input(0)) || !has_rows(node.input(1)) || !are_fixed(node, 2)) return false;
    if (node.is(op::gather))
      return node.attrs().integer("axis") == 0 && node.attrs().integer("batch_dims") == 0;
    const Node* table = node.input(0)->produced_by(op::table);
    return table && table->attrs().text("kind") != "dense" && rank_of(node.input(2)) == 0;
  }

  bool gives_rows(const Node& node) const {
    const Value* first = node.input(0);
    if (has_rows(first) && are_fixed(node, 1) && keeps_rows_of_first(node)) return true;
    if (is_any(node, {&op::binary, &op::select, &op::special})) return broadcasts_rows(node);
    if (is_any(node, {&op::gather, &op::table_find})) return looks_up_rows(node);
    if (node.outputs().size() != 1) return false;
    const int rank = rank_of(node.output());
    if (node.is(op::matmul)) return rank >= 3 && lines_up(first, rank) && lines_up(node.input(1), rank);
    if (is_any(node, {&op::concat, &op::stack})) {
      return is_inner(node.attrs().integer("axis"), rank) &&
             std::ranges::all_of(node.inputs(), [&](const Value* value) { return has_rows(value); });
    }
    if (!is_shape_of_rows(node.inputs().back())) return false;
    if (node.is(op::reshape)) return has_rows(first);
    if (node.is(op::conv_transpose)) return has_rows(first) && is_fixed(node.input(1));
    if (node.is(op::tile)) return is_fixed(first) && rank_of(first) > 0 && first->type.shape[0] == 1;
    return node.is(op::broadcast_to) && lines_up(first, rank);
  }

  bool follow_shape(const Node& node) {
    const Value* input = node.input(0);
    if (!has_rows(input)) return true;
    if (rank_of(input) < 1) return false;
    Ints marks(rank_of(input), 0);
    marks[0] = 1;
    dims_[node.output()] = Tensor::of_ints(marks);
    return true;
  }

  // An op that only moves elements is run on the marks, and so shows where the number of rows goes.
  bool follow_dims(const Node& node) {
    if (node.is(op::cast) && dims_.contains(node.input(0)) && is_index(node.output()->type.dtype)) {
      dims_[node.output()] = Tensor(dims_.at(node.input(0)));
      return true;
    }
    const bool moves_all = is_any(node, {&op::concat, &op::stack});
    if (!moves_all && !is_any(node, {&op::strided_slice, &op::slice, &op::gather, &op::split, &op::reshape,
                                     &op::squeeze, &op::expand_dims})) {
      return false;
    }
    std::vector<Tensor> operands;
    for (const Value* input : node.inputs()) {
      const Tensor* known = input->type.known_value();
      operands.push_back(moves_all || operands.empty() ? marks_of(input) : known ? *known : Tensor());
      if (!operands.back()) return false;
    }
    const std::vector<Tensor> results = evaluate(node.op(), node.attrs(), operands);
    for (size_t i = 0; i < results.size(); ++i) {
      if (std::ranges::count(results[i].to_ints(), 1) > 0) dims_[node.output(i)] = results[i];
    }
    return true;
  }

  Tensor marks_of(const Value* value) const {
    if (const auto found = dims_.find(value); found != dims_.end()) return found->second;
    const Shape& shape = value->type.shape;
    const bool is_small = shape.is_static() && shape.size() <= kMostTrackedElements;
    return is_fixed(value) && is_small ? Tensor::zeros(DType::int64, shape) : Tensor();
  }

  std::unordered_set<const Value*> rows_;
  std::unordered_map<const Value*, Tensor> dims_;  // int64, with 1 for the number of rows and 0 elsewhere
};

}  // namespace

std::optional<std::string> find_obstacle_to_batching(const Entry& entry) {
  const Graph& graph = *entry.graph;
  Proof proof;
  for (size_t i = 0; i < entry.input_names.size(); ++i) {
    if (i < entry.defaults.size() && entry.defaults[i]) continue;
    const Shape& shape = graph.parameter(i)->type.shape;
    if (shape.rank() == 0 || shape[0] != kUnknown)
      return fmt::format("the input {} has no open first dimension", quote(entry.input_names[i]));
    proof.assume_rows(graph.parameter(i));
  }
  for (const Node& node : graph.nodes()) {
    try {
      if (!proof.follow(node)) return node.describe() + " is not known to keep rows apart";
    } catch (const Error& error) {
      return node.describe() + ": " + error.what();
    }
  }
  for (size_t i = 0; i < graph.results().size(); ++i) {
    if (!proof.has_rows(graph.results()[i]))
      return fmt::format("the output {} has no row for each of the inputs'", quote(entry.output_names[i]));
  }
  return std::nullopt;
}

bool is_elementwise(const Entry& entry) {
  const Graph& graph = *entry.graph;
  if (graph.parameters().size() != 1) return false;
  std::unordered_set<const Value*> varying{graph.parameter(0)};
  const auto varies = [&](const Value* value) { return varying.contains(value); };
  const auto fits = [&](const Value* value) { return varies(value) || rank_of(value) == 0; };
  for (const Node& node : graph.nodes()) {
    if (!is_pure(node)) return false;
    if (std::ranges::none_of(node.inputs(), varies)) continue;
    if (!is_any(node, {&op::unary, &op::binary, &op::select, &op::cast}) ||
        !std::ranges::all_of(node.inputs(), fits)) {
      return false;
    }
    varying.insert(node.output());
  }
  return std::ranges::all_of(graph.results(), varies);
}

}  // namespace thaw::core::serve
