#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "rewrite/driver.h"

namespace thaw::core {

class Executor;
struct Program;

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

  // These are for a backend with memory of its own, whose executor keeps track of where each value is.
  virtual bool uses_host_arena() const { return true; }
  virtual std::unique_ptr<Executor> make_executor(const Program& program, const BufferPool& pool) const;
};

}  // namespace thaw::core
