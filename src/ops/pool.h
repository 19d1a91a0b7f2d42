#pragma once

#include "ir/builder.h"
#include "ops/window.h"

namespace thaw::core {

namespace op {
// (x [batch, spatial..., channels]) {"function": "max" or "average", "size", a Window} -> the same layout,
// with 1 to 3 spatial axes. Padding takes no part: an average is over the taps inside the input.
extern const OpDef pool;
}  // namespace op

// The result's shape, for any op that slides a window with a "size" over its first operand.
Shape pooled_shape(const Infer& in);

Val max_pool(Val x, const Ints& size, const Window& window);
Val average_pool(Val x, const Ints& size, const Window& window);

}  // namespace thaw::core
