#pragma once

#include <cstdint>
#include <span>

#include "cpu/kernels/activation.h"
#include "cpu/kernels/geometry.h"

// The innermost loops. Each call goes to the code for the best instruction set that the CPU has. None of them
// reads or writes past the elements that it is given, unless it says that a row is padded to whole vectors.

namespace thaw::core::cpu::simd {

struct Target {
  const char* name;
  int64_t lanes;          // floats in a vector
  int64_t panel_vectors;  // the widest panel that the registers hold a tile of
};
Target target();

constexpr int kTileRows = 6;

// C = A B for some rows of A and one panel of B. A row of A is several segments, found by their offsets from
// the row's start: that is all that a convolution needs to read its taps in place.
struct PanelProduct {
  int64_t rows = 0;
  const float* a = nullptr;
  const int64_t* a_rows = nullptr;  // offsets
  const int64_t* segments = nullptr;
  int64_t segment_count = 0;
  int64_t segment_depth = 0;
  const float* b = nullptr;  // rows of `columns`, padded to whole vectors
  int64_t columns = 0;
  float* c = nullptr;
  const int64_t* c_rows = nullptr;  // offsets
  bool accumulates = false;         // start from C, not from the bias
  Epilogue epilogue;
  // The weights that come next, to be brought into the cache meanwhile.
  const float* upcoming = nullptr;
  int64_t upcoming_size = 0;
};
void multiply_panel(const PanelProduct& product);

// to[row][column] = from[row][column] * scale[column], with the rows of `to` padded to whole vectors.
// `scale` may be null.
void pack_panel(const float* from, int64_t row_step, int64_t rows, int64_t columns, const float* scale,
                float* to);

// Winograd's F(tile x tile, 3 x 3), for a tile of 2 or 4. The transformed side of each function has
// (tile + 2)^2 positions, `position_step` apart, each a row of channels padded to whole vectors.
struct Patch {
  int64_t offset;                                       // of the first pixel, which may be outside the image
  int8_t first_row, end_row, first_column, end_column;  // the part that is inside
};
struct PatchTransform {
  int tile = 0;
  const Patch* patches = nullptr;
  int64_t count = 0;
  int64_t row_step = 0;  // of the image
  int64_t pixel_step = 0;
  int64_t channels = 0;
  int64_t patch_step = 0;  // on the transformed side
  int64_t position_step = 0;
};
void winograd_input(const PatchTransform& transform, const float* image, float* transformed);
void winograd_output(const PatchTransform& transform, const float* transformed, float* image,
                     const Epilogue& epilogue);
// Like pack_panel for each position, from a filter whose nine taps are `tap_step` apart.
void winograd_filter(int tile, const float* filter, int64_t tap_step, int64_t row_step, int64_t rows,
                     int64_t columns, const float* scale, float* to, int64_t position_step);

// One output row of a window that treats each channel alone.
struct WindowRow {
  struct Source {
    const float* pixels;
    int64_t first_tap;
  };
  const Source* sources = nullptr;  // the input rows that the window touches
  int64_t source_count = 0;
  Axis axis;
  int64_t channels = 0;
  float* output = nullptr;
};
// `weights` has a row for each tap, padded to whole vectors.
void depthwise_row(const WindowRow& row, const float* weights, const Epilogue& epilogue);
// Zeros fill up a window that has fewer than `least_taps` inside the input.
void max_pool_row(const WindowRow& row, int64_t least_taps);
void average_pool_row(const WindowRow& row, int64_t least_taps);

// `from` may be `to`.
void activate(const Activation& activation, const float* from, float* to, int64_t count);
// The same for the rows at these offsets.
void activate_rows(const Activation& activation, const float* from, float* to, std::span<const int64_t> rows,
                   int64_t columns);

enum class Arithmetic : uint8_t { add, sub, mul, div, minimum, maximum };
struct Operand {
  const float* data;
  int64_t row_step;
  bool repeats;  // one value for the whole row
};
void combine(Arithmetic function, Operand a, Operand b, float* to, int64_t rows, int64_t columns);

// `if_true` where the condition is not zero.
void select(Operand condition, Operand if_true, Operand if_false, float* to, int64_t rows, int64_t columns);

// Each result is a sum over `divisor`. Long sums are added in blocks, which keeps them accurate.
void sum_rows(const float* from, int64_t rows, int64_t columns, float divisor, float* to);
void sum_columns(const float* from, int64_t row_step, int64_t rows, int64_t columns, float divisor,
                 float* to);
// NaN if any element is.
void max_rows(const float* from, int64_t rows, int64_t columns, float* to);

struct Normalization {
  const float* scale;
  const float* offset;
  float epsilon;
  bool centers;
};
void normalize_rows(const Normalization& how, const float* from, int64_t rows, int64_t columns, float* to);
void softmax_rows(const float* from, int64_t rows, int64_t columns, float* to);

}  // namespace thaw::core::cpu::simd
