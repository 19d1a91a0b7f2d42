#pragma once

#include <array>

#include "base/function_ref.h"
#include "ir/attrs.h"

// The geometry that convolution, pooling and their kin share. Tensors are [batch, spatial..., channels].

namespace thaw::core {

constexpr int kMaxSpatialAxes = 3;

// One spatial axis of a window over an input. Where `input` or `size` is kUnknown, so is what depends on it.
struct WindowAxis {
  int64_t input = 1;
  int64_t size = 1;  // the number of taps
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;  // padding
  int64_t after = 0;
  int64_t output = 1;

  // Where in the input a tap falls for a position of the output; outside [0, input) it is in the padding.
  int64_t source(int64_t position, int64_t tap) const { return position * stride + tap * dilation - before; }
};

// How a window moves. Every list has one entry for each spatial axis.
// As attributes: "strides", "dilations", "padding" ("same" or "explicit"), "pads_before", "pads_after".
struct Window {
  Ints strides;
  Ints dilations;
  // TensorFlow's SAME: the padding that makes the output ceil(input / stride), the odd one going after.
  // The pads below are then zero, as they are for its VALID.
  bool is_same = false;
  Ints pads_before;
  Ints pads_after;

  // Steps of one, and no padding.
  static Window dense(int rank);
  // Fails on attributes that describe no window.
  static Window of(const Attrs& attrs);
  Attrs attrs() const;

  int rank() const { return static_cast<int>(strides.size()); }
  // Fails if the window does not fit.
  WindowAxis resolve(int axis, int64_t input, int64_t size) const;
  // For an input of rank() + 2 dimensions; `size` starts with the window's size along each axis.
  Shape output_shape(const Shape& input, std::span<const int64_t> size, int64_t channels) const;
};

// Pairs the pixels of an input with those of the output, for reference kernels. Pixels are numbered in
// row-major order over the batch and the spatial axes, and taps likewise. Taps in the padding are left out.
class WindowSweep {
 public:
  // One tap of `count` neighbouring output pixels; their input pixels are `step` apart.
  struct Run {
    int64_t tap, input, output, count, step;
  };

  WindowSweep(const Window& window, const Shape& input, std::span<const int64_t> size);

  // Visit, in parallel, all the runs. Each output pixel, or each input pixel, belongs to one thread, which
  // sees its taps in order. `cost` is the work for one tap of one pixel.
  void by_output(int64_t cost, FunctionRef<void(const Run&)> visit) const { sweep(false, cost, visit); }
  void by_input(int64_t cost, FunctionRef<void(const Run&)> visit) const { sweep(true, cost, visit); }

 private:
  void sweep(bool by_input, int64_t cost, FunctionRef<void(const Run&)> visit) const;

  int64_t batch_;
  std::array<WindowAxis, kMaxSpatialAxes> axes_;  // those that the window lacks come first, with size 1
};

}  // namespace thaw::core
