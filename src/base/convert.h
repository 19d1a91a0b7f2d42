#pragma once

#include "base/tensor.h"

namespace thaw::core {

// Converts the elements between numeric and boolean types as TensorFlow's Cast does on x86-64: floats
// truncate, integers wrap, and a complex number loses its imaginary part. The tensors have equal sizes.
void convert_into(const Tensor& from, Tensor& to);

// `tensor` itself if it has that type already.
Tensor convert(const Tensor& tensor, DType dtype);

}  // namespace thaw::core
