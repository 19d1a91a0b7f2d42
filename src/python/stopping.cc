#include "python/stopping.h"

#include <optional>

#include "api/background.h"
#include "python/arrays.h"
#include "python/gil.h"

namespace thaw::core {
namespace {

// Each look takes the GIL, which another thread may keep for 5 ms.
constexpr double kSecondsBetweenLooks = 0.03;

void set_error(const char* module, const char* name, std::string_view message) {
  const nb::object type = nb::module_::import_(module).attr(name);
  PyErr_SetObject(type.ptr(), to_python(message).ptr());
}

[[noreturn]] void raise_stopped(const Stop& stop) {
  if (stop.is_cancelled()) {
    set_error("concurrent.futures", "CancelledError", "the run was cancelled");
  } else {
    set_error("thaw._errors", "TimedOutError", stop.limit().complaint());
  }
  throw nb::python_error();
}

// Runs Python's signal handlers now and then.
class SignalWatch {
 public:
  bool has_raised() {
    if (raised_) return true;
    if (!next_look_.has_passed()) return false;
    // Only the main thread runs handlers, so the others need not wait for the GIL.
    if (gettid() == getpid()) {
      const nb::gil_scoped_acquire gil;
      if (PyErr_CheckSignals() != 0) raised_.emplace();
    }
    next_look_ = TimeLimit(kSecondsBetweenLooks);
    return raised_.has_value();
  }

  void raise_again() {
    if (raised_) throw std::move(*raised_);
  }

 private:
  TimeLimit next_look_{kSecondsBetweenLooks};
  std::optional<nb::python_error> raised_;
};

}  // namespace

bool Stop::is_cancelled() const { return is_cancelled_ || (is_in_background_ && is_background_closing()); }

void run_interruptibly(FunctionRef<void(const std::function<bool()>&)> work, const Stop* stop) {
  SignalWatch signals;
  const std::function<bool()> should_stop = [&] {
    return (stop && (stop->is_cancelled() || stop->limit().has_passed())) || signals.has_raised();
  };
  try {
    const ReleasedGil released;
    work(should_stop);
  } catch (const Error& error) {
    signals.raise_again();
    if (stop && error.fault() == Fault::interrupted) raise_stopped(*stop);
    throw;
  }
  signals.raise_again();
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const char* name = "InternalError";
    if (error.fault() == Fault::bad_input) name = "InputError";
    if (error.fault() == Fault::unsupported) name = "UnsupportedError";
    if (error.fault() == Fault::interrupted) name = "TimedOutError";  // of a load
    set_error("thaw._errors", name, error.what());
  }
}

}  // namespace thaw::core
