#pragma once

#include "formats/onnx/reader/operation.h"

// Linear quantisation: a level stands for (level - zero point) * scale.

namespace thaw::core::onnx {

Val quantize_linear(const Operation& n);
Val dequantize_linear(const Operation& n);
Vals dynamic_quantize_linear(const Operation& n);

// The levels as int32, less a zero point that broadcasts and may be unset.
Val centred(Val levels, Val zero_point);
// The nearest levels to `steps`, which are numbers over their scale, in the type of the zero point.
Val to_levels(Val steps, Val zero_point);

}  // namespace thaw::core::onnx
