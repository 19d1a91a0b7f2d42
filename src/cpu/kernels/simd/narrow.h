#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/kernels/activation.h"
#include "cpu/kernels/geometry.h"

// The innermost loops for 8-bit activations, and for weights of 8 or 16 bits. Integer sums are exact, and
// what follows them is never contracted, so every instruction set gives the same bits.

namespace thaw::core::cpu::simd {

// What one step of a product reads: a word of 4 bytes from each row of A, and a row of B.
enum class Step : uint8_t {
  unsigned_quads,  // 4 uint8, and 4 int8 for each column: x86 with VNNI
  signed_quads,    // 4 int8, and the same: Arm with dot products
  pairs,           // 2 int16, and 2 int16 for each column; x86's product of bytes would saturate
  channels,        // a uint8 for each column, up to whole vectors, and an int32 for each column
  halves,          // a float, and a float16 for each column
};

// The one of the first three that this CPU has.
Step int8_step();
// For tests: false makes that `pairs`.
void allow_dot_products(bool allows);

// activation(sum * scale + bias + residual). Levels are then rounded; their activation is a clamp within 0
// and 255.
struct NarrowEpilogue {
  const float* scale = nullptr;
  const float* bias = nullptr;
  // At most one of each two; all are laid out alike.
  const float* residual = nullptr;
  const uint8_t* residual_levels = nullptr;
  float* output = nullptr;
  uint8_t* output_levels = nullptr;
  float residual_scale = 1;  // of levels
  Activation activation;
};

// Some rows of A times one panel of B. Offsets into A are in bytes.
struct NarrowPanel {
  Step step = Step::pairs;
  int64_t rows = 0;
  const std::byte* a = nullptr;
  const int64_t* a_rows = nullptr;
  const int64_t* segments = nullptr;
  int64_t segment_count = 0;
  int64_t segment_steps = 0;
  // Its rows are padded to whole vectors. With integers, the first holds the columns' sums, and each result
  // starts from `a_offset` times that.
  const std::byte* b = nullptr;
  int32_t a_offset = 0;
  int64_t columns = 0;
  int64_t first_row = 0;  // in the output
  int64_t first_column = 0;
  int64_t row_length = 0;
  const NarrowEpilogue* epilogue = nullptr;
  // The weights that come next, to be brought into the cache meanwhile.
  const std::byte* upcoming = nullptr;
  int64_t upcoming_bytes = 0;
};
void multiply_narrow_panel(const NarrowPanel& panel);

// One output row of a pool over levels. An average is rounded to a level.
struct LevelPoolRow {
  bool averages = false;
  const uint8_t* const* sources = nullptr;  // the input rows that the window touches
  int64_t source_count = 0;
  Axis axis;
  int64_t channels = 0;
  uint8_t* output = nullptr;
};
void pool_level_row(const LevelPoolRow& row);

void quantize(const float* from, float scale, int zero_point, uint8_t* to, int64_t count);
void dequantize(const uint8_t* from, float scale, int zero_point, float* to, int64_t count);

}  // namespace thaw::core::cpu::simd
