// Chooses the kernels of convolutions and pooling.
#include "cpu/dense_conv.h"
#include "cpu/fused_operands.h"
#include "cpu/kernels/channelwise.h"
#include "cpu/kernels/conv.h"
#include "cpu/window_geometry.h"
#include "ops/padded_pool.h"

namespace thaw::core::cpu {
namespace {

// `pack(weights, scale)` gives what `run(input, packed, epilogue, output)` reads.
template <typename Pack, typename Run>
Kernel conv_kernel(const KernelSite& site, Workshop& workshop, std::string_view name, const Ints& layout,
                   Pack pack, Run run) {
  return {name, [=, operands = FusedOperands(site),
                 constant = constant_weights(site, workshop, name, layout, pack)](KernelCall& k) {
            const Packed fresh = constant ? Packed() : pack(k[1].data<float>(), operands.scale(k));
            run(k[0].data<float>(), constant ? *constant : fresh, operands.epilogue(k),
                k.output().data<float>());
          }};
}

}  // namespace

Kernel choose_conv(const KernelSite& site, Workshop& workshop) {
  const Geometry g = conv_geometry(site.node.attrs(), site[0].shape(), site[1].shape());
  if (suits_depthwise(g)) {
    return conv_kernel(
        site, workshop, "depthwise", {g.groups},
        [g](const float* filter, const float* scale) {
          return Packed{pack_depthwise_filter(g, filter, scale)};
        },
        [g](const float* x, const Packed& filter, const Epilogue& epilogue, float* y) {
          depthwise_conv(g, x, filter[0], epilogue, y);
        });
  }
  const DenseConv conv(g);
  if (!conv.is_possible()) return {};
  return conv_kernel(
      site, workshop, conv.name(), conv.layout(),
      [conv](const float* filter, const float* scale) { return conv.pack(filter, scale); },
      [conv, &workshop](const float* x, const Packed& filter, const Epilogue& epilogue, float* y) {
        conv.run(x, filter, epilogue, y, workshop.scratch);
      });
}

Kernel choose_conv_transpose(const KernelSite& site, Workshop& workshop) {
  const Geometry g = conv_geometry(site.node.attrs(), site.outputs[0].shape, site[1].shape());
  if (!suits_transposed_conv(g)) return {};
  return conv_kernel(
      site, workshop, "transposed", {g.groups, g.axes[0].stride, g.axes[1].stride, g.axes[2].stride},
      [g](const float* filter, const float* scale) { return pack_transposed_filter(g, filter, scale); },
      [g, &workshop](const float* x, const Packed& filter, const Epilogue& epilogue, float* y) {
        transposed_conv(g, x, filter, epilogue, y, workshop.scratch);
      });
}

Kernel choose_pool(const KernelSite& site) {
  const Attrs& attrs = site.node.attrs();
  const Geometry g = window_geometry(attrs, site[0].shape(), attrs.ints("size"));
  const auto pool = attrs.text("function") == "max" ? max_pool : average_pool;
  const bool pads_with_zeros = site.node.is(op::padded_pool);
  return {"pool",
          [=](KernelCall& k) { pool(g, pads_with_zeros, k[0].data<float>(), k.output().data<float>()); }};
}

}  // namespace thaw::core::cpu
