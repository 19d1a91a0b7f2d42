#pragma once

#include "base/tensor.h"

// TensorFlow's types, shapes and tensors as Thaw's.

namespace thaw::core {

namespace proto {
class TensorProto;
class TensorShapeProto;
}  // namespace proto

// From a proto::DataType. References and quantised types give their plain twins, and a variant gives a list.
DType to_dtype(int data_type);
Shape to_shape(const proto::TensorShapeProto& shape);
// Moves the elements out of the message, so that weights are held once and each can be freed on its own.
Tensor take_tensor(proto::TensorProto& message);

}  // namespace thaw::core
