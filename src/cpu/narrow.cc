// Chooses the kernels of reduced precision.
#include "cpu/narrow.h"

#include "base/parallel.h"
#include "cpu/fused_operands.h"
#include "cpu/kernels/conv.h"
#include "cpu/kernels/narrow_conv.h"
#include "cpu/kernels/winograd.h"
#include "cpu/window_geometry.h"
#include "ops/narrow.h"
#include "ops/quantize.h"

namespace thaw::core::cpu {
namespace {

using Operands = NarrowOperands;

// With more output pixels, Winograd's method saves more than half precision does.
constexpr int64_t kMostPixelsWithoutWinograd = 64;

// By simd::Step.
constexpr std::string_view kConvNames[] = {"int8 dot", "int8 dot", "int8", "int8 depthwise", "fp16"};

Geometry narrow_geometry(const KernelSite& site) {
  const Attrs& attrs = site.node.attrs();
  const Shape filter = narrow_filter_shape(attrs, site[Operands::kFilter].shape());
  if (filter.rank() > 2) return conv_geometry(attrs, site[0].shape(), filter);
  const int64_t depth = site[0].dim(-1);
  const int64_t rows = site[0].size() / depth;
  Geometry g{.in_channels = depth, .out_channels = filter[1], .groups = depth / filter[0]};
  g.axes.back() = {rows, rows};
  return g;
}

void bind_tensors(KernelCall& k, simd::NarrowEpilogue& epilogue) {
  epilogue.scale = k[Operands::kScale].data<float>();
  epilogue.bias = k[Operands::kBias].data<float>();
  if (k.count() > Operands::kResidual) {
    const Tensor& residual = k[Operands::kResidual];
    if (residual.dtype() == DType::uint8) {
      epilogue.residual_levels = residual.data<uint8_t>();
    } else {
      epilogue.residual = residual.data<float>();
    }
  }
  if (k.output().dtype() == DType::uint8) {
    epilogue.output_levels = k.output().data<uint8_t>();
  } else {
    epilogue.output = k.output().data<float>();
  }
}

// Its weights are widened only while they are transformed.
Kernel half_winograd(const KernelSite& site, Workshop& workshop, const Geometry& g, int tile) {
  const Tensor& filter = site[Operands::kFilter];
  const Tensor& scale = site[Operands::kScale];
  const std::string_view name = tile == 2 ? "winograd 2x2" : "winograd 4x4";
  const auto packed = workshop.weights.get(filter, scale, name, {}, [&] {
    const Tensor wide = evaluate(op::widen_weights, {}, {filter})[0];
    return Packed{pack_winograd_filter(g, tile, wide.data<float>(), scale.data<float>())};
  });
  return {name, [g, tile, packed, activation = fused_activation(site.node.attrs())](KernelCall& k) {
            simd::NarrowEpilogue bound;
            bind_tensors(k, bound);
            winograd_conv(g, tile, k[0].data<float>(), packed->front(),
                          {bound.bias, bound.residual, activation}, bound.output);
          }};
}

Kernel choose_narrow_conv(const KernelSite& site, Workshop& workshop) {
  const Attrs& attrs = site.node.attrs();
  const Geometry g = narrow_geometry(site);
  if (!site.is_constant(Operands::kFilter) || !site.is_constant(Operands::kScale)) return {};
  const bool is_half = site.node.is(op::half_conv);
  const int tile = is_half && g.output_pixels() > kMostPixelsWithoutWinograd ? choose_winograd_tile(g) : 0;
  if (tile > 0) return half_winograd(site, workshop, g, tile);
  if (!suits_direct_conv(g)) return {};
  const bool is_transposed = is_half && attrs.flag("transposed");
  const NarrowConv conv = is_half ? NarrowConv::of_halves(g)
                                  : NarrowConv::of_levels(g, static_cast<int>(attrs.integer("zero_point")));
  const std::string_view name = kConvNames[static_cast<int>(conv.step())];
  const Tensor& filter = site[Operands::kFilter];
  const auto packed =
      workshop.weights.get(filter, {}, name, {g.groups, conv.segment_length(), is_transposed}, [&] {
        return Packed{is_half ? conv.pack(filter.data<Float16>(), is_transposed)
                              : conv.pack(filter.data<int8_t>())};
      });
  simd::NarrowEpilogue epilogue{.residual_scale = static_cast<float>(attrs.get_or("residual_scale", 1.0)),
                                .activation = fused_activation(attrs)};
  return {name, [conv, packed, epilogue, &workshop](KernelCall& k) mutable {
            bind_tensors(k, epilogue);
            conv.run(k[0].bytes(), packed->front(), epilogue, workshop.scratch);
          }};
}

Kernel choose_int8_pool(const KernelSite& site) {
  constexpr int64_t kMostExactTaps = 1 << 16;
  const Attrs& attrs = site.node.attrs();
  const Geometry g = window_geometry(attrs, site[0].shape(), attrs.ints("size"));
  const auto is_vast = [](const Axis& axis) { return axis.size > kMostExactTaps; };
  if (std::ranges::any_of(g.axes, is_vast) || g.taps() > kMostExactTaps) return {};
  return {"int8 pool", [g, averages = attrs.text("function") != "max"](KernelCall& k) {
            pool_levels(g, averages, k[0].data<uint8_t>(), k.output().data<uint8_t>());
          }};
}

template <typename From, typename To>
Kernel conversion(std::string_view name, const Levels& levels,
                  void (*convert)(const From*, float, int, To*, int64_t)) {
  return {name, [=](KernelCall& k) {
            const From* from = k[0].data<From>();
            To* to = k.output().data<To>();
            parallel_ranges(k[0].size(), 1, [&](int64_t begin, int64_t end) {
              convert(from + begin, levels.scale, levels.zero_point, to + begin, end - begin);
            });
          }};
}

}  // namespace

Kernel choose_narrow(const KernelSite& site, Workshop& workshop) {
  const Node& node = site.node;
  if (node.is(op::quantize)) return conversion("quantize", Levels::of(node.attrs()), simd::quantize);
  if (node.is(op::dequantize)) return conversion("dequantize", Levels::of(node.attrs()), simd::dequantize);
  if (!node.is(op::int8_conv) && !node.is(op::half_conv) && !node.is(op::int8_pool)) return {};
  if (site[0].size() == 0 || site.outputs[0].shape.size() == 0) return {};
  return node.is(op::int8_pool) ? choose_int8_pool(site) : choose_narrow_conv(site, workshop);
}

}  // namespace thaw::core::cpu
