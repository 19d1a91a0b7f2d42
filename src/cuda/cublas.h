#pragma once

#include "cuda/stream.h"
#include "device/library_work.h"

namespace thaw::core::device::cuda {

// cuBLASLt on one GPU, which must be current.
class Cublas {
 public:
  explicit Cublas(const Gpu& gpu);
  ~Cublas();
  Cublas(const Cublas&) = delete;
  Cublas& operator=(const Cublas&) = delete;

  // Offers routines, the likely fastest first, until `accept` takes one.
  void offer(const Product& product, FunctionRef<bool(const RoutinePtr&)> accept) const;

 private:
  const Gpu& gpu_;
  void* handle_ = nullptr;
};

}  // namespace thaw::core::device::cuda
