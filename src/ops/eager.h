#pragma once

#include "ops/elementwise.h"

// The reference kernels of elementwise ops as functions of tensors, for those of fused ops.

namespace thaw::core {

inline Tensor compute(Unary function, const Tensor& x, double alpha = 0) {
  return evaluate(op::unary, {{"function", to_string(function)}, {"alpha", alpha}}, {x}).front();
}

inline Tensor compute(Binary function, const Tensor& a, const Tensor& b) {
  return evaluate(op::binary, {{"function", to_string(function)}}, {a, b}).front();
}

inline Tensor compute(Binary function, const Tensor& a, double b) {
  return compute(function, a, Tensor::of_number(b, a.dtype()));
}

}  // namespace thaw::core
