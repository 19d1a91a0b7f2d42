#include "cpu/kernels/weight_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

#include "base/budget.h"
#include "base/fork_safe_mutex.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "base/sanitizer.h"
#include "base/shape.h"

namespace thaw::core::cpu {
namespace {

constexpr int64_t kHugePage = 2 << 20;
constexpr int64_t kSlabBytes = 64 << 20;  // of address space
// Huge pages make a large model 7% faster. But a virtual machine that has handed its free huge pages back to
// the host takes ten times as long to fault one in as the small pages that it still has. So the first weights
// start on small pages, and are moved once the first answer is likely to be out. A small model gains nothing.
constexpr int64_t kBytesOnSmallPages = 48 << 20;
constexpr int64_t kLeastBytesToMove = 16 << 20;
constexpr std::chrono::milliseconds kDelayOfMove{250};
constexpr int kAdviceToCollapse = 25;  // MADV_COLLAPSE, which the headers of Linux before 6.1 lack
constexpr int64_t kSmallStep = 256 << 10;
constexpr int64_t kSmallBytes = 64 << 10;

// Hands out its memory in order.
struct Slab {
  Slab(int64_t bytes, int64_t on_small_pages)
      : memory(reserve_bytes(bytes)), size(bytes), first_huge(on_small_pages) {
    madvise(memory.get(), first_huge, MADV_NOHUGEPAGE);
  }
  int64_t fault_step(int64_t offset) const { return offset < first_huge ? kSmallStep : kHugePage; }
  char* at(int64_t offset) const { return static_cast<char*>(memory.get()) + offset; }

  std::shared_ptr<void> memory;
  int64_t size;
  int64_t first_huge;
  int64_t used = 0;
  int64_t touched = 0;
  bool is_moving = false;
};

ForkSafeMutex& slab_mutex() {
  static auto* const mutex = new ForkSafeMutex;  // weights may be freed while the process exits
  return *mutex;
}

void move_to_huge_pages(const std::weak_ptr<Slab>& weak) {
  std::this_thread::sleep_for(kDelayOfMove);
  const std::shared_ptr<Slab> slab = weak.lock();
  if (!slab) return;
  std::unique_lock lock(slab_mutex());
  const int64_t bytes = std::min(slab->touched, slab->first_huge) / kHugePage * kHugePage;
  lock.unlock();
  madvise(slab->at(0), bytes, MADV_HUGEPAGE);
  // One at a time, as a call holds up the process's other changes to its memory map.
  for (int64_t offset = 0; offset < bytes; offset += kHugePage)
    madvise(slab->at(offset), kHugePage, kAdviceToCollapse);
}

// Weights that are packed on every run come and go at the end of the slab, and keep their pages.
void give_back(Slab& slab, int64_t begin, int64_t end) {
  const std::lock_guard lock(slab_mutex());
  if (end == slab.used) {
    slab.used = begin;
    return;
  }
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t first = round_up(begin, page);
  if (end - first >= page) madvise(slab.at(first), (end - first) / page * page, MADV_DONTNEED);
}

}  // namespace

std::shared_ptr<void> allocate_weights(size_t bytes) {
  const int64_t size = round_up(static_cast<int64_t>(bytes), kCacheLine);
  if (size < kSmallBytes || kIsSanitized) return allocate_bytes(bytes);

  const std::shared_ptr<void> charge = MemoryBudget::charge(bytes);
  static std::weak_ptr<Slab> current;
  std::unique_lock lock(slab_mutex());
  std::shared_ptr<Slab> slab = current.lock();
  if (!slab || slab->size - slab->used < size) {
    current = slab = std::make_shared<Slab>(std::max(kSlabBytes, round_up(size, kHugePage)),
                                            slab ? 0 : kBytesOnSmallPages);
  }
  const int64_t begin = slab->used;
  const int64_t end = slab->used += size;
  Ints fresh;  // a step for each of two threads, at the least
  while (slab->touched < slab->size &&
         (slab->touched < end || fresh.size() % std::min(parallel_threads(), 2) != 0)) {
    fresh.push_back(slab->touched);
    slab->touched += slab->fault_step(slab->touched);
  }
  const bool starts_move =
      slab->first_huge > 0 && slab->touched > kLeastBytesToMove && !std::exchange(slab->is_moving, true);
  lock.unlock();
  if (starts_move) std::thread(move_to_huge_pages, std::weak_ptr(slab)).detach();

  // Two threads that write to one fresh huge page would both clear one. This writes nothing, so it is safe
  // on a page that another caller has been given meanwhile.
  parallel_for(std::ssize(fresh), [&](int64_t i) {
    madvise(slab->at(fresh[i]), slab->fault_step(fresh[i]), MADV_POPULATE_WRITE);
  });
  return {slab->at(begin), [slab, begin, end, charge](void* /*block*/) { give_back(*slab, begin, end); }};
}

}  // namespace thaw::core::cpu
