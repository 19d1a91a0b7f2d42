#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (a [..., m, k], b [..., k, n]) {transpose_a, transpose_b} -> [..., m, n]. The leading axes are broadcast,
// and a transposed operand has its last two the other way round.
extern const OpDef matmul;
}  // namespace op

Val matmul(Val a, Val b, bool transpose_a = false, bool transpose_b = false);

// The reference kernel, for those of other ops. The three tensors have one type, and shapes that fit.
void matmul_into(const Tensor& a, const Tensor& b, Tensor& product, bool transpose_a = false,
                 bool transpose_b = false);

}  // namespace thaw::core
