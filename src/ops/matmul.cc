#include "ops/matmul.h"

#include "base/parallel.h"
#include "ops/broadcast.h"
#include "ops/function_table.h"
#include "ops/widen.h"

namespace thaw::core {
namespace {

// A tile of sums has a fixed size so that it is vectorised, and fits the registers of any processor.
constexpr int kTileRows = 4;
constexpr int kTileColumns = 8;
// Each stretch of this length is summed apart, which keeps long sums accurate.
constexpr int64_t kPanelDepth = 256;
constexpr int64_t kRowsPerTask = 128;

struct Layout {
  Layout(const Shape& shape, bool is_transposed)
      : rows(shape[is_transposed ? -1 : -2]),
        columns(shape[is_transposed ? -2 : -1]),
        row_step(is_transposed ? 1 : columns),
        column_step(is_transposed ? rows : 1) {}

  int64_t rows;
  int64_t columns;
  int64_t row_step;
  int64_t column_step;
};

void infer_matmul(Infer& in) {
  const DType dtype = in.common_dtype(0, 2);
  require_kind(dtype, kNumbers, "a matrix product");
  for (const Shape* shape : {&in.shape(0), &in.shape(1)}) {
    require(!shape->has_rank() || shape->rank() >= 2, "a matrix product cannot take the shape {}", *shape);
  }
  const Layout a(in.shape(0), in.attrs.flag("transpose_a"));
  const Layout b(in.shape(1), in.attrs.flag("transpose_b"));
  require(compatible(a.columns, b.rows),
          "the matrices {} and {} cannot be multiplied: {} columns meet {} rows", in.shape(0), in.shape(1),
          a.columns, b.rows);
  in.result(dtype, broadcast(in.shape(0).slice(0, -2), in.shape(1).slice(0, -2)) + Shape{a.rows, b.columns});
}

// A part of the right matrix, copied to be contiguous.
template <typename T>
struct Panel {
  T values[kPanelDepth][kTileColumns];
  int64_t depth;
  int64_t width;
};

template <int kRows, typename T>
void add_tile(const T* a, const Layout& layout, const Panel<T>& panel, T* product, int64_t product_step) {
  T sums[kRows][kTileColumns] = {};
  for (int64_t i = 0; i < panel.depth; ++i, a += layout.column_step) {
#pragma GCC unroll 4
    for (int row = 0; row < kRows; ++row) {
      const T factor = a[row * layout.row_step];
#pragma GCC unroll 8
      for (int column = 0; column < kTileColumns; ++column)
        sums[row][column] += factor * panel.values[i][column];
    }
  }
  for (int row = 0; row < kRows; ++row) {
    for (int column = 0; column < panel.width; ++column)
      product[row * product_step + column] += sums[row][column];
  }
}

// Computes `rows` rows of up to kTileColumns columns. The pointers are to the first of them.
template <typename T>
void multiply_block(const T* a, const Layout& left, const T* b, const Layout& right, T* product, int64_t rows,
                    int64_t width) {
  for (int64_t row = 0; row < rows; ++row) std::fill_n(product + row * right.columns, width, T(0));
  Panel<T> panel;
  panel.width = width;
  for (int64_t start = 0; start < right.rows; start += kPanelDepth) {
    panel.depth = std::min(kPanelDepth, right.rows - start);
    for (int64_t i = 0; i < panel.depth; ++i) {
      for (int column = 0; column < kTileColumns; ++column) {
        panel.values[i][column] =
            column < width ? b[(start + i) * right.row_step + column * right.column_step] : T(0);
      }
    }
    for (int64_t row = 0; row < rows;) {
      const bool is_whole = rows - row >= kTileRows;
      (is_whole ? add_tile<kTileRows, T> : add_tile<1, T>)(a + row * left.row_step + start * left.column_step,
                                                           left, panel, product + row * right.columns,
                                                           right.columns);
      row += is_whole ? kTileRows : 1;
    }
  }
}

template <typename T>
void multiply(const Tensor& a, const Layout& left, const Tensor& b, const Layout& right, Tensor& product) {
  const Shape batch = product.shape().slice(0, -2);
  const Shape a_batch = a.shape().slice(0, -2);
  const Shape b_batch = b.shape().slice(0, -2);
  const BroadcastWalk walk(batch, {&a_batch, &b_batch});
  const int64_t across = ceil_div(right.columns, kTileColumns);
  const int64_t blocks = ceil_div(left.rows, kRowsPerTask) * across;
  const int64_t cost = std::min(left.rows, kRowsPerTask) * left.columns * 2;
  parallel_ranges(batch.size() * blocks, cost, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t row = task % blocks / across * kRowsPerTask;
      const int64_t column = task % across * kTileColumns;
      walk.walk(task / blocks, task / blocks + 1, [&](int64_t matrix, const auto& offsets, int64_t /*one*/) {
        multiply_block(a.data<T>() + offsets[0] * left.rows * left.columns + row * left.row_step, left,
                       b.data<T>() + offsets[1] * right.rows * right.columns + column * right.column_step,
                       right, product.data<T>() + (matrix * left.rows + row) * right.columns + column,
                       std::min(kRowsPerTask, left.rows - row),
                       std::min<int64_t>(kTileColumns, right.columns - column));
      });
    }
  });
}

}  // namespace

void matmul_into(const Tensor& a, const Tensor& b, Tensor& product, bool transpose_a, bool transpose_b) {
  // Products and sums wrap alike with a sign and without.
  const DType dtype = is_integer(a.dtype()) ? DType::int64 : compute_type(a.dtype());
  write_as(dtype, product, [&](Tensor& wide) {
    dispatch<float, double, int64_t, Complex128>(dtype, [&]<typename T>() {
      multiply<T>(convert(a, dtype), {a.shape(), transpose_a}, convert(b, dtype), {b.shape(), transpose_b},
                  wide);
    });
  });
}

const OpDef op::matmul{
    .name = "MatMul",
    .operands = {2},
    .infer = infer_matmul,
    .reference =
        [](KernelCall& k) {
          matmul_into(k[0], k[1], k.output(), k.attrs.flag("transpose_a"), k.attrs.flag("transpose_b"));
        },
};

Val matmul(Val a, Val b, bool transpose_a, bool transpose_b) {
  return build(op::matmul, {a, b}, {{"transpose_a", transpose_a}, {"transpose_b", transpose_b}});
}

}  // namespace thaw::core
