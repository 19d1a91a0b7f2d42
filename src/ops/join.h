// Ops that join tensors along an axis, and take them apart.
#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (parts...) {axis} -> the parts end to end.
extern const OpDef concat;
// (parts...) {axis} -> the parts along a new axis.
extern const OpDef stack;
// (x[, sizes]) {axis, count} -> `count` parts, equal ones without `sizes`. One size may be -1, for the rest.
extern const OpDef split;
}  // namespace op

Val concat(const Vals& parts, int64_t axis);
Val stack(const Vals& parts, int64_t axis = 0);
Vals split(Val x, int64_t axis, int64_t count);
Vals split(Val x, int64_t axis, int64_t count, Val sizes);
// The `count` slices along an axis, without that axis.
Vals unstack(Val x, int64_t axis, int64_t count);

// The attribute "count" of an op that has so many results.
int64_t checked_part_count(const Attrs& attrs);

}  // namespace thaw::core
