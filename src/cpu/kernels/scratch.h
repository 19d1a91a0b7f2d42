#pragma once

#include "base/memory.h"

namespace thaw::core::cpu {

// Working memory for one task. It is the same from task to task, so it stays in that thread's cache; hence a
// task that holds it must not call a kernel that takes it too.
inline float* thread_scratch(int64_t floats) {
  thread_local std::shared_ptr<void> memory;
  thread_local int64_t capacity = 0;
  if (floats > capacity) {
    memory = allocate_bytes(floats * sizeof(float));
    capacity = floats;
  }
  return static_cast<float*>(memory.get());
}

}  // namespace thaw::core::cpu
