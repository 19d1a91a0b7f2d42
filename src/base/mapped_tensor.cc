#include "base/mapped_tensor.h"

namespace thaw::core {
namespace {

// As an owner's deleter, it also tells a mapped tensor from others.
struct KeepsFile {
  void operator()(const void* /*data*/) { file.reset(); }
  std::shared_ptr<const MappedFile> file;
};

}  // namespace

Tensor view_mapped(DType dtype, const Shape& shape, const void* data,
                   std::shared_ptr<const MappedFile> file) {
  return Tensor::view(dtype, shape, data, {data, KeepsFile{std::move(file)}});
}

void release_if_mapped(const Tensor& tensor) {
  if (const auto* keeper = std::get_deleter<KeepsFile>(tensor.owner())) {
    keeper->file->release({reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size()});
  }
}

}  // namespace thaw::core
