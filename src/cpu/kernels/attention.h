#pragma once

#include "cpu/kernels/simd/products.h"

namespace thaw::core::cpu {

struct AttentionHead {
  int64_t queries = 0, keys = 0;
  int64_t depth = 0;  // of a query or a key
  int64_t width = 0;  // of a value
  simd::Rows q, k, v;
  simd::ScoreRule rule;
  float* result = nullptr;
  int64_t result_step = 0;
};

// Queries are taken this many at a time, so that their scores never leave the cache.
constexpr int64_t kQueryBlock = 24;

// Computes the results of these blocks, on the calling thread.
void attend(const AttentionHead& head, int64_t first_block, int64_t end_block);

}  // namespace thaw::core::cpu
