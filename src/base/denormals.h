#pragma once

#include <cstdint>

namespace thaw::core {

// While it lives, the thread treats denormal floats as zero, as TensorFlow's kernels do: they are slow, and
// the answers would differ. The thread's own mode comes back afterwards.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  uint64_t previous_;
};

}  // namespace thaw::core
