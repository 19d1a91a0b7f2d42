#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "device/memory.h"

namespace thaw::core::device {

// Constants on the device, shared by all the kernels and specialisations that hold them. Any thread may call.
class Weights {
 public:
  explicit Weights(std::shared_ptr<Memory> memory);
  ~Weights();

  // What `arrange` makes on the host of the constants `sources`, uploaded. It is called only if nobody holds
  // the result for the same sources and `layout`, which must name all else that it depends on.
  Tensor get(const std::vector<Tensor>& sources, std::string_view layout, FunctionRef<Tensor()> arrange);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace thaw::core::device
