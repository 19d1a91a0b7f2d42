#pragma once

#include "ir/module.h"

namespace thaw::core::openvino {

// OpenVINO's CPU plugin must know each input's rank. Where the model leaves it open, this gives an input the
// rank of its default, or the one that a convolution, a pooling or a condition after it needs.
void settle_input_ranks(Entry& entry);

}  // namespace thaw::core::openvino
