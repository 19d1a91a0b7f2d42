#include "precision/statistics.h"

namespace thaw::core {

Levels ValueRange::levels() const {
  const auto scale = static_cast<float>((double{high} - low) / Levels::kHighest);
  if (!std::isnormal(scale)) return {};
  return {scale, std::clamp(static_cast<int>(std::lround(-low / scale)), 0, Levels::kHighest)};
}

void Statistics::add(const Tensor& tensor) {
  if (tensor.size() == 0) return;
  const int64_t length = tensor.rank() == 0 ? 1 : tensor.dim(-1);
  if (count_ == 0) {
    first_shape_ = tensor.shape();
    channels_.resize(length);
  } else if (length != std::ssize(channels_)) {
    Channel all{range()};
    for (const Channel& channel : channels_) all.sum += channel.sum;
    channels_ = {all};
  }
  count_ += tensor.size();
  for (const float *x = tensor.data<float>(), *end = x + tensor.size(); x != end;) {
    for (Channel& channel : channels_) {
      const float value = *x++;
      channel = {channel.range.joined({value, value}), channel.sum + value};
    }
  }
}

void Statistics::amplify(std::span<const float> gains) {
  for (size_t i = 0; i < channels_.size(); ++i) {
    const auto [range, sum] = channels_[i];
    channels_[i] = {{range.low * gains[i], range.high * gains[i]}, sum * gains[i]};
  }
}

bool Statistics::has_range() const {
  return count_ > 0 &&
         std::ranges::all_of(channels_, [](const Channel& one) { return std::isfinite(one.sum); });
}

ValueRange Statistics::range() const {
  ValueRange all;
  for (const Channel& channel : channels_) all = all.joined(channel.range);
  return all;
}

}  // namespace thaw::core
