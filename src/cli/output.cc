#include "cli/output.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <system_error>
#include <utility>

#include "base/function_ref.h"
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

void write_whole(const std::string& path, FunctionRef<void(AtomicFile&)> write) {
  const DeferredSignals signals;
  AtomicFile file(path);
  write(file);
  if (!DeferredSignals::any_received()) file.commit();
}

bool is_progress_shown = false;

}  // namespace

void show_progress(size_t done, size_t total) {
  constexpr size_t kWidth = 30;
  is_progress_shown = isatty(STDERR_FILENO) != 0;
  if (!is_progress_shown) return;
  const std::string bar(done * kWidth / total, '#');
  std::fputs(fmt::format("\r[{:.<{}}] {} of {} pictures", bar, kWidth, done, total).c_str(), stderr);
}

void hide_progress() {
  if (std::exchange(is_progress_shown, false)) std::fputs("\r\x1B[K", stderr);
}

void print(std::string_view text) {
  hide_progress();
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    panic("cannot print the results: {}", std::generic_category().message(errno));
  }
}

void notify(std::string_view message) {
  hide_progress();
  std::fputs(fmt::format("thaw: {}\n", message).c_str(), stderr);
}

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
  write_whole(path, [&](AtomicFile& file) { write_npz(arrays, file); });
}

void save(const std::string& path, std::string_view bytes) {
  write_whole(path, [&](AtomicFile& file) { file.write(bytes); });
}

}  // namespace thaw::core
