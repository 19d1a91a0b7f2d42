#pragma once

#include <map>
#include <mutex>

#include "cuda/driver.h"

namespace thaw::core::device::cuda {

// A GPU's generated kernels. Each is compiled in the background from when it is first asked for, and waited
// for at its first launch.
class Chains {
 public:
  explicit Chains(const Gpu& gpu) : gpu_(gpu) {}
  RoutinePtr make(const Chain& chain);

 private:
  class Kernel;
  class ChainRoutine;

  const Gpu& gpu_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Kernel>> by_source_;
};

}  // namespace thaw::core::device::cuda
