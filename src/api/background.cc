#include "api/background.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <system_error>
#include <thread>

#include "base/error.h"
#include "base/thread_pool.h"

namespace thaw::core {
namespace {

constexpr std::chrono::seconds kIdleLife{5};

thread_local bool is_background_thread = false;

class Background {
 public:
  void submit(const void* lane, std::function<void()> work) {
    std::unique_lock lock(mutex_);
    if (is_closing) {
      lock.unlock();
      return work();
    }
    if (const auto busy = lanes_.find(lane); busy != lanes_.end()) {
      return busy->second.push_back({lane, std::move(work)});
    }
    if (std::ssize(ready_) >= idle_ && threads_ < most_threads_) start_thread();
    ready_.push_back({lane, std::move(work)});
    if (lane) lanes_[lane];
    has_work_.notify_one();
  }

  void close() {
    std::unique_lock lock(mutex_);
    is_closing = true;
    has_work_.notify_all();
    // A task that calls `exit` would wait for itself.
    if (!is_background_thread) has_ended_.wait(lock, [this] { return threads_ == 0; });
  }

  std::atomic<bool> is_closing = false;

 private:
  struct Task {
    const void* lane;
    std::function<void()> work;
  };

  void start_thread() {
    try {
      std::thread([this] { serve(); }).detach();
      ++threads_;
    } catch (const std::system_error& error) {
      if (threads_ == 0) panic("cannot start a thread: {}", error.what());
    }
  }

  void serve() {
    pthread_setname_np(pthread_self(), "thaw-async");
    is_background_thread = true;
    std::unique_lock lock(mutex_);
    while (wait_for_task(lock)) {
      Task task = std::move(ready_.front());
      ready_.pop_front();
      lock.unlock();
      task.work();
      task.work = nullptr;  // it may hold the last reference to a model
      lock.lock();
      if (task.lane) advance(task.lane);
    }
    --threads_;
    has_ended_.notify_all();
  }

  bool wait_for_task(std::unique_lock<std::mutex>& lock) {
    ++idle_;
    has_work_.wait_for(lock, kIdleLife, [this] { return !ready_.empty() || is_closing; });
    --idle_;
    return !ready_.empty();
  }

  void advance(const void* lane) {
    std::deque<Task>& waiting = lanes_.at(lane);
    if (waiting.empty()) {
      lanes_.erase(lane);
      return;
    }
    ready_.push_back(std::move(waiting.front()));
    waiting.pop_front();
  }

  const int most_threads_ = usable_cores();
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_ended_;
  std::deque<Task> ready_;
  std::map<const void*, std::deque<Task>> lanes_;  // each has a task ready or running, and these after it
  int threads_ = 0;
  int idle_ = 0;
};

// Never freed: a child abandons its parent's, whose threads it does not have.
std::atomic<Background*> current = nullptr;
[[maybe_unused]] const int kRegistered = pthread_atfork(nullptr, nullptr, [] { current = nullptr; });

Background& background() {
  Background* seen = current;
  if (seen) return *seen;
  auto fresh = std::make_unique<Background>();
  return current.compare_exchange_strong(seen, fresh.get()) ? *fresh.release() : *seen;
}

struct CloseAtExit {
  ~CloseAtExit() { close_background(); }
};

}  // namespace

void run_in_background(const void* lane, std::function<void()> task) {
  static const CloseAtExit with_statics;
  if (gettid() == getpid()) {
    // The main thread's own objects go before every static one, even those that a run makes later.
    thread_local const CloseAtExit before_statics;
  }
  background().submit(lane, std::move(task));
}

bool is_background_closing() { return background().is_closing; }

void close_background() { background().close(); }

}  // namespace thaw::core
