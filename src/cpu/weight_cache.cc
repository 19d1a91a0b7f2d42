#include "cpu/weight_cache.h"

namespace thaw::core::cpu {

std::shared_ptr<const Packed> WeightCache::get(const Tensor& weights, const Tensor& scale, std::string_view kernel,
                                               const Ints& layout, FunctionRef<Packed()> pack) {
  const std::lock_guard lock(mutex_);
  for (auto [it, end] = entries_.equal_range(weights.bytes()); it != end; ++it) {
    const Entry& entry = it->second;
    if (!entry.source.expired() && entry.shape == weights.shape() && entry.kernel == kernel &&
        entry.layout == layout && identical(entry.scale, scale)) {
      return entry.packed;
    }
  }
  std::erase_if(entries_, [](const auto& entry) { return entry.second.source.expired(); });
  auto packed = std::make_shared<const Packed>(pack());
  entries_.emplace(weights.bytes(), Entry{weights.owner(), weights.shape(), scale, kernel, layout, packed});
  return packed;
}

}  // namespace thaw::core::cpu
