#pragma once

#include <atomic>
#include <exception>
#include <functional>

#include "api/time_limit.h"
#include "base/function_ref.h"

// How work ends early, and what Python is then told.

namespace thaw::core {

// Ends one run.
class Stop {
 public:
  Stop(double seconds, bool is_in_background) : limit_(seconds), is_in_background_(is_in_background) {}

  void cancel() { is_cancelled_ = true; }
  bool is_cancelled() const;
  const TimeLimit& limit() const { return limit_; }

 private:
  TimeLimit limit_;
  bool is_in_background_;
  std::atomic<bool> is_cancelled_ = false;
};

// Calls `work(should_stop)` without the GIL. What a signal's handler raises, as Ctrl-C's does, stops the work
// and is raised here. `stop` raises CancelledError or TimedOutError.
void run_interruptibly(FunctionRef<void(const std::function<bool()>&)> work, const Stop* stop = nullptr);

// For nanobind: raises the package's exception for an Error.
void translate_error(const std::exception_ptr& thrown, void* payload);

}  // namespace thaw::core
