#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "serve/batch.h"
#include "serve/service.h"

namespace thaw::core::serve {

// A request that was admitted, with its body.
struct Job {
  Admission admission;
  Request request;
  Clock::time_point deadline;
  std::function<void(Response)> answer;  // called at most once, on a worker's thread
  std::shared_ptr<std::atomic<bool>> has_started = std::make_shared<std::atomic<bool>>(false);
  std::atomic<bool> is_withdrawn = false;
};

// The threads of a service: those that run requests from a bounded queue, and one that watches for versions.
class Workers {
 public:
  explicit Workers(Service& service);
  // Interrupts what runs, and drops what waits.
  ~Workers();

  // False if the queue is full.
  bool submit(std::shared_ptr<Job> job);
  // Nobody waits for it any more: it leaves the queue, or its run is stopped.
  void withdraw(const std::shared_ptr<Job>& job);

 private:
  void work();
  void watch(Clock::duration interval);
  std::shared_ptr<Job> take(bool waits);
  std::optional<Batch::Member> decode(const std::shared_ptr<Job>& job);
  void stop();

  Service& service_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_stopped_;
  std::deque<std::shared_ptr<Job>> queue_;
  std::atomic<bool> is_stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace thaw::core::serve
