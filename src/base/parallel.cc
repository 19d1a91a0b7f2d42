#include "base/parallel.h"

#include <algorithm>

#include "base/thread_pool.h"

namespace thaw::core {
namespace {

constexpr double kLeastCostOfARange = 1 << 14;  // less work than this takes longer to hand over than to do
constexpr int kRangesPerThread = 4;             // leaves something to steal from a thread that falls behind

}  // namespace

int parallel_threads() {
  const ThreadPool* pool = ThreadPool::current();
  return pool ? pool->threads() : 1;
}

void parallel_for(int64_t count, FunctionRef<void(int64_t)> task) {
  if (count > 1 && parallel_threads() > 1) return ThreadPool::current()->run(count, task);
  for (int64_t i = 0; i < count; ++i) task(i);
}

void parallel_ranges(int64_t count, int64_t cost, FunctionRef<void(int64_t, int64_t)> task) {
  if (count <= 0) return;
  const double worthwhile = static_cast<double>(count) * static_cast<double>(cost) / kLeastCostOfARange;
  const int threads = worthwhile < 2 ? 1 : parallel_threads();
  if (threads == 1) return task(0, count);
  int64_t ranges =
      std::min(count, static_cast<int64_t>(std::min<double>(worthwhile, threads * kRangesPerThread)));
  if (ranges > threads) ranges -= ranges % threads;
  parallel_for(ranges, [&](int64_t i) { task(count * i / ranges, count * (i + 1) / ranges); });
}

}  // namespace thaw::core
