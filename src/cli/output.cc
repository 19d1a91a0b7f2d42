#include "cli/output.h"

#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <system_error>
#include <utility>

#include "base/function_ref.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/watchdog.h"
#include "codecs/npy.h"

namespace thaw::core {
namespace {

void write_whole(const std::string& path, bool is_last, FunctionRef<void(AtomicFile&)> write) {
  const DeferredSignals signals;
  AtomicFile file(path);
  write(file);
  if (is_last) Watchdog::stand_down();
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

void show_or_log_progress(size_t done, size_t total) {
  using Clock = std::chrono::steady_clock;
  static Clock::time_point logged = Clock::now();
  show_progress(done, total);
  if (is_progress_shown || Clock::now() - logged < std::chrono::seconds(10)) return;
  logged = Clock::now();
  notify(fmt::format("{} of {} pictures", done, total));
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
  write_whole(path, true, [&](AtomicFile& file) { write_npz(arrays, file); });
}

void save(const std::string& path, std::string_view bytes, bool is_last) {
  write_whole(path, is_last, [&](AtomicFile& file) { file.write(bytes); });
}

}  // namespace thaw::core
