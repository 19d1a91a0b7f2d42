#include "cpu/fused_operands.h"

namespace thaw::core::cpu {

// The two enumerations list the same kinds in the same order.
static_assert(int{Activation::abs} == int{FusedActivation::abs});

Activation kernel_activation(const FusedActivation& activation) {
  return {static_cast<Activation::Kind>(activation.kind), static_cast<float>(activation.a),
          static_cast<float>(activation.b)};
}

Activation fused_activation(const Attrs& attrs) { return kernel_activation(FusedActivation::of(attrs)); }

FusedOperands::FusedOperands(const KernelSite& site)
    : fusion_(Fusion::of(site.node.op())),
      is_fused_(site.node.is(*fusion_->fused)),
      activation_(fused_activation(site.node.attrs())) {}

Epilogue FusedOperands::epilogue(const KernelCall& k) const {
  if (!is_fused_) return {};
  const float* residual = k.count() > fusion_->residual() ? k[fusion_->residual()].data<float>() : nullptr;
  return {k[fusion_->bias()].data<float>(), residual, activation_};
}

std::shared_ptr<const Packed> constant_weights(const KernelSite& site, Workshop& workshop,
                                               std::string_view kernel, const Ints& layout,
                                               PackWeights pack) {
  const Fusion& fusion = *Fusion::of(site.node.op());
  const bool is_fused = site.node.is(*fusion.fused);
  if (!site.is_constant(1) || (is_fused && !site.is_constant(fusion.scale()))) return nullptr;
  const Tensor scale = is_fused ? site[fusion.scale()] : Tensor();
  return workshop.weights.get(site[1], scale, kernel, layout, [&] {
    return pack(site[1].data<float>(), scale ? scale.data<float>() : nullptr);
  });
}

}  // namespace thaw::core::cpu
