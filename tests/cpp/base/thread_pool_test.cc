#include "base/thread_pool.h"

#include <sys/wait.h>

#include <filesystem>
#include <fstream>
#include <latch>
#include <thread>

#include "base/denormals.h"
#include "base/parallel.h"
#include "support/errors.h"

namespace thaw::core {
namespace {

bool visits_each_once(int64_t count) {
  std::vector<std::atomic<int>> visits(count);
  parallel_for(count, [&](int64_t i) { ++visits[i]; });
  return std::ranges::all_of(visits, [](const auto& times) { return times == 1; });
}

// Returns only if that many threads are in the loop together.
void meet(int threads) {
  std::latch all_here(threads);
  parallel_for(threads, [&](int64_t) { all_here.arrive_and_wait(); });
}

int count_sleeping_workers() {
  int count = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string id;
    std::string name;
    std::string state;
    std::ifstream(task.path() / "stat") >> id >> name >> state;
    count += name == "(thaw-worker)" && state == "S";
  }
  return count;
}

class Pool : public testing::Test {
 protected:
  ThreadPool pool_{3};
  ThreadPool::Scope scope_{&pool_};
};

TEST_F(Pool, RunsEveryTaskOnce) {
  for (int count = 0; count < 500; ++count) ASSERT_TRUE(visits_each_once(count));
}

TEST_F(Pool, RangesCoverTheWhole) {
  for (const int64_t count : {1, 7, 1000}) {
    for (const int64_t cost : {0, 100, 1'000'000}) {
      std::atomic<int64_t> sum = 0;
      parallel_ranges(count, cost, [&](int64_t begin, int64_t end) { sum += end * end - begin * begin; });
      EXPECT_EQ(sum, count * count);
    }
  }
}

TEST_F(Pool, IdleWorkersSleepAndWakeAgain) {
  meet(3);
  for (int tries = 0; tries < 3000 && count_sleeping_workers() < 2; ++tries) usleep(10'000);
  EXPECT_EQ(count_sleeping_workers(), 2);
  meet(3);
}

TEST_F(Pool, NestedLoopsRunInline) {
  std::atomic<int> strays = 0;
  parallel_for(8, [&](int64_t) {
    const auto outer = std::this_thread::get_id();
    parallel_for(8, [&](int64_t) { strays += std::this_thread::get_id() != outer; });
  });
  EXPECT_EQ(strays, 0);
}

TEST_F(Pool, TakesConcurrentCallers) {
  std::atomic<int> failures = 0;
  {
    std::vector<std::jthread> callers(4);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        const ThreadPool::Scope scope(&pool_);
        for (int round = 0; round < 500; ++round) failures += !visits_each_once(round % 20);
      });
    }
  }
  EXPECT_EQ(failures, 0);
}

TEST_F(Pool, HandsAnErrorToTheCallerAndGoesOn) {
  EXPECT_THAT([] { parallel_for(100, [](int64_t i) { require(i != 77, "task {}", i); }); },
              fails_with("task 77"));
  EXPECT_TRUE(visits_each_once(100));
}

TEST_F(Pool, HasWorkersAgainAfterAFork) {
  meet(3);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    meet(3);
    _exit(visits_each_once(100) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  meet(3);
}

TEST(Denormals, AreFlushedOnlyWithinTheScope) {
  const volatile float tiny = 1e-30F;
  const auto is_flushed = [&] {
    const volatile float product = tiny * 1e-10F;
    return product == 0;
  };
  {
    const FlushDenormals flush;
    EXPECT_TRUE(is_flushed());
  }
  EXPECT_FALSE(is_flushed());
}

}  // namespace
}  // namespace thaw::core
