#pragma once

#include <Python.h>
#include <unistd.h>

namespace thaw::core {

// For a call of Python's C API that may wait for the GIL. At exit, Python before 3.14 unwinds a daemon thread
// that does so, which C++ frames do not survive. The thread waits for the end instead, as in later versions.
template <typename Call>
auto without_unwinding(const Call& call) {
  try {
    return call();
  } catch (...) {
    while (true) pause();
  }
}

class ReleasedGil {
 public:
  ReleasedGil() = default;
  ~ReleasedGil() {
    without_unwinding([&] { PyEval_RestoreThread(thread_); });
  }
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

}  // namespace thaw::core
