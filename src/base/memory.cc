#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <unordered_set>
#include <vector>

#include "base/budget.h"
#include "base/error.h"
#include "base/fork_safe_mutex.h"
#include "base/sanitizer.h"

namespace thaw::core {
namespace {

constexpr size_t kSmallBytes = 1 << 10;    // malloc's thread cache serves these faster than any pool
constexpr size_t kPooledBytes = 32 << 10;  // malloc recycles smaller ones well enough
constexpr size_t kHugePage = 2 << 20;
constexpr size_t kLeastCharge = 256;  // what a scalar takes, with its Tensor

void* allocate_aligned(size_t bytes) {
  static const auto machine_bytes = static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  require(bytes <= machine_bytes, "a tensor of {} MB is needed, and this machine has {} MB", bytes >> 20,
          machine_bytes >> 20);
  const size_t alignment = bytes >= kHugePage ? kHugePage : kCacheLine;
  void* block = nullptr;
  require(posix_memalign(&block, alignment, bytes) == 0,
          "out of memory, needing {} MB more; give the process more, or use a smaller input", bytes >> 20);
  // Huge pages mean fewer faults at load and fewer TLB misses while weights stream.
  if (alignment == kHugePage) madvise(block, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return block;
}

struct Block {
  std::unique_ptr<void, void (*)(void*)> data;
  size_t bytes;
  std::shared_ptr<void> charge;  // points to its budget
};

}  // namespace

// The blocks of one pool.
class BlockStock {
 public:
  BlockStock() {
    const std::lock_guard lock(all().mutex);
    all().stocks.insert(this);
  }
  ~BlockStock() {
    const std::lock_guard lock(all().mutex);
    all().stocks.erase(this);
  }
  BlockStock(const BlockStock&) = delete;
  BlockStock& operator=(const BlockStock&) = delete;

  static void release_all(const MemoryBudget& budget) {
    const std::lock_guard lock(all().mutex);
    for (BlockStock* stock : all().stocks) stock->release(budget);
  }

  Block take(size_t bytes) {
    if (std::optional<Block> block = take_idle(bytes)) return std::move(*block);
    // Without the lock, as a full budget releases the idle blocks of this pool too.
    std::shared_ptr<void> charge = MemoryBudget::charge(bytes);
    Block block{{allocate_aligned(bytes), std::free}, bytes, std::move(charge)};
    const std::lock_guard lock(mutex_);
    lent_bytes_ += bytes;
    most_lent_bytes_ = std::max(most_lent_bytes_, lent_bytes_);
    // Sizes that have gone out of use must not pile up.
    while (idle_bytes_ > 2 * most_lent_bytes_) {
      idle_bytes_ -= idle_.front().bytes;
      idle_.erase(idle_.begin());
    }
    return block;
  }

  void put_back(Block block) {
    const std::lock_guard lock(mutex_);
    lent_bytes_ -= block.bytes;
    idle_bytes_ += block.bytes;
    idle_.push_back(std::move(block));
  }

 private:
  struct Register {
    ForkSafeMutex mutex;
    std::unordered_set<BlockStock*> stocks;
  };

  static Register& all() {
    static auto* const known = new Register;  // pools may end while the process exits
    return *known;
  }

  std::optional<Block> take_idle(size_t bytes) {
    const std::lock_guard lock(mutex_);
    // The newest block that fits is the likeliest to be in the cache.
    const auto found = std::find_if(idle_.rbegin(), idle_.rend(), [&](const Block& block) {
      return block.bytes >= bytes && block.bytes <= bytes + bytes / 2;
    });
    if (found == idle_.rend()) return std::nullopt;
    Block block = std::move(*found);
    idle_.erase(std::next(found).base());
    idle_bytes_ -= block.bytes;
    lent_bytes_ += block.bytes;
    return block;
  }

  void release(const MemoryBudget& budget) {
    const std::lock_guard lock(mutex_);
    std::erase_if(idle_, [&](const Block& block) { return block.charge.get() == &budget; });
    idle_bytes_ = 0;
    for (const Block& block : idle_) idle_bytes_ += block.bytes;
  }

  ForkSafeMutex mutex_;
  std::vector<Block> idle_;  // oldest first
  size_t idle_bytes_ = 0;
  size_t lent_bytes_ = 0;
  size_t most_lent_bytes_ = 0;
};

std::shared_ptr<void> allocate_bytes(size_t bytes) {
  std::shared_ptr<void> charge = MemoryBudget::charge(std::max(bytes, kLeastCharge));
  std::shared_ptr<void> block = reserve_bytes(bytes);
  if (!charge) return block;
  void* data = block.get();
  return {std::make_shared<std::pair<decltype(charge), decltype(block)>>(std::move(charge), std::move(block)),
          data};
}

std::shared_ptr<void> reserve_bytes(size_t bytes) {
  if (bytes <= kSmallBytes && !kIsSanitized) {
    return std::make_shared_for_overwrite<std::max_align_t[]>(bytes / sizeof(std::max_align_t) + 1);
  }
  return {allocate_aligned(bytes), std::free};
}

void release_idle_blocks(const MemoryBudget& budget) { BlockStock::release_all(budget); }

BufferPool::BufferPool() : stock_(std::make_shared<BlockStock>()) {}

std::shared_ptr<void> BufferPool::allocate(size_t bytes) const {
  if (bytes < kPooledBytes || kIsSanitized) return allocate_bytes(bytes);
  Block block = stock_->take(bytes);
  return {block.data.release(), [pool = std::weak_ptr(stock_), size = block.bytes,
                                 charge = std::move(block.charge)](void* data) mutable {
            Block returned{{data, std::free}, size, std::move(charge)};
            if (const auto stock = pool.lock()) stock->put_back(std::move(returned));
          }};
}

}  // namespace thaw::core
