#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

namespace thaw::core {

// "2G", "2 GB", "512MiB", "1.5g" or a number of bytes. Every unit is a power of 1024.
size_t parse_size(std::string_view text);
// "10", "0.5s", "250ms", "2m" or "1h".
double parse_seconds(std::string_view text);
// Such as "1.5 GiB".
std::string describe_size(size_t bytes);

// A limit on the bytes of the tensors, working memory and packed weights that exist at one time.
class MemoryBudget {
 public:
  // `name` is the option that the user set it with.
  MemoryBudget(size_t most_bytes, std::string name) : most_bytes_(most_bytes), name_(std::move(name)) {}

  // For every thread that is in no Scope; null for none. Not while another thread allocates.
  static void set_for_process(std::shared_ptr<MemoryBudget> budget);

  // What this thread allocates meanwhile counts against `budget`, unless that is null.
  class Scope {
   public:
    explicit Scope(const std::shared_ptr<MemoryBudget>& budget);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    const std::shared_ptr<MemoryBudget>* outer_;
  };

  // Counts `bytes` against this thread's budget while the result exists, or fails. Empty without a budget.
  static std::shared_ptr<void> charge(size_t bytes);

 private:
  bool take(size_t bytes);

  size_t most_bytes_;
  std::string name_;
  std::atomic<size_t> used_bytes_ = 0;
};

// Like allocate_bytes, but counts against no budget: for address space whose parts are charged as they are
// used.
std::shared_ptr<void> reserve_bytes(size_t bytes);
// Frees the blocks that count against the budget and lie idle in any BufferPool.
void release_idle_blocks(const MemoryBudget& budget);

}  // namespace thaw::core
