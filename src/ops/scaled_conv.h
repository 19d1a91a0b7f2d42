#pragma once

#include "ir/op.h"

namespace thaw::core {

namespace op {
// A FusedConv of one tap and one group, over clamp((concat(parts) - mean) * factor + shift), as in DenseNet,
// pre-activation ResNets and squeeze-and-excite blocks. The parts are joined along the channels. The factor
// is one for each channel, or for each image and channel. Backends form it at load, where all shapes are
// known.
// {"parts", "low", "high", a FusedActivation}
extern const OpDef scaled_conv;
}  // namespace op

// The places of its operands. A residual, if there is one, follows the parts.
struct ScaledConv {
  static constexpr int kFirstPart = 6;
  enum { filter, scale, bias, mean, factor, shift };
};

}  // namespace thaw::core
