#include "base/deadline.h"

#include <chrono>
#include <cmath>
#include <utility>

#include "base/error.h"

namespace thaw::core {
namespace {

using Clock = std::chrono::steady_clock;

struct Deadline;
thread_local const Deadline* current = nullptr;

struct Deadline {
  ~Deadline() { current = outer; }
  bool has_passed() const { return std::chrono::duration<double>(Clock::now() - start).count() >= seconds; }

  double seconds;
  Clock::time_point start = Clock::now();
  const Deadline* outer = std::exchange(current, this);
};

}  // namespace

void load_within(double seconds, FunctionRef<void(const std::function<bool()>&)> load) {
  require(seconds >= 0, "the timeout must be zero or more seconds, not {}", seconds);
  if (std::isinf(seconds)) return load([] { return false; });
  const Deadline deadline{seconds};
  // An importer may have taken the interruption for the fault of one node, and gone on.
  try {
    load([&] { return deadline.has_passed(); });
  } catch (const Error&) {
    check_deadline();
    throw;
  }
  check_deadline();
}

void check_deadline() {
  if (current && current->has_passed())
    throw Error(Fault::interrupted, fmt::format("loading passed its timeout of {:g} s", current->seconds));
}

}  // namespace thaw::core
