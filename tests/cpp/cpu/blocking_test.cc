#include <gtest/gtest.h>

#include <cstring>

#include "cpu/kernels/split.h"
#include "cpu/kernels/weight_memory.h"

namespace thaw::core::cpu {
namespace {

TEST(Split, GivesEachOfManyThreadsATask) {
  struct Layer {
    int64_t rows, depth, columns;
  };
  for (const auto& [rows, depth, columns] :
       {Layer{3136, 64, 64}, {784, 512, 128}, {196, 1024, 256}, {196, 256, 1024}, {49, 4608, 512}}) {
    for (const int64_t threads : {1, 2, 3, 8, 24, 64}) {
      const Split split = split_product(rows, PackedMatrices(1, depth, columns), threads);
      EXPECT_GE(split.row_blocks * split.panel_blocks, threads) << rows << " rows, " << threads << " threads";
      EXPECT_LE(rows, split.row_blocks * kMostRows);
    }
  }
}

TEST(WeightMemory, KeepsBlocksWholeWhileTheirNeighboursComeAndGo) {
  constexpr size_t kBytes = 300'001;
  std::vector<std::shared_ptr<void>> blocks(12);
  for (int step = 0; step < 60; ++step) {
    const int i = step * step % 13 % 12;
    blocks[i].reset();
    blocks[i] = allocate_weights(kBytes);
    std::memset(blocks[i].get(), i + 1, kBytes);
  }
  for (size_t i = 0; i < blocks.size(); ++i) {
    const auto* bytes = static_cast<const char*>(blocks[i].get());
    if (!bytes) continue;
    EXPECT_EQ(std::count(bytes, bytes + kBytes, i + 1), kBytes);
  }
}

}  // namespace
}  // namespace thaw::core::cpu
