#pragma once

#include "ir/builder.h"

// Greedy selection of boxes, best first. A box is two opposite corners, y1, x1, y2, x2, in either order.

namespace thaw::core {

namespace op {
// (boxes [n, 4], scores [n], most, overlap threshold, score threshold, sigma) {"overlaps", "pad"}
// -> int32 indices, their scores, their number. With "overlaps" the first operand is an [n, n] matrix that
// stands in for intersection over union. A positive sigma makes it Soft-NMS, which lowers scores instead of
// dropping boxes. With "pad" the results are filled up with zeros to `most`.
extern const OpDef nms;
// (boxes [batch, n, 1 or classes, 4], scores [batch, n, classes], most per class, most in all, overlap
// threshold, score threshold) {"pad_per_class", "clip_boxes"} -> boxes [batch, m, 4], scores [batch, m],
// classes [batch, m], int32 counts [batch]: each class on its own, then the best of all, padded with zeros.
extern const OpDef combined_nms;
}  // namespace op

}  // namespace thaw::core
