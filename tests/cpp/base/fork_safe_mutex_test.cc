#include "base/fork_safe_mutex.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <latch>
#include <thread>

namespace thaw::core {
namespace {

TEST(ForkSafeMutex, AChildFindsItFreeAndItsWorkFinished) {
  ForkSafeMutex outer;
  ForkSafeMutex inner;
  std::latch is_held(1);
  bool is_finished = false;
  const std::jthread holder([&] {
    const std::lock_guard first(outer);
    is_held.count_down();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    const std::lock_guard second(inner);
    is_finished = true;
  });
  is_held.wait();
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    const std::lock_guard lock(outer);
    _exit(is_finished ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace thaw::core
