#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "rewrite/driver.h"

namespace thaw::core {

// A node's code for one set of input shapes. One thread calls it at a time.
struct Kernel {
  std::string_view name;
  std::function<void(KernelCall&)> run;  // empty for the op's reference kernel
};

// What a kernel is chosen for. It may depend on the inputs' shapes, on the elements of constants, and on
// those that the op's `infer` reads; on no others.
struct KernelSite {
  const Tensor& operator[](size_t i) const { return *inputs[i]; }
  bool is_constant(size_t i) const { return node.input(i)->constant() != nullptr; }

  const Node& node;
  std::span<Tensor* const> inputs;
  std::span<const Type> outputs;
};

// A device. It may be called from many threads at once.
class Backend {
 public:
  virtual ~Backend() = default;
  // Fuses the portable graph into the nodes that its kernels run best. Each phase runs to its end before the
  // next.
  virtual std::vector<Rules> phases() const = 0;
  virtual Kernel choose_kernel(const KernelSite& site) const = 0;
};

}  // namespace thaw::core
