#include "ops/window.h"

#include "base/parallel.h"

namespace thaw::core {
namespace {

// Keeps the product of any two settings from overflowing.
constexpr int64_t kLargestSetting = (int64_t{1} << 31) - 1;

void check_setting(int64_t value, int64_t least, std::string_view what) {
  require(value >= least && value <= kLargestSetting, "a window's {} cannot be {}", what, value);
}

void check_settings(const Ints& values, int rank, int64_t least, std::string_view what) {
  require(std::ssize(values) == rank, "a window over {} axes cannot have {} values of {}", rank,
          values.size(), what);
  for (const int64_t value : values) check_setting(value, least, what);
}

struct Span {
  int64_t begin, end;
};

// The n in `limits` for which `start + n * step` is in `target`.
Span solve(int64_t start, int64_t step, Span target, Span limits) {
  const auto first_reaching = [&](int64_t bound) {
    return ceil_div(std::max<int64_t>(bound - start, 0), step);
  };
  return {std::max(limits.begin, first_reaching(target.begin)),
          std::min(limits.end, first_reaching(target.end))};
}

// Calls `visit(tap, outputs)` for the taps that join some of `outputs` to some of `inputs`.
template <typename Visit>
void for_each_tap(const WindowAxis& axis, Span inputs, Span outputs, const Visit& visit) {
  const int64_t reach = (outputs.end - 1 - outputs.begin) * axis.stride;
  const Span taps =
      solve(axis.source(outputs.begin, 0), axis.dilation, {inputs.begin - reach, inputs.end}, {0, axis.size});
  for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
    const Span joined = solve(axis.source(0, tap), axis.stride, inputs, outputs);
    if (joined.begin < joined.end) visit(tap, joined);
  }
}

}  // namespace

Window Window::dense(int rank) { return {Ints(rank, 1), Ints(rank, 1), false, Ints(rank), Ints(rank)}; }

Window Window::of(const Attrs& attrs) {
  const std::string& padding = attrs.text("padding");
  require(padding == "same" || padding == "explicit", "a window's padding should be same or explicit");
  Window window{attrs.ints("strides"), attrs.ints("dilations"), padding == "same", attrs.ints("pads_before"),
                attrs.ints("pads_after")};
  if (window.rank() > kMaxSpatialAxes) refuse("a window over {} axes is not supported", window.rank());
  check_settings(window.strides, window.rank(), 1, "stride");
  check_settings(window.dilations, window.rank(), 1, "dilation");
  check_settings(window.pads_before, window.rank(), 0, "padding");
  check_settings(window.pads_after, window.rank(), 0, "padding");
  return window;
}

Attrs Window::attrs() const {
  return {{"strides", strides},
          {"dilations", dilations},
          {"padding", std::string(is_same ? "same" : "explicit")},
          {"pads_before", pads_before},
          {"pads_after", pads_after}};
}

WindowAxis Window::resolve(int axis, int64_t input, int64_t size) const {
  WindowAxis resolved{input,   size, strides[axis], dilations[axis], pads_before[axis], pads_after[axis],
                      kUnknown};
  if (size != kUnknown) check_setting(size, 1, "size");
  const bool is_known = input != kUnknown && size != kUnknown;
  const int64_t stride = resolved.stride;
  const int64_t extent = (size - 1) * resolved.dilation + 1;
  if (is_same) {
    if (input != kUnknown) resolved.output = ceil_div(input, stride);
    // With steps of one, the padding is the same for every input.
    if (is_known || (stride == 1 && size != kUnknown) || size == 1) {
      const int64_t uncovered = input == kUnknown ? 1 : input - (resolved.output - 1) * stride;
      const int64_t padding = std::max<int64_t>(extent - uncovered, 0);
      resolved.before = padding / 2;
      resolved.after = padding - resolved.before;
    } else {
      resolved.before = resolved.after = kUnknown;
    }
  } else if (is_known) {
    const int64_t padded = input + resolved.before + resolved.after;
    resolved.output = (padded - extent + stride) / stride;
    require(resolved.output >= 0, "a window that spans {} does not fit in an axis of size {}", extent,
            padded);
  }
  return resolved;
}

Shape Window::output_shape(const Shape& input, std::span<const int64_t> size, int64_t channels) const {
  Shape shape{input[0]};
  for (int axis = 0; axis < rank(); ++axis)
    shape.push_back(resolve(axis, input[axis + 1], size[axis]).output);
  shape.push_back(channels);
  return shape;
}

WindowSweep::WindowSweep(const Window& window, const Shape& input, std::span<const int64_t> size)
    : batch_(input[0]) {
  for (int axis = 0; axis < window.rank(); ++axis)
    axes_[kMaxSpatialAxes - window.rank() + axis] = window.resolve(axis, input[axis + 1], size[axis]);
}

void WindowSweep::sweep(bool by_input, int64_t cost, FunctionRef<void(const Run&)> visit) const {
  const WindowAxis& depth = axes_[0];
  const WindowAxis& height = axes_[1];
  const WindowAxis& width = axes_[2];
  const auto length = [&](const WindowAxis& axis) { return by_input ? axis.input : axis.output; };
  const auto taps_of = [&](const WindowAxis& axis, Span owned, const auto& then) {
    for_each_tap(axis, by_input ? owned : Span{0, axis.input}, by_input ? Span{0, axis.output} : owned, then);
  };
  const auto visit_row = [&](int64_t row, Span columns) {
    const int64_t y = row % length(height);
    const int64_t z = row / length(height) % length(depth);
    const int64_t image = row / length(height) / length(depth);
    taps_of(depth, {z, z + 1}, [&](int64_t i, Span zs) {
      taps_of(height, {y, y + 1}, [&](int64_t j, Span ys) {
        const int64_t input_row =
            (image * depth.input + depth.source(zs.begin, i)) * height.input + height.source(ys.begin, j);
        const int64_t output_row = (image * depth.output + zs.begin) * height.output + ys.begin;
        taps_of(width, columns, [&](int64_t k, Span xs) {
          visit({(i * height.size + j) * width.size + k, input_row * width.input + width.source(xs.begin, k),
                 output_row * width.output + xs.begin, xs.end - xs.begin, width.stride});
        });
      });
    });
  };
  for (const WindowAxis& axis : axes_) cost *= std::min(axis.size, axis.input);
  const int64_t row_length = length(width);
  parallel_ranges(
      batch_ * length(depth) * length(height) * row_length, cost, [&](int64_t begin, int64_t end) {
        for (int64_t row = begin / row_length; row * row_length < end; ++row) {
          const int64_t start = row * row_length;
          visit_row(row, {std::max<int64_t>(begin - start, 0), std::min(end - start, row_length)});
        }
      });
}

}  // namespace thaw::core
