#pragma once

#include "ir/builder.h"

// Linear algebra on batches of real or complex matrices [..., rows, columns], computed in double precision.
// A singular matrix is an error where it would have to be inverted, but a triangular one gives infinities.

namespace thaw::core::op {

// (a) -> the inverse of a.
extern const OpDef inverse;
// (a, b) {part: all, lower or upper} -> x such that that part of a, times x, is b. Batches are broadcast.
extern const OpDef solve;
// (a) -> the sign of the determinant, and the logarithm of its magnitude.
extern const OpDef log_determinant;
// (a) {dtype} -> l and u in one matrix, and the rows of a in the order in which they make l * u.
extern const OpDef lu;
// (a) -> the lower triangular l with l * l' = a, or NaN if there is none. Only a's lower triangle is read.
extern const OpDef cholesky;

// These three take real matrices only.
// (a) {full} -> q, r. Unless `full`, the inner dimension is the lesser of a's.
extern const OpDef qr;
// (a) {full} -> s, u, v with u * diag(s) * v' = a.
extern const OpDef svd;
// (a) -> the eigenvalues in rising order, and the eigenvectors. Only a's lower triangle is read.
extern const OpDef self_adjoint_eigen;

}  // namespace thaw::core::op
