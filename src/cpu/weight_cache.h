#pragma once

#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "base/fork_safe_mutex.h"
#include "base/function_ref.h"
#include "base/tensor.h"
#include "cpu/kernels/packed.h"

namespace thaw::core::cpu {

using Packed = std::vector<PackedMatrices>;

// Packs each constant once for each layout, however many nodes, shapes and threads use it.
class WeightCache {
 public:
  // `layout` is whatever else decides the packing. `scale` may be empty.
  std::shared_ptr<const Packed> get(const Tensor& weights, const Tensor& scale, std::string_view kernel,
                                    const Ints& layout, FunctionRef<Packed()> pack);

 private:
  struct Entry {
    std::weak_ptr<const void> source;  // when it is gone, its address may come to hold other weights
    Shape shape;
    Tensor scale;
    std::string_view kernel;
    Ints layout;
    std::shared_ptr<const Packed> packed;
  };

  ForkSafeMutex mutex_;
  std::multimap<const void*, Entry> entries_;
  int64_t packed_since_sweep_ = 0;
};

}  // namespace thaw::core::cpu
