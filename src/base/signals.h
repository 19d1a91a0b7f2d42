#pragma once

#include <array>
#include <atomic>
#include <csignal>

namespace thaw::core {

// Holds back the signals that end the process until it is destroyed, and so until a temporary file is gone.
class DeferredSignals {
 public:
  DeferredSignals() {
    for (size_t i = 0; i < kSignals.size(); ++i) {
      previous_[i] = std::signal(kSignals[i], [](int number) { received = number; });
      if (previous_[i] == SIG_IGN) std::signal(kSignals[i], SIG_IGN);
    }
  }
  ~DeferredSignals() {
    for (size_t i = 0; i < kSignals.size(); ++i) std::signal(kSignals[i], previous_[i]);
    if (any_received()) std::raise(received);
  }
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;

  static bool any_received() { return received != 0; }

 private:
  static constexpr std::array kSignals{SIGINT, SIGTERM, SIGHUP};
  static inline std::atomic<int> received = 0;
  std::array<void (*)(int), kSignals.size()> previous_{};
};

}  // namespace thaw::core
