// Concat, Split and Gather for the rare model that computes their axis as it runs.
#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (operands..., axis) {op, its other attributes} -> the results of that op along the axis.
extern const OpDef late_axis;
}  // namespace op

// `op` with the attribute "axis" if its value is known, and else a LateAxis.
Vals along_axis(const OpDef& op, Vals operands, Val axis, Attrs attrs = {});

}  // namespace thaw::core
