#include "cpu/kernels/weight_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "base/fork_safe_mutex.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "base/shape.h"

namespace thaw::core::cpu {
namespace {

constexpr int64_t kHugePage = 2 << 20;
constexpr int64_t kSlabBytes = 64 << 20;   // of address space
constexpr int64_t kSmallBytes = 64 << 10;  // a model with only such weights should not cost a huge page

// Hands out its memory in order.
struct Slab {
  explicit Slab(int64_t bytes) : memory(allocate_bytes(bytes)), size(bytes) {}
  char* at(int64_t offset) const { return static_cast<char*>(memory.get()) + offset; }

  std::shared_ptr<void> memory;
  int64_t size;
  int64_t used = 0;
  int64_t touched = 0;
};

ForkSafeMutex& slab_mutex() {
  static auto* const mutex = new ForkSafeMutex;  // weights may be freed while the process exits
  return *mutex;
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
  if (size < kSmallBytes) return allocate_bytes(bytes);

  static std::weak_ptr<Slab> current;
  std::unique_lock lock(slab_mutex());
  std::shared_ptr<Slab> slab = current.lock();
  if (!slab || slab->size - slab->used < size) {
    current = slab = std::make_shared<Slab>(std::max(kSlabBytes, round_up(size, kHugePage)));
  }
  const int64_t begin = slab->used;
  const int64_t end = slab->used += size;
  const int64_t first_fresh = slab->touched;
  const int64_t step = kHugePage * std::min(parallel_threads(), 2);
  if (end > slab->touched)
    slab->touched = std::min(slab->size, first_fresh + round_up(end - first_fresh, step));
  const int64_t fresh_pages = (slab->touched - first_fresh) / kHugePage;
  lock.unlock();

  // Two threads that write to one fresh huge page would both clear one. This writes nothing, so it is safe
  // on a page that another caller has been given meanwhile.
  parallel_for(fresh_pages, [&](int64_t page) {
    madvise(slab->at(first_fresh + page * kHugePage), kHugePage, MADV_POPULATE_WRITE);
  });
  return {slab->at(begin), [slab, begin, end](void* /*block*/) { give_back(*slab, begin, end); }};
}

}  // namespace thaw::core::cpu
