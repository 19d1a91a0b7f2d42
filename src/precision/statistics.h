#pragma once

#include <unordered_map>
#include <vector>

#include "ir/graph.h"
#include "ops/quantize.h"

namespace thaw::core {

// It always holds zero, which padding needs.
struct ValueRange {
  float low = 0;
  float high = 0;

  static ValueRange of(const Levels& levels) {
    return {levels.value_of(0), levels.value_of(Levels::kHighest)};
  }
  ValueRange joined(const ValueRange& other) const {
    return {std::min(low, other.low), std::max(high, other.high)};
  }
  Levels levels() const;
};

// What calibration has seen of one float32 tensor, for each channel of its last axis. If their number varies,
// all count as one.
class Statistics {
 public:
  struct Channel {
    ValueRange range;
    double sum = 0;
  };

  void add(const Tensor& tensor);
  // As if each channel had been multiplied by its positive gain.
  void amplify(std::span<const float> gains);

  // Whether it has seen elements, all of them finite.
  bool has_range() const;
  // Nothing is left out as an outlier: where a picture is flat, what is clipped is clipped all over it.
  ValueRange range() const;
  const std::vector<Channel>& channels() const { return channels_; }
  int64_t count_per_channel() const { return count_ / std::ssize(channels_); }
  const Shape& first_shape() const { return first_shape_; }

 private:
  std::vector<Channel> channels_;
  int64_t count_ = 0;
  Shape first_shape_;
};

using StatisticsByValue = std::unordered_map<const Value*, Statistics>;

}  // namespace thaw::core
