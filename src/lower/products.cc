// Matrix products and their generalisations.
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

constexpr Lowering kLowerings[] = {
    {"MatMul", [](Call& c) { return matrix_product(c, c[0].dtype()); }},
    {"SparseMatMul", [](Call& c) { return matrix_product(c, DType::float32); }},  // dense, with many zeros
    {"BatchMatMul BatchMatMulV2 BatchMatMulV3", [](Call& c) { return batch_matmul(c); }},
    {"Einsum XlaEinsum", [](Call& c) { return einsum(c.attrs.text("equation"), c.inputs); }},
};

}  // namespace

Family product_lowerings() { return kLowerings; }

}  // namespace thaw::core
