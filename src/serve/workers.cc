#include "serve/workers.h"

namespace thaw::core::serve {

Workers::Workers(Service& service) : service_(service) {
  const Options& options = service.options();
  try {
    for (int i = 0; i < options.streams; ++i) threads_.emplace_back([this] { work(); });
    if (options.poll_interval)
      threads_.emplace_back([this, every = *options.poll_interval] { watch(every); });
  } catch (...) {
    stop();
    throw;
  }
}

Workers::~Workers() { stop(); }

void Workers::stop() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  has_work_.notify_all();
  has_stopped_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

bool Workers::submit(std::shared_ptr<Job> job) {
  {
    const std::lock_guard lock(mutex_);
    if (queue_.size() >= service_.options().queue_length) return false;
    queue_.push_back(std::move(job));
    service_.metrics().queued_requests = std::ssize(queue_);
  }
  has_work_.notify_one();
  return true;
}

void Workers::withdraw(const std::shared_ptr<Job>& job) {
  job->is_withdrawn = true;
  const std::lock_guard lock(mutex_);
  std::erase(queue_, job);
  service_.metrics().queued_requests = std::ssize(queue_);
}

// Null if there is none to take.
std::shared_ptr<Job> Workers::take(bool waits) {
  std::unique_lock lock(mutex_);
  if (waits) has_work_.wait(lock, [&] { return is_stopping_ || !queue_.empty(); });
  if (is_stopping_ || queue_.empty()) return nullptr;
  std::shared_ptr<Job> job = std::move(queue_.front());
  queue_.pop_front();
  service_.metrics().queued_requests = std::ssize(queue_);
  return job;
}

// Nothing if the job needs no run. The member keeps the job, and so the call's version, alive.
std::optional<Batch::Member> Workers::decode(const std::shared_ptr<Job>& job) {
  if (Clock::now() >= job->deadline) return std::nullopt;  // its connection answers that
  *job->has_started = true;
  try {
    return Batch::Member{
        decode_call(*job->admission.version, job->admission.route, std::move(job->request)),
        [this, job] { return is_stopping_ || job->is_withdrawn || Clock::now() >= job->deadline; },
        job->answer};
  } catch (...) {
    job->answer(current_error());
    return std::nullopt;
  }
}

// A batch is made of what is waiting already, so no request is held back for company.
void Workers::work() {
  std::optional<Batch::Member> next;
  while (!is_stopping_) {
    try {
      if (!next) {
        if (const std::shared_ptr<Job> job = take(true)) next = decode(job);
        continue;
      }
      Batch batch(*std::exchange(next, std::nullopt));
      while (!next && batch.has_room()) {
        const std::shared_ptr<Job> job = take(false);
        if (!job) break;
        next = decode(job);
        if (!next) break;  // or a flood of bad requests could hold the batch back
        if (batch.takes(next->call)) batch.add(*std::exchange(next, std::nullopt));
      }
      if (batch.size() > 1) {
        ++service_.metrics().batches;
        service_.metrics().batched_requests += static_cast<int64_t>(batch.size());
      }
      batch.run();
    } catch (const std::bad_alloc&) {
      // Not even an error could be sent. Those connections answer at their deadline.
    }
  }
}

void Workers::watch(Clock::duration interval) {
  while (true) {
    {
      std::unique_lock lock(mutex_);
      if (has_stopped_.wait_for(lock, interval, [&] { return is_stopping_.load(); })) return;
    }
    try {
      service_.versions().refresh([&] { return is_stopping_.load(); });
    } catch (const std::exception& error) {
      service_.options().log(fmt::format("cannot look for versions: {}", error.what()));
    }
  }
}

}  // namespace thaw::core::serve
