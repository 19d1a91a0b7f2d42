#pragma once

#include "ir/builder.h"
#include "ops/window.h"

// The ops over a window that are neither Conv nor Pool. All take x [batch, spatial..., channels].

namespace thaw::core {

namespace op {
// (x) {"size", a Window} -> [batch, spatial..., taps * channels]: what each window covers; padding is zero.
extern const OpDef patches;
// (x, filter [spatial..., channels]) {a Window} -> the largest sum of a tap and its weight: grey-scale
// dilation.
extern const OpDef dilate;
// (x) {"size", "counts_batch", a Window} -> each window's first largest element, and its int64 position among
// the elements of its image, or of all x with "counts_batch".
extern const OpDef arg_max_pool;
}  // namespace op

}  // namespace thaw::core
