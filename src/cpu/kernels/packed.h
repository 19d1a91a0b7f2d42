#pragma once

#include <algorithm>
#include <memory>

#include "base/memory.h"

namespace thaw::core::cpu {

// Matrices of one size, in the order that the multiplying loops read them: cut into panels of a few vectors'
// width, each stored row by row and padded with zeros to whole vectors.
class PackedMatrices {
 public:
  enum class Panels { register_width, whole_width };

  // Uninitialised. A pool is for matrices that are packed anew on every run.
  PackedMatrices(int64_t count, int64_t depth, int64_t columns, const BufferPool* pool = nullptr,
                 Panels panels = Panels::register_width);

  int64_t count() const { return count_; }
  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  int64_t panel_count() const { return panel_count_; }
  int64_t matrix_size() const { return depth_ * vectors_ * lanes_; }

  // Panels are as equal as they can be, since a narrow one keeps too few sums in flight.
  int64_t first_column(int64_t panel) const { return panel * vectors_ / panel_count_ * lanes_; }
  int64_t padded_width(int64_t panel) const { return first_column(panel + 1) - first_column(panel); }
  int64_t width(int64_t panel) const { return std::min(padded_width(panel), columns_ - first_column(panel)); }
  float* panel(int64_t matrix, int64_t panel) const {
    return static_cast<float*>(data_.get()) + matrix * matrix_size() + first_column(panel) * depth_;
  }

  // Element (matrix, row, column) of what is packed. A matrix's columns are numbered on from the last one's
  // in `scale`, which may be null.
  struct Source {
    const float* data;
    int64_t matrix_step, row_step, column_step;
    const float* scale = nullptr;
  };
  // Fills `rows` rows of every matrix, from `first_row` on.
  void pack(const Source& source, int64_t first_row, int64_t rows);
  void pack(const Source& source) { pack(source, 0, depth_); }

 private:
  int64_t count_, depth_, columns_;
  int64_t lanes_, vectors_, panel_count_;
  std::shared_ptr<void> data_;
};

}  // namespace thaw::core::cpu
