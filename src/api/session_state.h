#pragma once

#include <unistd.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>

#include "ir/state.h"

namespace thaw::core {

// The variables of one session. Its users take turns.
class SessionState {
 public:
  // The next run starts from the model's initial state.
  void reset();

 private:
  friend class Engine;

  // `should_stop` may be empty.
  std::unique_lock<std::timed_mutex> take_turn(const std::function<bool()>& should_stop);
  void adopt_after_fork();

  std::timed_mutex turn_;
  std::optional<State> state_;
  bool is_torn_ = false;  // a run that writes was cut short, so only some of its writes may be there
  std::atomic<pid_t> process_ = getpid();
};

}  // namespace thaw::core
