#pragma once

#include "base/dtype.h"

// ONNX's numbers for the types of a tensor's elements (TensorProto.DataType).

namespace thaw::core::onnx {

// Refuses, by its name, a type that Thaw lacks.
DType dtype_of(int64_t element_type);
// Refuses a list or a resource.
int element_type_of(DType dtype);

}  // namespace thaw::core::onnx
