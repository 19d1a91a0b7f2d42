#include "base/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <exception>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "base/cpu_quota.h"
#include "base/denormals.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/shape.h"

namespace thaw::core {
namespace {

// Long enough to bridge the gap between two layers, or two calls from Python; a wake-up costs about as much.
constexpr std::chrono::microseconds kSpinTime{150};

thread_local ThreadPool* current_pool = nullptr;
std::atomic<int> fork_count = 0;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

// Whether `done` came true within kSpinTime.
bool spin_until(FunctionRef<bool()> done) {
  if (done()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 64; ++i) {
      if (done()) return true;
      relax();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

// A word that one thread waits on. It uses the futex directly because the waiter table behind
// std::atomic::wait is shared by the process and is not reset by a fork.
class Signal {
 public:
  void wait_until(FunctionRef<bool()> done) {
    if (spin_until(done)) return;
    for (sleeping_ = 1; !done(); sleeping_ = 1) {
      syscall(SYS_futex, &sleeping_, FUTEX_WAIT_PRIVATE, 1, nullptr, nullptr, 0);
    }
    sleeping_ = 0;
  }

  // Call after making `done` true.
  void wake() {
    if (sleeping_.load() != 0 && sleeping_.exchange(0) != 0) {
      syscall(SYS_futex, &sleeping_, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0);
    }
  }

 private:
  std::atomic<int32_t> sleeping_ = 0;
};

// One loop. Each thread works forwards through its own share, and then steals from the ends of the others.
class Job {
 public:
  Job(int64_t count, int shares, FunctionRef<void(int64_t)> task) : task_(task), share_count_(shares) {
    for (int i = 0; i < shares; ++i) {
      std::construct_at(&shares_[i].range, Range{static_cast<uint32_t>(count * i / shares),
                                                 static_cast<uint32_t>(count * (i + 1) / shares)});
    }
  }

  void work(int own_share) noexcept {
    try {
      for (int i = 0; i < share_count_; ++i) drain(shares_[(own_share + i) % share_count_].range, i == 0);
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  void rethrow_error() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  struct alignas(8) Range {
    uint32_t begin, end;
  };
  // A union, so that the shares beyond `share_count_` cost nothing to construct.
  union alignas(kCacheLine) Share {
    Share() {}
    std::atomic<Range> range;
  };

  void drain(std::atomic<Range>& share, bool from_front) {
    Range left = share.load(std::memory_order_relaxed);
    while (left.begin < left.end && !failed_.load(std::memory_order_relaxed)) {
      const Range rest = from_front ? Range{left.begin + 1, left.end} : Range{left.begin, left.end - 1};
      if (share.compare_exchange_weak(left, rest, std::memory_order_relaxed)) {
        task_(from_front ? left.begin : rest.end);
        left = share.load(std::memory_order_relaxed);
      }
    }
  }

  FunctionRef<void(int64_t)> task_;
  int share_count_;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;
  std::array<Share, ThreadPool::kMaxThreads> shares_;
};

// A caller hires an idle worker for one job and must dismiss it before the job goes out of scope.
class alignas(kCacheLine) Worker {
 public:
  Worker() : thread_([this] { serve(); }) {}
  ~Worker() {
    state_ = State::stopping;
    has_work_.wake();
    thread_.join();
  }

  bool hire(Job& job, int share) {
    if (!change(State::idle, State::reserved)) return false;
    job_ = &job;
    share_ = share;
    state_ = State::offered;
    ++offers_;
    has_work_.wake();
    return true;
  }

  // A worker that has not begun, as it was asleep or had no core, is not waited for.
  void dismiss() {
    if (change(State::offered, State::idle)) return;
    is_done_.wait_until([this] { return state_ == State::done; });
    state_ = State::idle;
  }

 private:
  enum class State { idle, reserved, offered, working, done, stopping };

  bool change(State from, State to) { return state_.compare_exchange_strong(from, to); }

  void serve() {
    pthread_setname_np(pthread_self(), "thaw-worker");
    const FlushDenormals flush;
    while (state_ != State::stopping) {
      // Any wake-up restarts the spin: an offer that was withdrawn in time is a sign that more will follow.
      const int offers = offers_;
      has_work_.wait_until(
          [&] { return offers_ != offers || state_ == State::offered || state_ == State::stopping; });
      if (!change(State::offered, State::working)) continue;
      job_->work(share_);
      state_ = State::done;
      is_done_.wake();
    }
  }

  std::atomic<State> state_ = State::idle;
  std::atomic<int> offers_ = 0;
  Job* job_ = nullptr;
  int share_ = 0;
  Signal has_work_;
  Signal is_done_;
  std::thread thread_;
};

}  // namespace

int usable_cores() {
  cpu_set_t allowed;
  int64_t cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                       : std::thread::hardware_concurrency();
  cores = std::min(cores, cores_in_quota("/"));
  return static_cast<int>(std::clamp<int64_t>(cores, 1, ThreadPool::kMaxThreads));
}

struct ThreadPool::Crew {
  explicit Crew(int count) : workers(count) {}
  bool is_alive() const { return forks_before == fork_count; }

  int forks_before = fork_count;
  std::vector<Worker> workers;
};

ThreadPool::ThreadPool(int threads) : threads_(threads == 0 ? usable_cores() : threads) {
  require(threads >= 0 && threads <= kMaxThreads, "the number of threads must be from 1 to {}, not {}",
          kMaxThreads, threads);
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++fork_count; });
}

ThreadPool::~ThreadPool() {
  const Crew* crew = crew_;
  if (crew && crew->is_alive()) delete crew;
}

// A crew from before a fork has no threads to join, so it is abandoned.
ThreadPool::Crew& ThreadPool::crew() {
  Crew* seen = crew_.load(std::memory_order_acquire);
  if (seen && seen->is_alive()) return *seen;
  auto fresh = std::make_unique<Crew>(threads_ - 1);
  return crew_.compare_exchange_strong(seen, fresh.get()) ? *fresh.release() : *seen;
}

void ThreadPool::run(int64_t count, FunctionRef<void(int64_t)> task) {
  if (count > UINT32_MAX) panic("a parallel loop has {} tasks", count);
  const int shares = static_cast<int>(std::clamp<int64_t>(count, 1, threads_));
  Job job(count, shares, task);
  std::array<Worker*, kMaxThreads> hired;
  int hired_count = 0;
  for (Worker& worker : crew().workers) {
    if (hired_count + 1 < shares && worker.hire(job, hired_count + 1)) hired[hired_count++] = &worker;
  }
  {
    const Scope nested_loops_run_inline(nullptr);
    job.work(0);
  }
  for (int i = 0; i < hired_count; ++i) hired[i]->dismiss();
  job.rethrow_error();
}

ThreadPool::Scope::Scope(ThreadPool* pool) : previous_(std::exchange(current_pool, pool)) {}
ThreadPool::Scope::~Scope() { current_pool = previous_; }
ThreadPool* ThreadPool::current() { return current_pool; }

}  // namespace thaw::core
