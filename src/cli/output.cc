#include "cli/output.h"

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <system_error>

#include "base/text.h"
#include "codecs/npy.h"

namespace thaw::core {
namespace {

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

}  // namespace

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    panic("cannot print the results: {}", std::generic_category().message(errno));
  }
}

void notify(std::string_view message) { std::fputs(fmt::format("thaw: {}\n", message).c_str(), stderr); }

void check_can_save(const std::string& path) {
  const DeferredSignals signals;
  const AtomicFile trial(path);
}

void save(const std::string& path, const NamedArrays& arrays) {
  for (const auto& [name, tensor] : arrays) {
    if (loses_trailing_nuls(tensor)) {
      notify(fmt::format(
          "warning: strings of {} end in NUL bytes, which numpy drops when it reads {}; --json keeps them",
          quote(name), quote(path)));
    }
  }
  const DeferredSignals signals;
  AtomicFile file(path);
  write_npz(arrays, file);
  if (!DeferredSignals::any_received()) file.commit();
}

}  // namespace thaw::core
