#pragma once

#include "cpu/kernels/simd/api.h"
#include "ops/formula.h"

namespace thaw::core::cpu {

// Runs an elementwise step, whose arguments are among `values`. The rows of `to` are neighbours; it may be an
// argument whose rows are too.
void run_step(const FormulaStep& step, const simd::Operand* values, float* to, int64_t rows, int64_t columns);

}  // namespace thaw::core::cpu
