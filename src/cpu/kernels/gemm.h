#pragma once

#include <array>
#include <span>

#include "cpu/kernels/activation.h"
#include "cpu/kernels/packed.h"

namespace thaw::core::cpu {

// Where the rows of A and of C start: at the points of a grid, such as batch, depth, height and width.
struct RowGrid {
  struct Dimension {
    int64_t size = 1;
    int64_t a_step = 0;
    int64_t c_step = 0;
  };
  std::array<Dimension, 4> dimensions;

  static RowGrid of_matrix(int64_t rows, int64_t a_step, int64_t c_step) {
    return {{{{}, {}, {}, {rows, a_step, c_step}}}};
  }
};

inline constexpr std::array<int64_t, 1> kOneSegment{0};

// C = epilogue(A B), for each packed matrix B in turn: the groups of a convolution. They write neighbouring
// columns of C.
struct Product {
  const float* a = nullptr;
  float* c = nullptr;
  RowGrid rows;
  // A row of A is these runs of equal length, by their offsets from its start.
  std::span<const int64_t> segments = kOneSegment;
  int64_t a_matrix_step = 0;
  Epilogue epilogue;
};

// The sums are made in an order that does not depend on the number of threads.
void multiply(const Product& product, const PackedMatrices& b);

}  // namespace thaw::core::cpu
