#pragma once

#include <string_view>

#include "base/dtype.h"

namespace thaw::core::onnx {

// The types that ONNX Runtime's CPU kernels of an op take, which are fewer than ONNX allows.
struct KernelTypes {
  std::string_view op;
  uint32_t types;  // a bit for each DType
  uint32_t data;   // a bit for each operand that has that type

  bool is_data(size_t operand) const { return operand < 32 && (data >> operand & 1) != 0; }
  size_t first_data() const;
  // `dtype` or one that gives the same results; refuses if there is none.
  DType working_type(DType dtype) const;
};

KernelTypes kernel_types(std::string_view op);

}  // namespace thaw::core::onnx
