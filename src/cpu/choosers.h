#pragma once

#include "base/memory.h"
#include "cpu/weight_cache.h"
#include "runtime/backend.h"

// Each chooses the kernel for a float32 node whose inputs and outputs are not empty. An empty Kernel leaves
// the node to its reference kernel.

namespace thaw::core::cpu {

// What the kernels of one backend share.
struct Workshop {
  WeightCache weights;
  BufferPool scratch;
};

// These three take the fused ops too.
Kernel choose_conv(const KernelSite& site, Workshop& workshop);
Kernel choose_conv_transpose(const KernelSite& site, Workshop& workshop);
Kernel choose_matmul(const KernelSite& site, Workshop& workshop);

Replacement fuse_bottleneck(Node& node, Builder& builder);  // the rule that makes the node
Kernel choose_bottleneck(const KernelSite& site, Workshop& workshop);

Kernel choose_scaled_conv(const KernelSite& site, Workshop& workshop);
Kernel choose_conv_on_demand(const KernelSite& site, Workshop& workshop);

Kernel choose_pool(const KernelSite& site);
Kernel choose_elementwise(const KernelSite& site);  // for any op
Kernel choose_attention(const KernelSite& site);
Kernel choose_layer_norm(const KernelSite& site);
Kernel choose_reduce(const KernelSite& site);
Kernel choose_softmax(const KernelSite& site);

// These two take other types and empty tensors as well, and the second any op.
Kernel choose_recurrence(const KernelSite& site, Workshop& workshop);
Kernel choose_for_small_integers(const KernelSite& site);

}  // namespace thaw::core::cpu
