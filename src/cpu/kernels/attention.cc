#include "cpu/kernels/attention.h"

#include <algorithm>
#include <array>

#include "base/shape.h"
#include "cpu/kernels/scratch.h"

namespace thaw::core::cpu {
namespace {

constexpr int64_t kPanelKeys = 64;
constexpr int64_t kLineFloats = kCacheLine / sizeof(float);
constexpr int64_t kMostQueriesInPlace = 4;  // that do not repay a copy of the keys and values

// The keys transposed into panels, and the values side by side: in the source, other heads lie between.
void pack(const AttentionHead& head, float* keys, float* values, int64_t value_step) {
  for (int64_t key = 0; key < head.keys; key += kPanelKeys) {
    const int64_t count = std::min(kPanelKeys, head.keys - key);
    float* panel = keys + key * head.depth;
    if (count < kPanelKeys) std::fill_n(panel, kPanelKeys * head.depth, 0.0F);
    simd::transpose({head.k.data + key * head.k.step, head.k.step}, count, head.depth, panel, kPanelKeys);
  }
  if (value_step > head.width) std::fill_n(values, head.keys * value_step, 0.0F);
  simd::scale_rows(head.v, nullptr, head.keys, head.width, values, value_step);
}

void score_by_panels(const simd::PlainProduct& whole, const float* keys) {
  for (int64_t key = 0; key < whole.columns; key += kPanelKeys) {
    simd::multiply_plain({whole.rows,
                          whole.depth,
                          std::min(kPanelKeys, whole.columns - key),
                          whole.a,
                          {keys + key * whole.depth, kPanelKeys},
                          whole.c + key,
                          whole.c_step,
                          true});
  }
}

}  // namespace

void attend(const AttentionHead& head, int64_t first_block, int64_t end_block) {
  const bool packs = head.queries > kMostQueriesInPlace;
  // An odd number of lines, or the rows would compete for the same places in the cache.
  const int64_t score_step = (ceil_div(head.keys, kLineFloats) | 1) * kLineFloats;
  const int64_t value_step = round_up(head.width, kLineFloats);
  const int64_t key_floats = packs ? round_up(head.keys, kPanelKeys) * head.depth : 0;
  const int64_t value_floats = packs ? head.keys * value_step : 0;
  float* const keys = thread_scratch(key_floats + value_floats + kQueryBlock * (score_step + value_step));
  float* const values = keys + key_floats;
  float* const scores = values + value_floats;
  float* const sums = scores + kQueryBlock * score_step;
  if (packs) pack(head, keys, values, value_step);

  for (int64_t row = first_block * kQueryBlock; row < std::min(head.queries, end_block * kQueryBlock);
       row += kQueryBlock) {
    const int64_t rows = std::min(kQueryBlock, head.queries - row);
    const simd::PlainProduct scoring{
        rows,   head.depth, head.keys, {head.q.data + row * head.q.step, head.q.step},
        head.k, scores,     score_step};
    packs ? score_by_panels(scoring, keys) : simd::multiply_transposed(scoring);
    simd::ScoreRule rule = head.rule;
    if (rule.mask.data) rule.mask.data += row * rule.mask.row_step;
    std::array<float, kQueryBlock> inverse_sums;
    simd::weigh_scores(rule, scores, score_step, rows, head.keys, inverse_sums.data());
    simd::multiply_plain({rows,
                          head.keys,
                          head.width,
                          {scores, score_step},
                          packs ? simd::Rows{values, value_step} : head.v,
                          sums,
                          value_step,
                          packs});
    simd::scale_rows({sums, value_step}, inverse_sums.data(), rows, head.width,
                     head.result + row * head.result_step, head.result_step);
  }
}

}  // namespace thaw::core::cpu
