#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (pixels [..., 3]) {"function": "rgb_to_hsv" or "hsv_to_rgb"} -> pixels, or
// (RGB pixels, scalar) {"function": "shift_hue" or "scale_saturation"} -> RGB pixels. Hue goes from 0 to 1.
extern const OpDef color;
}  // namespace op

}  // namespace thaw::core
