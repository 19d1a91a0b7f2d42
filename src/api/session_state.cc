#include "api/session_state.h"

#include <chrono>

#include "base/fork_safe_mutex.h"

namespace thaw::core {
namespace {

constexpr std::chrono::milliseconds kStopCheckInterval{5};

ForkSafeMutex adoption;

}  // namespace

void SessionState::reset() {
  const auto turn = take_turn({});
  state_.reset();
  is_torn_ = false;
}

std::unique_lock<std::timed_mutex> SessionState::take_turn(const std::function<bool()>& should_stop) {
  if (process_ != getpid()) adopt_after_fork();
  std::unique_lock turn(turn_, std::try_to_lock);
  // By the system's clock, as GCC 12's ThreadSanitizer does not see a lock that is taken by the steady one.
  while (!turn && !turn.try_lock_until(std::chrono::system_clock::now() + kStopCheckInterval)) {
    if (should_stop && should_stop()) throw Error(Fault::interrupted, "interrupted");
  }
  return turn;
}

void SessionState::adopt_after_fork() {
  const std::lock_guard lock(adoption);
  if (process_ == getpid()) return;
  if (turn_.try_lock()) {
    turn_.unlock();
  } else {
    // The thread whose turn it was is not in this process, and what it left cannot even be destroyed.
    std::construct_at(&turn_);
    std::construct_at(&state_);
    is_torn_ = true;
  }
  process_ = getpid();
}

}  // namespace thaw::core
