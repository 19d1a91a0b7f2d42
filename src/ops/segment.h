// Ops that sum up values by a label that each one carries.
#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (x, sorted ids[, count]) {function} -> for each id, the reduction of the rows of x that have it. Without
// `count` the last id ends the result. An empty segment is 0, or 1 for a product.
extern const OpDef segment_reduce;
// (values [n] or [rows, n], size, weights) {binary} -> for each row and each number below `size`, the sum of
// the weights of its occurrences; their count if there are no weights; with `binary`, whether there is one.
extern const OpDef bincount;
// (x, [low, high], bins) {dtype} -> the counts in equally wide bins. The outer bins take what lies beyond.
extern const OpDef histogram;
}  // namespace op

// `sum_over_root` divides by the square root of the segment's length.
enum class SegmentFunction : uint8_t { sum, mean, sum_over_root, prod, min, max };

Val segment_reduce(SegmentFunction function, Val x, Val ids, Val count = {});
Val bincount(Val values, Val size, Val weights, bool binary = false);
Val histogram(Val x, Val range, Val bins, DType dtype);

}  // namespace thaw::core
