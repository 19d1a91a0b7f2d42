#pragma once

#include "cpu/choosers.h"
#include "cpu/kernels/activation.h"
#include "ops/fused.h"

namespace thaw::core::cpu {

Activation kernel_activation(const FusedActivation& activation);
Activation fused_activation(const Attrs& attrs);

// Reads the operands of a convolution or a product, whether it is fused or not. Its weights are input 1.
class FusedOperands {
 public:
  explicit FusedOperands(const KernelSite& site);

  const float* scale(const KernelCall& k) const {
    return is_fused_ ? k[fusion_->scale()].data<float>() : nullptr;
  }
  Epilogue epilogue(const KernelCall& k) const;

 private:
  const Fusion* fusion_;
  bool is_fused_;
  Activation activation_;
};

using PackWeights = FunctionRef<Packed(const float* weights, const float* scale)>;

// The node's weights from the cache, or null if they are not constant and must be packed on every run.
std::shared_ptr<const Packed> constant_weights(const KernelSite& site, Workshop& workshop,
                                               std::string_view kernel, const Ints& layout, PackWeights pack);

}  // namespace thaw::core::cpu
