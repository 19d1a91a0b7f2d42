#pragma once

#include <mutex>

namespace thaw::core {

// A mutex that a forked child never finds locked, as `fork` waits until no thread holds one.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();

 private:
  std::mutex mutex_;
};

}  // namespace thaw::core
