#include "tools/verify/subprocess.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "base/text.h"
#include "base/watchdog.h"

namespace thaw::core {
namespace {

constexpr std::chrono::milliseconds kPollInterval{20};

std::string reason(int error) { return std::generic_category().message(error); }

void remove_folder(const std::filesystem::path& path) {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

pid_t spawn(Strings& words, const std::string& log) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, pointers[0], &files, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  require(error == 0, "cannot start {}: {}", quote(words[0]), reason(error));
  return child;
}

}  // namespace

PrivateFolder::PrivateFolder() {
  std::error_code error;
  std::string pattern = std::filesystem::temp_directory_path(error) / "thaw-XXXXXX";
  if (error || !mkdtemp(pattern.data())) {
    panic("cannot make a temporary folder: {}; set TMPDIR", error ? error.message() : reason(errno));
  }
  path_ = pattern;
  Watchdog::clean_up_with(this, [this] { remove_folder(path_); });
}

PrivateFolder::~PrivateFolder() {
  remove_folder(path_);
  Watchdog::forget(this);
}

void stop_if_signalled() {
  if (DeferredSignals::any_received()) throw Error(Fault::interrupted, "interrupted");
}

std::string run_program(Strings words, const std::string& log) {
  const pid_t child = spawn(words, log);
  Watchdog::clean_up_with(&child, [child] {
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
  });
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (DeferredSignals::any_received()) kill(child, SIGKILL);
    std::this_thread::sleep_for(kPollInterval);
  }
  Watchdog::forget(&child);
  stop_if_signalled();
  if (WIFSIGNALED(status)) return fmt::format("signal {}", WTERMSIG(status));
  return WEXITSTATUS(status) == 0 ? "" : fmt::format("exit status {}", WEXITSTATUS(status));
}

}  // namespace thaw::core
