// Matrix products and their generalisations.
#include <numeric>

#include "codecs/xla.h"
#include "lower/contraction.h"
#include "lower/families.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/shape.h"

namespace thaw::core {
namespace {

Val as_matrix(Val x) { return x.shape().rank() == 2 ? x : ensure_shape(x, Shape::of_rank(2)); }

Val matrix_product(Call& c, DType dtype) {
  return matmul(as_matrix(cast(c[0], dtype)), as_matrix(cast(c[1], dtype)), c.flag("transpose_a", false),
                c.flag("transpose_b", false));
}

Val batch_matmul(Call& c) {
  const DType dtype = c.dtype("Tout", c[0].dtype());
  const bool adjoint_a = c.flag("adj_x", false);
  const bool adjoint_b = c.flag("adj_y", false);
  return matmul(cast(adjoint_a ? conj(c[0]) : c[0], dtype), cast(adjoint_b ? conj(c[1]) : c[1], dtype),
                adjoint_a, adjoint_b);
}

Labelled with_new_labels(Val x, int64_t first_label) {
  if (!x.shape().has_rank()) refuse("it needs inputs of known rank; give the model's input a shape");
  Ints labels(x.shape().rank());
  std::iota(labels.begin(), labels.end(), first_label);
  return {x, labels};
}

// The result has the batch axes, then the other axes of the first input that are not summed, then the
// second's.
Val dot_general(Call& c) {
  const DType dtype = c.dtype("preferred_element_type", c[0].dtype());
  const auto [left, right] = decode_dot_axes(c.attrs.text("dimension_numbers"));
  const Labelled a = with_new_labels(cast(c[0], dtype), 0);
  Labelled b = with_new_labels(cast(c[1], dtype), kMaxRank);
  const auto pair_up = [&](const Ints& a_axes, const Ints& b_axes) {
    require(a_axes.size() == b_axes.size(), "it pairs {} axes with {}", a_axes.size(), b_axes.size());
    Ints labels;
    for (size_t i = 0; i < a_axes.size(); ++i) {
      labels.push_back(a.value.shape().normalize_axis(a_axes[i]));
      b.labels[b.value.shape().normalize_axis(b_axes[i])] = labels.back();
    }
    return labels;
  };
  pair_up(left.summed, right.summed);
  Ints result = pair_up(left.batch, right.batch);
  std::ranges::copy_if(a.labels, std::back_inserter(result),
                       [&](int64_t label) { return !std::ranges::count(b.labels, label); });
  std::ranges::copy_if(b.labels, std::back_inserter(result), [](int64_t label) { return label >= kMaxRank; });
  return contract({a, b}, result);
}

constexpr Lowering kLowerings[] = {
    {"MatMul", [](Call& c) { return matrix_product(c, c[0].dtype()); }},
    {"SparseMatMul", [](Call& c) { return matrix_product(c, DType::float32); }},  // dense, with many zeros
    {"BatchMatMul BatchMatMulV2 BatchMatMulV3", [](Call& c) { return batch_matmul(c); }},
    {"XlaDot XlaDotV2", [](Call& c) { return dot_general(c); }},
    {"Einsum XlaEinsum", [](Call& c) { return einsum(c.attrs.text("equation"), c.inputs); }},
};

}  // namespace

Family product_lowerings() { return kLowerings; }

}  // namespace thaw::core
