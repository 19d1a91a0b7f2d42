#include "device/choosers/layers.h"
#include "device/choosers/tables.h"
#include "ops/conv.h"

namespace thaw::core::device {
namespace {

struct Geometry {
  explicit Geometry(const Site& site)
      : is_transposed(Fusion::of(site.node.op())->core == &op::conv_transpose),
        x(site.shape(0)),
        filter(site.shape(1)),
        y(site.outputs[0].shape),
        groups((is_transposed ? y : x)[-1] / filter[-2]) {
    const Window window = Window::of(site.node.attrs());
    for (int i = 0; i < window.rank(); ++i)
      axes.push_back(window.resolve(i, (is_transposed ? y : x)[i + 1], filter[i]));
  }

  int64_t group_in() const { return x[-1] / groups; }
  int64_t group_out() const { return y[-1] / groups; }
  // Whether each pixel is only multiplied by a matrix.
  bool is_dense() const {
    return groups == 1 && std::ranges::all_of(axes, [](const WindowAxis& axis) {
             return axis.size == 1 && axis.stride == 1 && axis.before == 0 && axis.after == 0;
           });
  }
  // With as many leading axes of size 1 as it takes.
  std::vector<WindowAxis> at_least(size_t count) const {
    std::vector<WindowAxis> all(count - std::min(count, axes.size()));
    all.insert(all.end(), axes.begin(), axes.end());
    return all;
  }

  bool is_transposed;
  Shape x, filter, y;
  int64_t groups;
  std::vector<WindowAxis> axes;  // if transposed, of the convolution from y to x
};

// [first, channels, spatial...], with the channels innermost.
Layout channels_last(int64_t first, int64_t channels, const std::vector<WindowAxis>& axes,
                     int64_t WindowAxis::* size) {
  Shape stored{first};
  for (const WindowAxis& axis : axes) stored.push_back(axis.*size);
  stored.push_back(channels);
  Layout layout = dense_layout(stored);
  for (Ints* list : {&layout.dims, &layout.strides})
    std::rotate(list->begin() + 1, list->end() - 1, list->end());
  return layout;
}

Convolution describe(const Geometry& g, DType dtype, const Epilogue& epilogue) {
  const std::vector<WindowAxis> axes = g.at_least(2);
  Convolution c{
      dtype, g.is_transposed, channels_last(g.filter[-1], g.filter[-2], axes, &WindowAxis::size),
      channels_last(g.x[0], g.x[-1], axes, g.is_transposed ? &WindowAxis::output : &WindowAxis::input),
      channels_last(g.y[0], g.y[-1], axes, g.is_transposed ? &WindowAxis::input : &WindowAxis::output)};
  for (const WindowAxis& axis : axes) {
    c.strides.push_back(axis.stride);
    c.dilations.push_back(axis.size > 1 ? axis.dilation : 1);
    c.pads_before.push_back(axis.before);
    // More engines take even padding, which is the same if it gives as many windows.
    const int64_t slack = axis.input + 2 * axis.before - (axis.size - 1) * axis.dilation - 1;
    c.pads_after.push_back(slack >= 0 && slack / axis.stride + 1 == axis.output ? axis.before : axis.after);
  }
  c.epilogue = epilogue;
  return c;
}

DeviceKernel by_library(const Layer& layer, const Geometry& g) {
  Layer::ChannelOf channel;
  if (g.is_transposed) {
    channel = [in = g.group_in(), out = g.group_out()](int64_t row, int64_t column) {
      return column / in * out + row % out;
    };
  }
  const Tensor arranged = layer.arrange(g.filter.size() / g.filter[-1], true, channel);
  return layer.by_library(arranged, {"convolution", "convolution, epilogue"},
                          [&](DType factors, DType result, const Epilogue& epilogue) {
                            return factors == result ? layer.site.device.make(describe(g, factors, epilogue))
                                                     : nullptr;
                          });
}

DeviceKernel plainly(const Layer& layer, const Geometry& g, std::string_view name) {
  const bool packs_groups = g.group_in() == 1 && g.group_out() == 1 && g.groups % 4 == 0;
  const bool is_packed = packs_groups || (!g.is_transposed && g.group_out() % 4 == 0);
  const int64_t pack = is_packed ? 4 : 1;
  const int64_t group_out = packs_groups ? 1 : g.group_out() / pack;
  kernels::PlainConvolution kernel{
      .is_transposed = g.is_transposed,
      .x = {*element_of(layer.site.inputs[0].dtype), packs_groups},
      .in_channels = narrow(g.x[-1] / (packs_groups ? 4 : 1)),
      .group_in = narrow(g.group_in()),
      .group_out = kernels::Divisor(group_out),
      .tap_step = narrow(g.filter[-2] * g.filter[-1] / pack),
      .group_step = narrow(g.is_transposed ? g.group_in() : group_out),
      .in_step = narrow(g.is_transposed ? 1 : g.y[-1] / pack),
      .out_step = narrow(g.is_transposed ? g.x[-1] : 1),
      .finishing = layer.finishing(true, is_packed),
  };
  std::ranges::transform(g.at_least(kMaxSpatialAxes), kernel.axes, [&](const WindowAxis& axis) {
    return kernels::PlainConvolution::Axis{kernels::Divisor(g.is_transposed ? axis.input : axis.output),
                                           kernels::Divisor(axis.stride),
                                           narrow(g.is_transposed ? axis.output : axis.input),
                                           narrow(axis.size),
                                           narrow(axis.dilation),
                                           narrow(axis.before)};
  });
  return {name, [finish = layer.finisher({kernel, g.y.size() / pack}, kernel.finishing)](Call& call) {
            finish(call, call.as(1, DType::float32), call[0]);
          }};
}

DeviceKernel choose_convolution(const Site& site) {
  const Geometry g(site);
  const auto is_too_long = [](const WindowAxis& axis) {
    return std::max(axis.input + axis.before + axis.after, axis.size * axis.dilation) >
           kernels::kMostElements;
  };
  if (!is_indexable(site) || std::ranges::any_of(g.axes, is_too_long)) return {};
  const Layer layer(site);
  // It is bound by memory, so one pass with the whole epilogue is the best there is.
  if (g.group_in() == 1 && g.groups > 1) return plainly(layer, g, "depthwise convolution");
  if (layer.weights() && g.x.size() > 0 && g.filter.size() > 0) {
    if (g.is_dense()) return choose_dense(layer, g.x[-1], g.is_transposed);
    if (DeviceKernel kernel = by_library(layer, g); kernel.run) return kernel;
  }
  return plainly(layer, g, "plain convolution");
}

}  // namespace

DeviceOps convolution_ops() {
  DeviceOps rows = layer_rows(op::conv, choose_convolution);
  std::ranges::copy(layer_rows(op::conv_transpose, choose_convolution, 0b100), std::back_inserter(rows));
  return rows;
}

}  // namespace thaw::core::device
