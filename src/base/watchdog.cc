#include "base/watchdog.h"

#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <new>
#include <vector>

#include "base/budget.h"

namespace thaw::core {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kExitStatus = 2;
// Two threads fault in some 20 MB in this time.
constexpr std::chrono::milliseconds kTimeBetweenLooks{5};

struct Duty {
  std::atomic<bool> is_on = false;
  size_t most_bytes = SIZE_MAX;
  std::recursive_mutex mutex;  // as running out of memory ends the process from anywhere
  std::vector<std::pair<const void*, std::function<void()>>> clean_ups;
};

Duty& duty() {
  static auto* const duty = new Duty;
  return *duty;
}

size_t resident_bytes() {
  size_t pages = 0;
  size_t pages_of_files = 0;
  if (std::FILE* file = std::fopen("/proc/self/statm", "re")) {
    // NOLINTNEXTLINE(cert-err34-c): the kernel wrote them
    if (std::fscanf(file, "%*u %zu %zu", &pages, &pages_of_files) != 2) pages = pages_of_files;
    std::fclose(file);
  }
  return (pages - pages_of_files) * sysconf(_SC_PAGESIZE);
}

// Returns only if the watchdog has stood down.
void end_process(const std::string& message) {
  const std::lock_guard lock(duty().mutex);
  if (!duty().is_on) return;
  for (size_t i = duty().clean_ups.size(); i-- > 0;) duty().clean_ups[i].second();
  // Not through stderr's FILE, which another thread may have locked.
  const std::string line = fmt::format("{}thaw: {}\n", isatty(STDERR_FILENO) ? "\r\x1B[K" : "", message);
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
  _exit(kExitStatus);
}

void end_for_memory() {
  end_process(
      fmt::format("the memory limit of {} is passed; raise --max-memory", describe_size(duty().most_bytes)));
}

// The system refuses what is far beyond any limit, before a page of it is resident.
void on_failed_allocation() {
  std::set_new_handler(nullptr);
  end_for_memory();
}

}  // namespace

Watchdog::Watchdog(double seconds, size_t most_bytes) {
  if (std::isinf(seconds) && most_bytes == SIZE_MAX) return;
  duty().most_bytes = most_bytes;
  duty().is_on = true;
  if (most_bytes != SIZE_MAX) std::set_new_handler(on_failed_allocation);
  const auto look = [=, start = Clock::now()] {
    if (most_bytes != SIZE_MAX && resident_bytes() > most_bytes) end_for_memory();
    if (std::chrono::duration<double>(Clock::now() - start).count() >= seconds)
      end_process(fmt::format("the time limit of {:g} s is passed; raise --timeout", seconds));
  };
  look();
  thread_ = std::jthread([look](const std::stop_token& stop) {
    std::mutex mutex;
    std::condition_variable_any sleeper;
    std::unique_lock lock(mutex);
    while (!sleeper.wait_for(lock, stop, kTimeBetweenLooks, [&] { return stop.stop_requested(); })) look();
  });
}

void Watchdog::stand_down() {
  if (!duty().is_on) return;
  const std::lock_guard lock(duty().mutex);
  duty().is_on = false;
}

void Watchdog::clean_up_with(const void* owner, std::function<void()> clean_up) {
  if (!duty().is_on) return;
  const std::lock_guard lock(duty().mutex);
  duty().clean_ups.emplace_back(owner, std::move(clean_up));
}

void Watchdog::forget(const void* owner) {
  if (!duty().is_on) return;
  const std::lock_guard lock(duty().mutex);
  std::erase_if(duty().clean_ups, [&](const auto& entry) { return entry.first == owner; });
}

}  // namespace thaw::core
