#pragma once

#include <map>
#include <string>

#include "base/file.h"
#include "ir/type.h"

namespace thaw::core::onnx {

class SparseTensorProto;
class TensorProto;
class TypeProto;

// Reads the tensors of one model, from the model's own file or from others in its folder.
class TensorReader {
 public:
  explicit TensorReader(std::string model_file) : model_file_(std::move(model_file)) {}

  Tensor read(const TensorProto& proto);
  Tensor read(const SparseTensorProto& proto);
  // Saves a copy of the elements by taking them out of `proto`.
  Tensor take(TensorProto& proto);

  int64_t external_bytes() const;

 private:
  Tensor read_external(const TensorProto& proto, DType dtype, const Shape& shape);
  std::shared_ptr<const MappedFile> open(const std::string& location);

  std::string model_file_;
  std::map<std::string, std::shared_ptr<const MappedFile>> files_;
};

// Refuses anything but a tensor.
Type tensor_type(const TypeProto& proto);

}  // namespace thaw::core::onnx
