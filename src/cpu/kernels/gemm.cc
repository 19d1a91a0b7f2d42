#include "cpu/kernels/gemm.h"

#include "base/parallel.h"
#include "base/shape.h"
#include "cpu/kernels/simd/api.h"
#include "cpu/kernels/split.h"

namespace thaw::core::cpu {
namespace {

constexpr double kLeastSharedWork = 1 << 16;  // multiplications

// The offsets of `count` rows from `first` on.
void find_rows(const RowGrid& grid, int64_t first, int64_t count, int64_t* a_rows, int64_t* c_rows) {
  const RowGrid::Dimension inner = grid.dimensions.back();
  for (int64_t done = 0; done < count;) {
    int64_t a = 0;
    int64_t c = 0;
    int64_t rest = first + done;
    const int64_t run = std::min(count - done, inner.size - rest % inner.size);
    for (auto dimension = grid.dimensions.rbegin(); rest > 0; ++dimension) {
      a += rest % dimension->size * dimension->a_step;
      c += rest % dimension->size * dimension->c_step;
      rest /= dimension->size;
    }
    for (const int64_t end = done + run; done < end; ++done, a += inner.a_step, c += inner.c_step) {
      a_rows[done] = a;
      c_rows[done] = c;
    }
  }
}

// Goes down one panel in passes of at most kMostDepth: several whole segments, or a part of one.
// `pass` has the rows set already. The panel that will follow is `next`.
void run_panel(const Product& product, const PackedMatrices& b, int64_t matrix, int64_t panel,
               const float* next, simd::PanelProduct& pass) {
  const int64_t column = matrix * b.columns() + b.first_column(panel);
  const int64_t padded_width = b.padded_width(panel);
  const int64_t segment_count = std::ssize(product.segments);
  const int64_t depth = b.depth() / segment_count;
  const int64_t depth_step =
      depth <= kMostDepth ? depth : round_up(ceil_div(depth, ceil_div(depth, kMostDepth)), 16);
  const int64_t segment_step = std::max<int64_t>(1, kMostDepth / depth);
  const Epilogue& epilogue = product.epilogue;
  pass.b = b.panel(matrix, panel);
  pass.columns = b.width(panel);
  pass.c = product.c + column;
  for (int64_t segment = 0; segment < segment_count; segment += segment_step) {
    pass.segments = &product.segments[segment];
    pass.segment_count = std::min(segment_step, segment_count - segment);
    for (int64_t k = 0; k < depth; k += depth_step) {
      pass.a = product.a + matrix * product.a_matrix_step + k;
      pass.segment_depth = std::min(depth_step, depth - k);
      pass.accumulates = segment > 0 || k > 0;
      const bool is_last = segment + segment_step >= segment_count && k + depth_step >= depth;
      pass.epilogue = {!pass.accumulates && epilogue.bias ? epilogue.bias + column : nullptr,
                       is_last && epilogue.residual ? epilogue.residual + column : nullptr,
                       is_last ? epilogue.activation : Activation{}};
      const int64_t size = pass.segment_count * pass.segment_depth * padded_width;
      pass.upcoming = is_last ? next : pass.b + size;
      pass.upcoming_size = pass.rows > simd::kTileRows ? size : 0;
      simd::multiply_panel(pass);
      pass.b += size;
    }
  }
}

}  // namespace

void multiply(const Product& product, const PackedMatrices& b) {
  int64_t rows = 1;
  for (const RowGrid::Dimension& dimension : product.rows.dimensions) rows *= dimension.size;
  if (rows == 0) return;
  const int64_t panels = b.count() * b.panel_count();
  // A few rows cost as much as a tile, as they wait for the weights.
  const double work =
      static_cast<double>(std::max<int64_t>(rows, 3)) * static_cast<double>(b.count() * b.matrix_size());
  const int threads = work < 4 * kLeastSharedWork
                          ? 1
                          : static_cast<int>(std::min<double>(parallel_threads(), work / kLeastSharedWork));
  const Split split = split_product(rows, b, threads);

  const auto run_task = [&](int64_t task) {
    const int64_t row_block = task / split.panel_blocks;
    const int64_t panel_block = task % split.panel_blocks;
    const int64_t first_row = rows * row_block / split.row_blocks;
    std::array<int64_t, kMostRows> a_rows;
    std::array<int64_t, kMostRows> c_rows;
    simd::PanelProduct pass{.rows = rows * (row_block + 1) / split.row_blocks - first_row,
                            .a_rows = a_rows.data(),
                            .c_rows = c_rows.data()};
    find_rows(product.rows, first_row, pass.rows, a_rows.data(), c_rows.data());
    const int64_t end = panels * (panel_block + 1) / split.panel_blocks;
    for (int64_t i = panels * panel_block / split.panel_blocks; i < end; ++i) {
      // After the last panel, the next layer's weights are likely to lie.
      const float* next = b.panel((i + 1) / b.panel_count(), (i + 1) % b.panel_count());
      run_panel(product, b, i / b.panel_count(), i % b.panel_count(), next, pass);
    }
  };
  const int64_t tasks = split.row_blocks * split.panel_blocks;
  if (threads > 1) return parallel_for(tasks, run_task);
  for (int64_t task = 0; task < tasks; ++task) run_task(task);
}

}  // namespace thaw::core::cpu
