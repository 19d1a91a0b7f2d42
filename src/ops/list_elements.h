#pragma once

#include <span>
#include <vector>

#include "ir/attrs.h"

// The inside of a list, for a backend whose tensors are not all in the host's memory. Nothing here reads
// them.

namespace thaw::core {

// An unwritten one is an empty Tensor.
std::span<const Tensor> list_elements(const Tensor& list);
Tensor with_elements(const Tensor& list, std::vector<Tensor> elements);

struct GatheredElements {
  Shape stacked_shape;
  std::vector<Tensor> elements;
};

// What ListGather stacks. `positions` is an empty Tensor for all.
GatheredElements gather_elements(const Tensor& held, const Tensor& element_shape, const Tensor& positions,
                                 const Attrs& attrs);

}  // namespace thaw::core
