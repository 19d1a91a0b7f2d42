#pragma once

#include <atomic>
#include <cstdint>

#include "base/function_ref.h"

namespace thaw::core {

// The cores that this process may use, by its affinity mask and its cgroup's quota.
int usable_cores();

// The threads behind `parallel_for`. They start on first use (again in the child after a fork), spin briefly
// between loops and then sleep. Any number of callers may share a pool: each gets the workers that are idle.
class ThreadPool {
 public:
  static constexpr int kMaxThreads = 256;

  // `threads` counts the caller; 0 means usable_cores().
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int threads() const { return threads_; }
  void run(int64_t count, FunctionRef<void(int64_t)> task);

  // While it lives, the calling thread's parallel loops use `pool`.
  class Scope {
   public:
    explicit Scope(ThreadPool* pool);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    ThreadPool* previous_;
  };
  static ThreadPool* current();

 private:
  struct Crew;
  Crew& crew();

  int threads_;
  std::atomic<Crew*> crew_ = nullptr;
};

}  // namespace thaw::core
