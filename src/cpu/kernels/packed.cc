#include "cpu/kernels/packed.h"

#include "base/parallel.h"
#include "base/shape.h"
#include "cpu/kernels/simd/products.h"
#include "cpu/kernels/weight_memory.h"

namespace thaw::core::cpu {
namespace {

// A strip of rows is read once across all the panels, so the source is read in order.
constexpr int64_t kStripRows = 32;

void pack_strided(const float* from, const PackedMatrices::Source& source, int64_t rows, int64_t width,
                  int64_t padded_width, const float* scale, float* to) {
  if (width < padded_width) std::fill_n(to, rows * padded_width, 0.0F);
  if (source.row_step == 1 && !scale)
    return simd::transpose({from, source.column_step}, width, rows, to, padded_width);
  for (int64_t column = 0; column < width; ++column, from += source.column_step) {
    const float factor = scale ? scale[column] : 1;
    for (int64_t row = 0; row < rows; ++row)
      to[row * padded_width + column] = from[row * source.row_step] * factor;
  }
}

}  // namespace

PackedMatrices::PackedMatrices(int64_t count, int64_t depth, int64_t columns, const BufferPool* pool,
                               Panels panels)
    : count_(count), depth_(depth), columns_(columns) {
  const simd::Target target = simd::target();
  lanes_ = target.lanes;
  vectors_ = ceil_div(columns, lanes_);
  panel_count_ = panels == Panels::whole_width ? 1 : ceil_div(vectors_, target.panel_vectors);
  // Where there are few rows, threads share out the panels.
  if (panel_count_ > 1 && vectors_ % 2 == 0 && target.panel_vectors > 2)
    panel_count_ = round_up(panel_count_, 2);
  const size_t bytes = count * matrix_size() * sizeof(float);
  data_ = pool ? pool->allocate(bytes) : allocate_weights(bytes);
}

void PackedMatrices::pack(const Source& source, int64_t first_row, int64_t rows) {
  const int64_t strips = ceil_div(rows, kStripRows);
  parallel_ranges(count_ * strips, kStripRows * columns_ / 4, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t matrix = i / strips;
      const int64_t row = i % strips * kStripRows;
      const int64_t height = std::min(kStripRows, rows - row);
      for (int64_t p = 0; p < panel_count_; ++p) {
        const int64_t column = first_column(p);
        const float* from =
            source.data + matrix * source.matrix_step + row * source.row_step + column * source.column_step;
        const float* scale = source.scale ? source.scale + matrix * columns_ + column : nullptr;
        float* to = panel(matrix, p) + (first_row + row) * padded_width(p);
        if (source.column_step == 1) {
          simd::pack_panel(from, source.row_step, height, width(p), scale, to);
        } else {
          pack_strided(from, source, height, width(p), padded_width(p), scale, to);
        }
      }
    }
  });
}

}  // namespace thaw::core::cpu
