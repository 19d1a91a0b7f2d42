#pragma once

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <string>

#include "serve/route.h"

namespace thaw::core::serve {

// Any thread may add to these. No label has a value that a client chose.
class Metrics {
 public:
  void count(Api api, int status, double seconds);
  // In Prometheus's text format.
  std::string text(std::string_view model, int64_t version, int64_t failed_loads) const;

  std::atomic<int64_t> batches = 0;
  std::atomic<int64_t> batched_requests = 0;
  std::atomic<int64_t> queued_requests = 0;
  std::atomic<int64_t> connections = 0;
  std::atomic<int64_t> buffered_bytes = 0;

 private:
  static constexpr std::array kBounds{0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,
                                      0.25,  0.5,    1.0,   2.5,  5.0,   10.0, 30.0};

  mutable std::mutex mutex_;
  std::map<std::pair<Api, int>, int64_t> requests_;
  // Of the model's successful runs, as refusals would make an overloaded server look quick.
  std::array<int64_t, kBounds.size() + 1> durations_{};
  double seconds_ = 0;
};

}  // namespace thaw::core::serve
