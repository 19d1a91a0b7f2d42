#pragma once

#include "cpu/kernels/simd/api.h"

// The innermost loops of products that are too small or too short-lived to repay packing, and of attention.

namespace thaw::core::cpu::simd {

// A row-major matrix.
struct Rows {
  const float* data = nullptr;
  int64_t step = 0;
};

// C = A B + bias + addend. Given three rows or more, a row's sums do not depend on how many.
struct PlainProduct {
  int64_t rows = 0, depth = 0, columns = 0;
  Rows a, b;
  float* c = nullptr;
  int64_t c_step = 0;
  bool b_is_padded = false;     // to whole vectors
  const float* bias = nullptr;  // may be null, like the addend's data
  Rows addend;
};
constexpr int64_t kLeastRowsOfBlock = 3;
void multiply_plain(const PlainProduct& product);
// B has a row for each column of C.
void multiply_transposed(const PlainProduct& product);

void transpose(Rows from, int64_t rows, int64_t columns, float* to, int64_t to_step);

// Turns each row of scores into exp(score * scale + mask - the largest of those), and gives the inverse of
// its sum. With `fills`, the mask is not added: where it is zero, the scaled score is `fill`.
struct ScoreRule {
  float scale = 1;
  Operand mask{};  // its data may be null
  bool fills = false;
  float fill = 0;
};
void weigh_scores(const ScoreRule& rule, float* scores, int64_t row_step, int64_t rows, int64_t columns,
                  float* inverse_sums);
// to[row] = from[row] * factors[row], or a copy without factors.
void scale_rows(Rows from, const float* factors, int64_t rows, int64_t columns, float* to, int64_t to_step);

}  // namespace thaw::core::cpu::simd
