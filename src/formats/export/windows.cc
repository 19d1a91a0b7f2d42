// Convolutions, pooling and their kin, on planes and with padding that every engine reads alike.
#include "formats/export/recipes.h"
#include "ops/conv.h"
#include "ops/lrn.h"
#include "ops/matmul.h"
#include "ops/patches.h"
#include "ops/pool.h"

namespace thaw::core::exporting {
namespace {

// Of a window that is written as one Cut for each.
constexpr int64_t kMostTaps = 1024;

Val images_of(const Site& s, const Window& window) {
  return with_shape(s[0], Shape::of_rank(window.rank() + 2));
}

Ints window_size(Val filter, const Window& window) {
  Ints size;
  for (int axis = 0; axis < window.rank(); ++axis) size.push_back(known_dim(filter, axis));
  return size;
}

int64_t extent(const Window& window, const Ints& size, int axis) {
  return (size[axis] - 1) * window.dilations[axis] + 1;
}

// The window with its padding spelled out, if the sizes allow that.
std::optional<Window> with_known_pads(Window window, const Shape& x, const Ints& size) {
  const Window given = window;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const WindowAxis resolved = given.resolve(axis, x[axis + 1], size[axis]);
    if (resolved.before == kUnknown) return std::nullopt;
    window.pads_before[axis] = resolved.before;
    window.pads_after[axis] = resolved.after;
  }
  window.is_same = false;
  return window;
}

// The window as the planar ops take it, if they do.
std::optional<Window> plain_window(const Window& window, const Shape& x, const Ints& size) {
  if (const std::optional<Window> known = with_known_pads(window, x, size)) return known;
  for (int axis = 0; axis < window.rank(); ++axis) {
    if (window.dilations[axis] != 1 || window.strides[axis] > size[axis]) return std::nullopt;
  }
  return window;
}

Window unpadded(Window window) {
  window.is_same = false;
  window.pads_before = window.pads_after = Ints(window.rank());
  return window;
}

Val padded(Val x, const Window& window, const Ints& size, Val value = {}) {
  std::vector<Operand> margins{0, 0};
  for (int axis = 0; axis < window.rank(); ++axis) {
    if (!window.is_same) {
      margins.insert(margins.end(), {window.pads_before[axis], window.pads_after[axis]});
      continue;
    }
    const Val uncovered = floor_mod(length(x, axis + 1) - 1, window.strides[axis]) + 1;
    const Val total = maximum(extent(window, size, axis) - uncovered, 0);
    margins.insert(margins.end(), {total / 2, total - total / 2});
  }
  margins.insert(margins.end(), {0, 0});
  return pad(x, reshape(longs(x.builder(), margins), Ints{window.rank() + 2, 2}), value);
}

// For each tap of the window, in row-major order, what it sees at every position.
Vals taps(Val x, const Window& window, const Ints& size, Val padding = {}) {
  if (Shape(size).size() > kMostTaps) refuse("its window has more than {} taps", kMostTaps);
  Vals views{padded(x, window, size, padding)};
  for (int axis = 0; axis < window.rank(); ++axis) {
    Vals finer;
    for (const Val view : views) {
      for (int64_t tap = 0; tap < size[axis]; ++tap) {
        const int64_t start = tap * window.dilations[axis], rest = extent(window, size, axis) - 1 - start;
        finer.push_back(cut_axis(view, axis + 1, start, rest == 0 ? kToEnd : -rest, window.strides[axis]));
      }
    }
    views = finer;
  }
  return views;
}

Val combined(Binary function, const Vals& parts) {
  Val result;
  for (const Val part : parts) result = result ? binary(function, result, part) : part;
  return result;
}

// [spatial..., a, b] to [b, a, spatial...]
Val planar_filter(Val filter, int spatial) {
  Ints order = axes_between(0, spatial);
  order.insert(order.begin(), {spatial + 1, spatial});
  return transpose(filter, order);
}

int64_t group_count(int64_t channels, int64_t per_group) {
  if (channels == 0 || per_group == 0) refuse("it has no channels");
  return channels == kUnknown || per_group == kUnknown ? kUnknown : channels / per_group;
}

// An open number of channels is taken to be the filter's, so other engines reject a feed with more groups.
Replacement expand_conv(const Site& s) {
  const Window window = Window::of(s.attrs);
  Val x = images_of(s, window);
  const int64_t groups = std::max<int64_t>(group_count(x.shape()[-1], s[1].shape()[-2]), 1);
  if (window.rank() == 0) {
    if (groups > 1) refuse("it is a product in groups");
    return matmul(x, s[1]);
  }
  const Ints size = window_size(s[1], window);
  const std::optional<Window> plain = plain_window(window, x.shape(), size);
  if (!plain) x = padded(x, window, size);
  Attrs attrs = plain.value_or(unpadded(window)).attrs();
  attrs.set("groups", groups);
  return interleaved(build(planar_conv, {planar(x), planar_filter(s[1], window.rank())}, attrs));
}

Replacement expand_conv_transpose(const Site& s) {
  const Window window = Window::of(s.attrs);
  if (window.rank() == 0) return matmul(s[0], s[1], false, true);
  const Val x = images_of(s, window);
  const Ints size = window_size(s[1], window);
  const Shape& shape = s.result().shape;
  const auto convolve = [&](const Window& cropping, const Ints& extra) {
    Attrs attrs = cropping.attrs();
    attrs.set("groups", std::max<int64_t>(group_count(shape[-1], s[1].shape()[-2]), 1));
    attrs.set("output_padding", extra);
    const Val planes = build(planar_conv_transpose, {planar(x), planar_filter(s[1], window.rank())}, attrs);
    if (shape[-1] != kUnknown) return interleaved(planes);
    // One group is assumed, and the reshape fails if more channels are wanted.
    return interleaved(reshaped(planes, {length(planes), index_axis(s[2], 0, -1), dims(planes, 2)}));
  };
  Ints extra(window.rank());
  if (shape.slice(1, -1).is_static()) {
    Window cropping = unpadded(window);
    for (int axis = 0; axis < window.rank(); ++axis) {
      const WindowAxis along = window.resolve(axis, shape[axis + 1], size[axis]);
      const int64_t after =
          (along.output - 1) * along.stride + extent(window, size, axis) - along.before - along.input;
      cropping.pads_before[axis] = along.before;
      cropping.pads_after[axis] = std::max<int64_t>(after, 0);
      extra[axis] = std::max<int64_t>(-after, 0);
    }
    return convolve(cropping, extra);
  }
  // The longest result that these strides allow, cut to the size that is wanted.
  std::vector<Operand> starts, ends;
  Ints axes;
  for (int axis = 0; axis < window.rank(); ++axis) {
    extra[axis] = window.strides[axis] - 1;
    const Val wanted = as_long(index_axis(s[2], 0, axis + 1));
    const Val full = (length(x, axis + 1) - 1) * window.strides[axis] + extent(window, size, axis);
    const Operand start = window.is_same ? Operand(maximum(full - wanted, 0) / 2) : window.pads_before[axis];
    starts.push_back(start);
    ends.emplace_back(start + wanted);
    axes.push_back(axis + 1);
  }
  return cut(convolve(unpadded(window), extra), longs(s.builder, starts), longs(s.builder, ends), axes,
             Ints(axes.size(), 1));
}

bool has_short_pads(const Window& window, const Ints& size) {
  return std::ranges::equal(window.pads_before, size, std::less()) &&
         std::ranges::equal(window.pads_after, size, std::less());
}

Replacement expand_pool(const Site& s) {
  const Window window = Window::of(s.attrs);
  const Val x = images_of(s, window);
  const Ints& size = s.attrs.ints("size");
  const std::string& function = s.attrs.text("function");
  const std::optional<Window> plain = plain_window(window, x.shape(), size);
  const bool is_dense = std::ranges::count(window.dilations, 1) == window.rank();
  if (plain && is_dense && has_short_pads(*plain, size) &&
      (x.dtype() == DType::float32 || x.dtype() == DType::float16)) {
    Attrs attrs = plain->attrs();
    attrs.set("function", function);
    attrs.set("size", size);
    return interleaved(build(planar_pool, {planar(x)}, attrs));
  }
  if (function == "max")
    return combined(Binary::maximum, taps(x, window, size, lowest(s.builder, x.dtype())));
  const Val wide = x.dtype() == DType::float64 ? x : as_float(x);
  return cast(combined(Binary::add, taps(wide, window, size)) /
                  combined(Binary::add, taps(full_like(cut_axis(wide, -1, 0, 1), 1), window, size)),
              x.dtype());
}

Replacement expand_patches(const Site& s) {
  const Window window = Window::of(s.attrs);
  return concat(taps(images_of(s, window), window, s.attrs.ints("size")), -1);
}

Replacement expand_dilate(const Site& s) {
  const Window window = Window::of(s.attrs);
  if (!is_float(s[0].dtype())) refuse("it is of integers");
  const Ints size = window_size(s[1], window);
  Vals sums = taps(images_of(s, window), window, size, lowest(s.builder, s[0].dtype()));
  const Val weights = reshaped(s[1], {Shape(size).size(), length(s[1], -1)});
  for (int64_t tap = 0; tap < std::ssize(sums); ++tap) sums[tap] = sums[tap] + index_axis(weights, 0, tap);
  return combined(Binary::maximum, sums);
}

Replacement expand_lrn(const Site& s) {
  const Val x = s[0];
  const int64_t radius = s.attrs.integer("radius");
  const double alpha = s.attrs.real("alpha"), beta = s.attrs.real("beta");
  if (known_rank(x) == 4 && alpha > 0 && beta > 0 && 2 * radius < x.shape()[-1]) {
    return interleaved(build(planar_lrn, {planar(x)}, s.attrs));
  }
  const Val distance = abs(positions(x, -1) - expand_dims(positions(x, -1), 1));
  const Val sums = matmul(x * x, cast(less_equal(distance, radius), x.dtype()));
  return x * pow(s.attrs.real("bias") + alpha * sums, -beta);
}

}  // namespace

Rules window_rules() {
  return {
      {"expand_conv", &op::conv, expanding<expand_conv>},
      {"expand_conv_transpose", &op::conv_transpose, expanding<expand_conv_transpose>},
      {"expand_pool", &op::pool, expanding<expand_pool>},
      {"expand_patches", &op::patches, expanding<expand_patches>},
      {"expand_dilate", &op::dilate, expanding<expand_dilate>},
      {"expand_lrn", &op::lrn, expanding<expand_lrn>},
  };
}

}  // namespace thaw::core::exporting
