#include "cpu/kernels/split.h"

#include "base/shape.h"
#include "cpu/kernels/caches.h"
#include "cpu/kernels/simd/api.h"

namespace thaw::core::cpu {
namespace {

constexpr int64_t kCachedWeights = 32 << 10;  // up to this many, reading the weights again costs nothing
constexpr int64_t kRowsToHideMemory = 72;     // with fewer, weights cannot arrive as fast as they are used
constexpr int64_t kTasksPerThread = 4;

}  // namespace

// Rows are split first: a thread then reads the rows that it wrote in the layer before.
Split split_product(int64_t rows, const PackedMatrices& b, int64_t threads) {
  const int64_t weights = b.count() * b.matrix_size();
  const int64_t least_rows = weights <= kCachedWeights ? 2 * simd::kTileRows : kRowsToHideMemory;
  // The rows of A and C stay in the cache while the panels pass.
  const int64_t most_rows =
      std::clamp(second_level_floats() / 4 / (std::min(b.depth(), kMostDepth) + b.columns() / 2),
                 2 * least_rows, kMostRows);
  Split split{ceil_div(rows, most_rows), 1};
  if (threads == 1) return split;
  const int64_t wanted = threads * kTasksPerThread;
  const int64_t row_blocks =
      round_up(std::max(split.row_blocks, weights <= kCachedWeights ? wanted : 1), threads);
  split.row_blocks = std::max(split.row_blocks, std::min(row_blocks, rows / least_rows / threads * threads));
  split.panel_blocks = std::min(b.count() * b.panel_count(), ceil_div(2 * wanted, split.row_blocks));
  if (split.row_blocks >= wanted) split.panel_blocks = 1;
  // Reading the weights once more is better than leaving a thread idle.
  const int64_t least_tasks = threads > 2 ? 2 * threads : threads;
  if (split.row_blocks * split.panel_blocks < least_tasks) {
    const int64_t for_all = least_tasks / split.panel_blocks;
    split.row_blocks = std::max(split.row_blocks, std::min(for_all, ceil_div(rows, simd::kTileRows)));
  }
  return split;
}

}  // namespace thaw::core::cpu
