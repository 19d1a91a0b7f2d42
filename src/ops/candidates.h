// What lets a detector work only on the few anchors whose scores can pass its threshold. Backends form these
// at load; they are never part of the portable graph.
#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (float32 parts [batch, rows, classes]...) {threshold, first_kept} -> int64 [count], int32 [all rows].
// With the parts end to end along their rows: in ascending order, the first `first_kept` rows and all that
// reach the threshold in any image and class; and each row's place among these, or -1.
extern const OpDef candidates;
// (rows of Candidates, parts...) {axis} -> those rows of the parts, which are end to end along the axis.
extern const OpDef pick_rows;
// (x, filter, scale, bias, rows of Candidates) {those of FusedConv and of a Demand} -> the FusedConv at the
// pixels that are wanted, and zeros at the others.
extern const OpDef conv_on_demand;
}  // namespace op

Val pick_rows(Builder& builder, Value* rows, const std::vector<Value*>& parts, int64_t axis);

// Which pixels of a feature map are wanted: those near one that holds a candidate's row.
struct Demand {
  static constexpr int kRowsOperand = 4;

  int64_t first_row = 0;  // that the first pixel holds
  int64_t rows_per_pixel = 1;
  Ints reach_before{0, 0};  // in pixels, for the height and the width
  Ints reach_after{0, 0};

  static Demand of(const Attrs& attrs);
  void write_to(Attrs& attrs) const;
  // A flag for each pixel of one image of a map [batch, height, width, channels].
  std::vector<uint8_t> wanted_pixels(const Tensor& rows, const Shape& map) const;
};

void clear_unwanted_pixels(std::span<const uint8_t> wanted, Tensor& map);

}  // namespace thaw::core
