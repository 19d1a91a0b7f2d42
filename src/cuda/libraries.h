#pragma once

#include <map>
#include <mutex>
#include <variant>

#include "cuda/cublas.h"

namespace thaw::core::device::cuda {

// The routines of cuDNN and cuBLASLt, by description. Each library is loaded when it is first asked.
class LibraryRoutines {
 public:
  using Work = std::variant<Convolution, Product, Attention>;

  LibraryRoutines(const Gpu& gpu, Libraries allowed) : gpu_(gpu), allowed_(allowed) {}
  // Null if the library declines.
  RoutinePtr make(const Work& work, const Epilogue& epilogue);

 private:
  RoutinePtr find(const Convolution& convolution);
  RoutinePtr find(const Product& product);
  RoutinePtr find(const Attention& attention);

  const Gpu& gpu_;
  const Libraries allowed_;
  std::mutex mutex_;
  std::unique_ptr<CudaStream> stream_;  // for planning and trials
  std::unique_ptr<Cublas> cublas_;
  std::map<Work, RoutinePtr> made_;
};

}  // namespace thaw::core::device::cuda
