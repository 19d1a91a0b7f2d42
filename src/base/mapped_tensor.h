#pragma once

#include "base/file.h"
#include "base/tensor.h"

namespace thaw::core {

// A tensor whose elements lie in `file`, which it keeps mapped.
Tensor view_mapped(DType dtype, const Shape& shape, const void* data, std::shared_ptr<const MappedFile> file);

// Gives back the memory of such a tensor, which stays valid. Does nothing to any other.
void release_if_mapped(const Tensor& tensor);

}  // namespace thaw::core
