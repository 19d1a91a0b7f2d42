// Ops that go by the order of values, along the last axis.
#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (x, k) {sorted, dtype} -> the k largest values, and their indices. Of equal values the first wins. They
// come largest first if `sorted`, and else in the order of TensorFlow's heap.
extern const OpDef top_k;
// (scores [batch, classes], targets [batch], k) -> whether fewer than k classes beat the target. It is false
// for a target that is out of range, and for a row with a score that is not finite.
extern const OpDef in_top_k;
// (sorted [batch, n], values [batch, m]) {after_equals, dtype} -> where each value would go in its row.
extern const OpDef search_sorted;
}  // namespace op

Vals top_k(Val x, Val k, bool sorted = true, DType dtype = DType::int32);
Val in_top_k(Val scores, Val targets, Val k);
Val search_sorted(Val sorted, Val values, bool after_equals, DType dtype = DType::int32);

}  // namespace thaw::core
