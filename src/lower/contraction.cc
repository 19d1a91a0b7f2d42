#include "lower/contraction.h"

#include "base/text.h"
#include "ops/assertion.h"
#include "ops/elementwise.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/matmul.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core {
namespace {

constexpr std::string_view kEllipsis = "...";

int64_t axis_of(const Ints& labels, int64_t label) {
  return std::ranges::find(labels, label) - labels.begin();
}

bool has(const Ints& labels, int64_t label) { return axis_of(labels, label) < std::ssize(labels); }

// Those of `labels` that are among `others`, and those that are not.
Ints within(Ints labels, const Ints& others) {
  std::erase_if(labels, [&](int64_t label) { return !has(others, label); });
  return labels;
}

Ints without(Ints labels, const Ints& others) {
  std::erase_if(labels, [&](int64_t label) { return has(others, label); });
  return labels;
}

Ints operator+(Ints first, const Ints& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Ints axes_of(const Labelled& x, Ints labels) {
  for (int64_t& label : labels) label = axis_of(x.labels, label);
  return labels;
}

Val in_order(const Labelled& x, const Ints& labels) {
  return labels == x.labels ? x.value : transpose(x.value, axes_of(x, labels));
}

void append_dims(Vals& dims, const Labelled& x, const Ints& labels) {
  for (const int64_t axis : axes_of(x, labels)) dims.push_back(dim(x.value, axis));
}

Val joint_size(const Labelled& x, const Ints& labels) {
  Val size = x.value.builder().number(1, DType::int32);
  for (const int64_t axis : axes_of(x, labels)) size = size * dim(x.value, axis);
  return size;
}

Val reshape_to(Val x, const Vals& dims) {
  return dims.empty() ? reshape(x, Ints{}) : reshape(x, stack(dims));
}

// Replaces two axes that have one label by their diagonal, which becomes the last axis.
Labelled take_diagonal(const Labelled& x, int64_t first, int64_t second) {
  Builder& builder = x.value.builder();
  const Val length = dim(x.value, first);
  assert_that(equal(length, dim(x.value, second)), "two axes with one label differ in size");
  Ints order;
  Ints labels;
  Vals dims;
  for (int64_t axis = 0; axis < std::ssize(x.labels); ++axis) {
    if (axis == first || axis == second) continue;
    order.push_back(axis);
    labels.push_back(x.labels[axis]);
    dims.push_back(dim(x.value, axis));
  }
  dims.push_back(length * length);
  const Val flat = reshape_to(transpose(x.value, order + Ints{first, second}), dims);
  const Val unused = builder.ints({0, 0});
  return {
      strided_slice(flat, unused, unused, stack({length, length}) + 1, {.begin = 2, .end = 2, .ellipsis = 1}),
      labels + Ints{x.labels[first]}};
}

// Leaves each label that is `needed` on one axis, and no other.
Labelled simplified(Labelled x, const Ints& needed) {
  for (int64_t axis = 0; axis < std::ssize(x.labels); ++axis) {
    if (const int64_t first = axis_of(x.labels, x.labels[axis]); first != axis) {
      x = take_diagonal(x, first, axis);
      axis = 0;
    }
  }
  const Ints summed = without(x.labels, needed);
  if (summed.empty()) return x;
  return {reduce(Reduction::sum, x.value, axes_of(x, summed)), within(x.labels, needed)};
}

// `x` as a batch of matrices, with all of `rows` on one axis and all of `columns` on another.
Val as_matrices(const Labelled& x, const Ints& batch, const Ints& rows, const Ints& columns) {
  const Val ordered = in_order(x, batch + rows + columns);
  if (rows.size() == 1 && columns.size() == 1) return ordered;
  Vals dims;
  append_dims(dims, x, batch);
  dims.push_back(joint_size(x, rows));
  dims.push_back(joint_size(x, columns));
  return reshape_to(ordered, dims);
}

Labelled multiply(const Labelled& a, const Labelled& b, const Ints& result) {
  const Ints batch = within(within(result, a.labels), b.labels);
  const Ints summed = without(a.labels, result);
  const Ints rows = without(a.labels, b.labels);
  const Ints columns = without(b.labels, a.labels);
  const bool transpose_a = !summed.empty() && a.labels.back() != summed.back();
  const bool transpose_b = !summed.empty() && b.labels.back() == summed.back();
  const Val left = transpose_a ? as_matrices(a, batch, summed, rows) : as_matrices(a, batch, rows, summed);
  const Val right =
      transpose_b ? as_matrices(b, batch, columns, summed) : as_matrices(b, batch, summed, columns);
  Labelled product{matmul(left, right, transpose_a, transpose_b), batch + rows + columns};
  if (rows.size() == 1 && columns.size() == 1) return product;
  Vals dims;
  append_dims(dims, product, batch);
  append_dims(dims, a, rows);
  append_dims(dims, b, columns);
  return {reshape_to(product.value, dims), product.labels};
}

// The axes under an ellipsis are labelled from the right, as they are broadcast: ..., -2, -1.
Ints parse_labels(std::string_view term, int64_t ellipsis_rank) {
  const size_t ellipsis = term.find(kEllipsis);
  Ints labels;
  for (size_t i = 0; i < term.size(); ++i) {
    if (i == ellipsis) {
      for (int64_t label = -ellipsis_rank; label < 0; ++label) labels.push_back(label);
      i += kEllipsis.size() - 1;
    } else {
      require(term[i] != '.', "{} has a dot that is not part of one ellipsis", quote(term));
      labels.push_back(static_cast<unsigned char>(term[i]));
    }
  }
  return labels;
}

int64_t ellipsis_rank(std::string_view term, const Shape& shape) {
  if (term.find(kEllipsis) == std::string_view::npos) return 0;
  if (!shape.has_rank()) refuse("an ellipsis needs an input of known rank; give the model's input a shape");
  return shape.rank() - std::ssize(term) + std::ssize(kEllipsis);
}

}  // namespace

Val contract(std::vector<Labelled> operands, const Ints& result) {
  require(operands.size() == 1 || operands.size() == 2, "it takes 1 or 2 inputs, not {}", operands.size());
  for (Labelled& x : operands) {
    const Shape shape = Shape::of_rank(std::ssize(x.labels));
    require(compatible(x.value.shape(), shape), "the shape {} has {} labels", x.value.shape(), shape.rank());
    if (!x.value.shape().has_rank()) x.value = ensure_shape(x.value, shape);
  }
  const Labelled& a = operands.front();
  const Labelled& b = operands.back();
  require(without(result, a.labels + b.labels).empty(), "the result has a label that no input has");
  for (int64_t axis = 0; axis < std::ssize(result); ++axis) {
    if (axis_of(result, result[axis]) != axis) refuse("a label that is repeated in the result");
  }
  if (operands.size() == 1) return in_order(simplified(a, result), result);
  return in_order(multiply(simplified(a, result + b.labels), simplified(b, result + a.labels), result),
                  result);
}

Val einsum(std::string_view equation, const Vals& operands) {
  const size_t arrow = equation.find("->");
  require(arrow != std::string_view::npos && std::ranges::count(equation, ',') + 1 == std::ssize(operands),
          "{} is not an equation for {} inputs", quote(equation), operands.size());
  std::string_view terms = equation.substr(0, arrow);
  std::vector<Labelled> labelled;
  int64_t broadcast_rank = 0;
  for (const Val operand : operands) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(terms.size(), term.size() + 1));
    const int64_t rank = ellipsis_rank(term, operand.shape());
    labelled.push_back({operand, parse_labels(term, rank)});
    broadcast_rank = std::max(broadcast_rank, rank);
  }
  const Ints result = parse_labels(equation.substr(arrow + 2), broadcast_rank);
  require(broadcast_rank == 0 || has(result, -1), "the result of {} lacks its ellipsis", quote(equation));
  return contract(std::move(labelled), result);
}

}  // namespace thaw::core
