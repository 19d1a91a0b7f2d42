#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <thread>

namespace thaw::core {

// Ends the process with exit status 2 and a message once it passes --timeout or --max-memory, whatever it is
// doing. For the command alone, and one at a time. Memory is the resident pages that no file backs.
class Watchdog {
 public:
  // INFINITY and SIZE_MAX are no limit.
  Watchdog(double seconds, size_t most_bytes);

  // Lifts the limits. Called before the results are committed, so that they never come with a failure.
  static void stand_down();

  // What to undo if the process is ended, such as a temporary file, until `forget(owner)`.
  static void clean_up_with(const void* owner, std::function<void()> clean_up);
  static void forget(const void* owner);

 private:
  std::jthread thread_;
};

}  // namespace thaw::core
