// Pooling, resizing and local response normalisation.
#include "device/choosers/own.h"
#include "device/choosers/tables.h"
#include "ops/lrn.h"
#include "ops/padded_pool.h"
#include "ops/pool.h"
#include "ops/resample.h"
#include "ops/resize.h"
#include "ops/widen.h"

namespace thaw::core::device {
namespace {

using kernels::Divisor;
using kernels::Floats;

// The channels that a thread takes.
int64_t lanes_at(const Site& site) {
  return site.shape(0)[-1] % 4 == 0 && is_float(site.inputs[0].dtype) ? 4 : 1;
}

DeviceKernel choose_pool(const Site& site) {
  if (!is_indexable(site)) return {};
  const Attrs& attrs = site.node.attrs();
  const Window window = Window::of(attrs);
  const int64_t lanes = lanes_at(site);
  const bool is_max = attrs.text("function") == "max";
  kernels::Pool pool{
      Floats{*element_of(site.inputs[0].dtype), lanes > 1},
      Floats{*element_of(site.outputs[0].dtype), lanes > 1},
      is_max,
      site.node.is(op::padded_pool),
      is_max ? static_cast<float>(lowest_finite(site.node.output()->type.dtype).to_number()) : 0,
      Divisor(site.shape(0)[-1] / lanes)};
  const std::array axes{&pool.deep, &pool.down, &pool.across};
  double taps = 1;
  for (int i = 0; i < window.rank(); ++i) {
    const WindowAxis axis = window.resolve(i, site.shape(0)[i + 1], attrs.ints("size")[i]);
    taps *= static_cast<double>(axis.size);
    if (std::max(axis.before, axis.source(axis.output - 1, axis.size - 1)) > kernels::kMostElements)
      return {};
    *axes[kMaxSpatialAxes - window.rank() + i] = {Divisor(axis.output),  narrow(axis.input),
                                                  narrow(axis.size),     narrow(axis.stride),
                                                  narrow(axis.dilation), narrow(axis.before)};
  }
  constexpr double kMostTaps = 1 << 16;  // as one thread visits them all, in the padding too
  if (taps > kMostTaps) return {};
  return launching("pool", site, {pool, site.outputs[0].shape.size() / lanes});
}

kernels::ResizedAxis resized_axis(const Site& site, int axis) {
  const bool align_corners = site.node.attrs().flag("align_corners");
  const ResizeAxis resized(site.shape(0)[axis], site.outputs[0].shape[axis], align_corners,
                           site.node.attrs().flag("half_pixel_centers"));
  return {narrow(resized.input), Divisor(resized.output), resized.scale,
          resized.half_pixel_centers ? 0.5F : 0, align_corners};
}

bool takes_nearest(const Node& node) { return node.attrs().text("method") == "nearest"; }

DeviceKernel choose_nearest(const Site& site) {
  if (!is_indexable(site)) return {};
  const Shape& y = site.outputs[0].shape;
  const int64_t pixel = y[3] * static_cast<int64_t>(element_size(site.outputs[0].dtype)),
                width = unit_width({pixel});
  const kernels::ResizeNearest resize{narrow(width), Divisor(pixel / width), resized_axis(site, 1),
                                      resized_axis(site, 2)};
  return launching("resize", site, {resize, y.size() / y[3] * pixel / width});
}

bool takes_bilinear(const Node& node) {
  return node.attrs().text("method") == "bilinear" &&
         (takes_floats(node) || node.input(0)->type.dtype == DType::uint8);
}

DeviceKernel choose_bilinear(const Site& site) {
  if (!is_indexable(site)) return {};
  const Shape& y = site.outputs[0].shape;
  const int64_t lanes = lanes_at(site);
  const kernels::ResizeBilinear resize{Floats{*element_of(site.inputs[0].dtype), lanes > 1},
                                       Floats{*element_of(site.outputs[0].dtype), lanes > 1},
                                       site.shape(0) == y,
                                       Divisor(y[3] / lanes),
                                       resized_axis(site, 1),
                                       resized_axis(site, 2)};
  return launching("resize", site, {resize, y.size() / lanes});
}

DeviceKernel choose_lrn(const Site& site) {
  if (!is_indexable(site)) return {};
  const Attrs& attrs = site.node.attrs();
  const auto real = [&](std::string_view name) { return static_cast<float>(attrs.real(name)); };
  const int64_t channels = site.shape(0)[-1];
  const kernels::Lrn lrn{*element_of(site.inputs[0].dtype),
                         *element_of(site.outputs[0].dtype),
                         Divisor(channels),
                         narrow(std::min(attrs.integer("radius"), channels)),
                         real("bias"),
                         real("alpha"),
                         real("beta")};
  return launching("lrn", site, {lrn, site.shape(0).size()});
}

}  // namespace

DeviceOps image_ops() {
  return {
      {&op::pool, takes_floats, choose_pool, 0, Halves::computes},
      {&op::padded_pool, takes_floats, choose_pool, 0, Halves::computes},
      {&op::resize, takes_nearest, choose_nearest, 0b10, Halves::moves},
      {&op::resize, takes_bilinear, choose_bilinear, 0b10, Halves::computes},
      {&op::lrn, takes_floats, choose_lrn, 0, Halves::computes},
  };
}

}  // namespace thaw::core::device
