#pragma once

#include <chrono>
#include <cmath>
#include <string>

#include "base/error.h"

namespace thaw::core {

// How long a run may take from now.
class TimeLimit {
 public:
  explicit TimeLimit(double seconds = INFINITY) : seconds_(seconds) {
    require(seconds >= 0, "the timeout must be zero or more seconds, not {}", seconds);
  }

  bool has_passed() const { return std::chrono::duration<double>(Clock::now() - start_).count() >= seconds_; }
  std::string complaint() const { return fmt::format("the run passed its timeout of {:g} s", seconds_); }

 private:
  using Clock = std::chrono::steady_clock;

  double seconds_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace thaw::core
