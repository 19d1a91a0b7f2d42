#include "cpu/weight_cache.h"

#include "base/mapped_tensor.h"

namespace thaw::core::cpu {
namespace {

constexpr int64_t kWeightsPerSweptEntry = 64;

}  // namespace

std::shared_ptr<const Packed> WeightCache::get(const Tensor& weights, const Tensor& scale,
                                               std::string_view kernel, const Ints& layout,
                                               FunctionRef<Packed()> pack) {
  const std::lock_guard lock(mutex_);
  for (auto [it, end] = entries_.equal_range(weights.bytes()); it != end; ++it) {
    const Entry& entry = it->second;
    if (!entry.source.expired() && entry.shape == weights.shape() && entry.kernel == kernel &&
        entry.layout == layout && identical(entry.scale, scale)) {
      return entry.packed;
    }
  }
  // A scale may follow from the input's shape, and so be new on every run. Looking for what no kernel uses
  // any more takes less time than packing has.
  packed_since_sweep_ += weights.size();
  if (packed_since_sweep_ >= kWeightsPerSweptEntry * std::ssize(entries_)) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.packed.use_count() == 1; });
    packed_since_sweep_ = 0;
  }
  auto packed = std::make_shared<const Packed>(pack());
  release_if_mapped(weights);
  entries_.emplace(weights.bytes(), Entry{weights.owner(), weights.shape(), scale, kernel, layout, packed});
  return packed;
}

}  // namespace thaw::core::cpu
