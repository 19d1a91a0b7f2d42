#pragma once

#include "rewrite/driver.h"

namespace thaw::core {

// For a backend that has run fusion_rules.
Replacement move_stride_into_producer(Node& node, Builder& builder);  // of a FusedConv
// For a backend that has a kernel for PaddedPool.
Replacement fold_padding_into_pool(Node& node, Builder& builder);
// For one that has a kernel for ScaledConv.
Replacement fuse_scaled_conv(Node& node, Builder& builder);  // of a Conv or a FusedConv

}  // namespace thaw::core
