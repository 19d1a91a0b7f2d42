#pragma once

#include "cpu/kernels/simd/api.h"
#include "ops/formula.h"

namespace thaw::core::cpu {

// Whether its rows could be taken for one long one.
inline bool is_seamless(const simd::Operand& x, int64_t columns) {
  return x.row_step == (x.repeats ? 0 : columns);
}
// Writes out every element, which makes it so.
simd::Operand spread(const simd::Operand& x, float* to, int64_t rows, int64_t columns);

// Runs an elementwise step, whose arguments are among `values`. The rows of `to` are neighbours; it may be an
// argument whose rows are too.
void run_step(const FormulaStep& step, const simd::Operand* values, float* to, int64_t rows, int64_t columns);

}  // namespace thaw::core::cpu
