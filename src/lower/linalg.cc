// Linear algebra and special functions.
#include "ops/linalg.h"

#include <cmath>

#include "lower/families.h"
#include "ops/elementwise.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/matmul.h"
#include "ops/range.h"
#include "ops/shape.h"
#include "ops/slice.h"
#include "ops/special.h"
#include "ops/widen.h"

namespace thaw::core {
namespace {

// The first input, as its conjugate transpose if the node says so.
Val system_matrix(Call& c) {
  if (!c.flag("adjoint", false)) return c[0];
  const Val rank = rank_of(c[0]);
  return transpose(conj(c[0]), concat({range(rank - 2), rank - c.builder.ints({1, 2})}, 0));
}

Val solve(Call& c, std::string part) {
  return build(op::solve, {system_matrix(c), c[1]}, {{"part", std::move(part)}});
}

Val triangular_solve(Call& c) {
  return solve(c, c.flag("lower", true) != c.flag("adjoint", false) ? "lower" : "upper");
}

Val determinant(Call& c) {
  const Vals parts = c.builder.add_all(op::log_determinant, {c[0]});
  return parts[0] * exp(parts[1]);
}

// By the singular values s. The fast mode regularises, which turns 1 / s into s / (s * s + l2). The other
// drops those that are only rounding errors, for the solution of least norm.
Val least_squares(Call& c) {
  const Vals factors = c.builder.add_all(op::svd, {c[0]}, {{"full", false}});
  const Val s = cast(factors[0], DType::float64);
  Val weights = s / (square(s) + c[2]);
  if (!c.flag("fast", true)) {
    const Val noise =
        slice_axis(s, -1, 0, 1) * cast(dim(s, -1), s.dtype()) * std::exp2(-mantissa_bits(c[0].dtype()));
    weights = select(less_equal(s, noise), 0, reciprocal(s));
  }
  return matmul(factors[2],
                expand_dims(cast(weights, c[0].dtype()), -1) * matmul(conj(factors[1]), c[1], true));
}

// Vectors that are not asked for are left empty.
Vals without_vectors(Call& c, Vals results) {
  std::fill(results.begin() + 1, results.end(), c.builder.constant(Tensor::zeros(c[0].dtype(), {0})));
  return results;
}

Vals svd(Call& c) {
  const bool has_vectors = c.flag("compute_uv", true);
  const Vals results =
      c.builder.add_all(op::svd, {c[0]}, {{"full", has_vectors && c.flag("full_matrices", false)}});
  return has_vectors ? results : without_vectors(c, results);
}

Vals self_adjoint_eigen(Call& c) {
  const Vals results = c.builder.add_all(op::self_adjoint_eigen, {c[0]});
  return c.flag("compute_v", true) ? results : without_vectors(c, results);
}

Vals lu(Call& c) {
  return c.builder.add_all(op::lu, {c[0]}, {{"dtype", c.dtype("output_idx_type", DType::int32)}});
}

Vals qr(Call& c) { return c.builder.add_all(op::qr, {c[0]}, {{"full", c.flag("full_matrices", false)}}); }

// "BesselI0e" is the function "i0e".
Val bessel(Call& c) {
  std::string function(c.op.substr(std::string_view("Bessel").size()));
  function[0] = static_cast<char>(std::tolower(function[0]));
  return special(function, c.inputs);
}

constexpr Lowering kLowerings[] = {
    {"MatrixInverse BatchMatrixInverse", [](Call& c) { return build(op::inverse, {system_matrix(c)}); }},
    {"MatrixSolve BatchMatrixSolve", [](Call& c) { return solve(c, "all"); }},
    {"MatrixTriangularSolve BatchMatrixTriangularSolve", [](Call& c) { return triangular_solve(c); }},
    {"MatrixSolveLs BatchMatrixSolveLs", [](Call& c) { return least_squares(c); }},
    {"MatrixDeterminant BatchMatrixDeterminant", [](Call& c) { return determinant(c); }},
    {"LogMatrixDeterminant", [](Call& c) { return c.builder.add_all(op::log_determinant, {c[0]}); }},
    {"Cholesky BatchCholesky", [](Call& c) { return build(op::cholesky, {c[0]}); }},
    {"Lu", [](Call& c) { return lu(c); }},
    {"Qr", [](Call& c) { return qr(c); }},
    {"Svd BatchSvd", [](Call& c) { return svd(c); }},
    {"SelfAdjointEigV2 BatchSelfAdjointEigV2", [](Call& c) { return self_adjoint_eigen(c); }},

    {"Lgamma", [](Call& c) { return special("gammaln", c.inputs); }},
    {"Digamma", [](Call& c) { return special("digamma", c.inputs); }},
    {"Polygamma", [](Call& c) { return special("polygamma", c.inputs); }},
    {"Zeta", [](Call& c) { return special("zeta", c.inputs); }},
    {"Igamma", [](Call& c) { return special("gammainc", c.inputs); }},
    {"Igammac", [](Call& c) { return special("gammaincc", c.inputs); }},
    {"Betainc", [](Call& c) { return special("betainc", c.inputs); }},
    {"Ndtri", [](Call& c) { return special("ndtri", c.inputs); }},
    {"Erfinv", [](Call& c) { return special("erfinv", c.inputs); }},
    {"BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0 BesselJ1", [](Call& c) { return bessel(c); }},
    {"BesselK0 BesselK0e BesselK1 BesselK1e BesselY0 BesselY1", [](Call& c) { return bessel(c); }},
};

}  // namespace

Family linalg_lowerings() { return kLowerings; }

}  // namespace thaw::core
