// Finds MobileNet's blocks, and runs each as one kernel.
#include "ops/bottleneck.h"

#include "cpu/fused_operands.h"
#include "cpu/kernels/bottleneck.h"
#include "cpu/kernels/channelwise.h"
#include "cpu/kernels/conv.h"
#include "cpu/window_geometry.h"
#include "rewrite/match.h"

namespace thaw::core::cpu {
namespace {

constexpr int kDepthwise = 1;

// Of a FusedConv with constant weights and a known, non-empty shape.
std::optional<Geometry> stage_geometry(const Node* node, bool is_last) {
  const Fusion& fusion = *Fusion::of(op::fused_conv);
  if (!node || !node->input(1)->constant() || node->input(0)->type.shape.size() <= 0 ||
      node->output()->type.shape.size() <= 0 ||
      (!is_last && std::ssize(node->inputs()) > fusion.residual())) {
    return std::nullopt;
  }
  return conv_geometry(node->attrs(), node->input(0)->type.shape, node->input(1)->type.shape);
}

}  // namespace

Replacement fuse_bottleneck(Node& node, Builder& builder) {
  const Node* second = private_producer(node.input(0), node, op::fused_conv);
  const Node* first = second ? private_producer(second->input(0), node, op::fused_conv) : nullptr;
  const std::optional<Geometry> expand = stage_geometry(first, false);
  const std::optional<Geometry> depthwise = stage_geometry(second, false);
  const std::optional<Geometry> project = stage_geometry(&node, true);
  if (!expand || !depthwise || !project || !suits_bottleneck(*expand, *depthwise, *project)) return {};
  return fused_bottleneck(builder, {first, second, &node});
}

Kernel choose_bottleneck(const KernelSite& site, Workshop& workshop) {
  const std::vector<Shape> shapes =
      Bottleneck::shapes(site.node.attrs(), [&](int i) { return site[i].shape(); });
  std::array<BottleneckStage, Bottleneck::kStages> stages;
  std::array<std::shared_ptr<const Packed>, Bottleneck::kStages> filters;
  for (int i = 0; i < Bottleneck::kStages; ++i) {
    const Attrs attrs = Bottleneck::stage_attrs(site.node.attrs(), i);
    const Tensor& filter = site[Bottleneck::filter(i)];
    const Tensor& scale = site[Bottleneck::scale(i)];
    const Geometry g = conv_geometry(attrs, shapes[i], filter.shape());
    filters[i] =
        workshop.weights.get(filter, scale, i == kDepthwise ? "depthwise" : "direct", {g.groups}, [&] {
          return Packed{(i == kDepthwise ? pack_depthwise_filter : pack_conv_filter)(g, filter.data<float>(),
                                                                                     scale.data<float>())};
        });
    stages[i] = {g, &filters[i]->front(), {.activation = fused_activation(attrs)}};
  }
  return {"bottleneck", [stages, filters, &workshop](KernelCall& k) mutable {
            for (int i = 0; i < Bottleneck::kStages; ++i)
              stages[i].epilogue.bias = k[Bottleneck::bias(i)].data<float>();
            if (k.count() > Bottleneck::kResidual)
              stages.back().epilogue.residual = k[Bottleneck::kResidual].data<float>();
            bottleneck(stages, k[0].data<float>(), k.output().data<float>(), workshop.scratch);
          }};
}

}  // namespace thaw::core::cpu
