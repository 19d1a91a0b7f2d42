#include "cpu/window_geometry.h"

#include "ops/window.h"

namespace thaw::core::cpu {

Geometry window_geometry(const Attrs& attrs, const Shape& input, std::span<const int64_t> size) {
  const Window window = Window::of(attrs);
  Geometry g{.batch = input[0], .in_channels = input[-1], .out_channels = input[-1]};
  for (int i = 0; i < window.rank(); ++i) {
    const WindowAxis axis = window.resolve(i, input[i + 1], size[i]);
    g.axes[g.axes.size() - window.rank() + i] = {axis.input,  axis.output,   axis.size,
                                                 axis.stride, axis.dilation, axis.before};
  }
  return g;
}

Geometry conv_geometry(const Attrs& attrs, const Shape& input, const Shape& filter) {
  Geometry g = window_geometry(attrs, input, filter.dims());
  g.out_channels = filter[-1];
  g.groups = input[-1] / filter[-2];
  return g;
}

}  // namespace thaw::core::cpu
