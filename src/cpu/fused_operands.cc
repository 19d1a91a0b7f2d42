#include "cpu/fused_operands.h"

namespace thaw::core::cpu {
namespace {

// By FusedActivation::Kind.
constexpr Activation::Kind kKinds[] = {Activation::identity, Activation::clamp, Activation::leaky_relu,
                                       Activation::sigmoid,  Activation::tanh,  Activation::swish};

}  // namespace

Activation fused_activation(const Attrs& attrs) {
  const FusedActivation activation = FusedActivation::of(attrs);
  return {kKinds[activation.kind], static_cast<float>(activation.a), static_cast<float>(activation.b)};
}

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
