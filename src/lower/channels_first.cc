#include "lower/channels_first.h"

#include <cmath>
#include <limits>
#include <utility>

#include "lower/arrays.h"
#include "ops/blocks.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/pad.h"
#include "ops/patches.h"
#include "ops/pool.h"
#include "ops/range.h"
#include "ops/shape.h"

namespace thaw::core::channels_first {
namespace {

using Padding = Sliding::Padding;

int spatial_rank(Val x) {
  require(known_rank(x) >= 3, "the shape {} has no spatial axes", x.shape());
  return x.shape().rank() - 2;
}

// A window over a tensor whose channels are last.
class Placement {
 public:
  Placement(Val x, Ints size, const Sliding& sliding)
      : x(to_channels_last(x, static_cast<int>(size.size()) + 2)),
        size(std::move(size)),
        window(Window::dense(static_cast<int>(this->size.size()))),
        padding_(sliding.padding) {
    if (!sliding.strides.empty()) window.strides = sliding.strides;
    if (!sliding.dilations.empty()) window.dilations = sliding.dilations;
    if (padding_ == Padding::given && !sliding.pads_before.empty()) window.pads_before = sliding.pads_before;
    if (padding_ == Padding::given && !sliding.pads_after.empty()) window.pads_after = sliding.pads_after;
    window.is_same = padding_ != Padding::given;
    require(window.strides.size() == this->size.size(), "there should be a stride for each spatial axis");
    Window::of(window.attrs());
    overhang_.resize(window.rank());
    if (sliding.rounds_up && !window.is_same) add_overhang();
    if (padding_ == Padding::same_lower) settle_margins();
  }

  // Whether `window` cannot say where the margins are, so that they must be added to `x`.
  bool needs_padding() const { return padding_ == Padding::same_lower && window.is_same; }

  // Moves the margins from the window into `x`, but for the overhang unless `with_overhang`. Gives them.
  Val pad_with(Val value, bool with_overhang = true) {
    Vals margins(2, x.builder().number(0, DType::int64));
    for (int axis = 0; axis < window.rank(); ++axis) {
      const int64_t kept = with_overhang ? 0 : overhang_[axis];
      const Vals pair = window.is_same
                            ? same_margins(axis)
                            : Vals{index(window.pads_before[axis]), index(window.pads_after[axis] - kept)};
      margins.insert(margins.end(), pair.begin(), pair.end());
      window.pads_before[axis] = 0;
      window.pads_after[axis] = kept;
    }
    margins.insert(margins.end(), 2, index(0));
    window.is_same = false;
    const Val pairs = reshape(stack(margins), Ints{-1, 2});
    const Tensor* known = pairs.known_value();
    if (!known || known->to_ints() != Ints(known->size())) x = pad(x, pairs, value);
    return pairs;
  }

  Val leave(Val y) const { return to_channels_first(y, window.rank() + 2); }
  int64_t extent(int axis) const {
    if (size[axis] == kUnknown) refuse("the size of the filter must be known before the run");
    return (size[axis] - 1) * window.dilations[axis] + 1;
  }

  Val x;
  Ints size;
  Window window;

 private:
  Val index(int64_t number) const { return x.builder().constant(Tensor::scalar(number)); }

  // Enough for one more window wherever rounding up gives one, whatever the size of the input.
  void add_overhang() {
    for (int axis = 0; axis < window.rank(); ++axis) {
      int64_t& after = window.pads_after[axis];
      const int64_t reach =
          std::min(after + window.strides[axis] - 1, std::max<int64_t>(extent(axis) - 1, 0));
      overhang_[axis] = std::max<int64_t>(reach - after, 0);
      after = reach;
    }
  }

  void settle_margins() {
    Window settled = window;
    settled.is_same = false;
    for (int axis = 0; axis < window.rank(); ++axis) {
      const WindowAxis upper = window.resolve(axis, x.shape()[axis + 1], size[axis]);
      if (upper.before == kUnknown) return;
      settled.pads_before[axis] = upper.after;
      settled.pads_after[axis] = upper.before;
    }
    window = settled;
  }

  Vals same_margins(int axis) const {
    const Val uncovered = floor_mod(length_of(x, axis + 1) - 1, window.strides[axis]) + 1;
    const Val total = maximum(extent(axis) - uncovered, 0);
    const Val half = total / 2;
    return padding_ == Padding::same_upper ? Vals{half, total - half} : Vals{total - half, half};
  }

  Padding padding_;
  Ints overhang_;
};

int filter_rank(Val x, Val filter) { return spatial_rank(filter.shape().has_rank() ? filter : x); }

Ints filter_size(Val filter, int rank) {
  Ints size(rank);
  for (int axis = 0; axis < rank; ++axis) size[axis] = filter.shape()[axis + 2];
  return size;
}

// [a, b, spatial...] as [spatial..., b, a].
Val with_taps_first(Val filter, int rank) {
  Ints order = axes_between(2, rank + 2);
  order.insert(order.end(), {1, 0});
  return transpose(filter, order);
}

Val lowest_value(Val x) {
  const int bits = static_cast<int>(8 * element_size(x.dtype()));
  const double integer = is_signed_integer(x.dtype()) ? -std::ldexp(1.0, bits - 1) : 0;
  return x.builder().number(is_float(x.dtype()) ? -std::numeric_limits<double>::infinity() : integer,
                            x.dtype());
}

// Cuts `y`, the whole result of a transposed convolution, to `size`.
Val fit_to_size(Val y, const Ints& size, const Ints& output_padding, Padding padding) {
  const Val zero = y.builder().number(0, DType::int64);
  Vals before{zero}, after{zero};
  for (size_t axis = 0; axis < size.size(); ++axis) {
    const Val excess = length_of(y, static_cast<int64_t>(axis) + 1) - size[axis];
    const Val total = maximum(excess + output_padding[axis], 0);
    const Val first = padding == Padding::same_upper ? total / 2 : total - total / 2;
    before.push_back(-first);
    after.push_back(first - excess);
  }
  before.push_back(zero);
  after.push_back(zero);
  return pad_or_crop(y, stack(before), stack(after));
}

// The last axis, seen as a matrix with that many rows, transposed.
Val transpose_channels(Val x, Val rows) {
  const Val channels = length_of(x, -1);
  const Val matrix = reshape(range(channels), stack({rows, channels / rows}));
  return gather(x, reshape(transpose(matrix, Ints{1, 0}), Ints{-1}), 3);
}

}  // namespace

Val per_channel(Val vector, Val x) { return with_trailing_axes(vector, known_rank(x) - 2); }

Val convolve(Val x, Val filter, const Sliding& sliding) {
  const int rank = filter_rank(x, filter);
  Placement placed(x, filter_size(filter, rank), sliding);
  if (placed.needs_padding()) placed.pad_with({});
  return placed.leave(conv(placed.x, with_taps_first(filter, rank), placed.window));
}

Val convolve_transposed(Val x, Val filter, int64_t groups, const Sliding& sliding, Ints output_padding,
                        const Ints& output_size) {
  const int rank = filter_rank(x, filter);
  if (output_padding.empty()) output_padding.resize(rank);
  require(std::ssize(output_padding) == rank && (output_size.empty() || std::ssize(output_size) == rank),
          "the output's padding and size should have an entry for each of {} axes", rank);
  const bool has_pads = output_size.empty() && sliding.padding == Padding::given;
  const Placement placed(x, filter_size(filter, rank),
                         has_pads ? sliding : Sliding{sliding.strides, sliding.dilations});
  Window window = placed.window;
  Vals shape{length_of(placed.x, 0)};
  Ints unreached(2 * static_cast<size_t>(rank + 2));  // what no tap reaches, and a window cannot express
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t stride = window.strides[axis];
    int64_t& before = window.pads_before[axis];
    int64_t after = output_size.empty() ? window.pads_after[axis] - output_padding[axis] : 0;
    if (output_size.empty() && !has_pads) {
      const int64_t total = std::max<int64_t>(placed.extent(axis) + output_padding[axis] - stride, 0);
      before = sliding.padding == Padding::same_upper ? total / 2 : total - total / 2;
      after = placed.extent(axis) - stride - before;
    }
    if (after <= -stride) unreached[2 * axis + 3] = -std::exchange(after, 0);
    window.pads_after[axis] = std::max<int64_t>(after, 0);
    shape.push_back((length_of(placed.x, axis + 1) - 1) * stride + (placed.extent(axis) - before - after));
  }
  shape.push_back(length_of(filter, 1) * groups);
  Val y = conv_transpose(placed.x, with_taps_first(filter, rank), stack(shape), window);
  if (unreached != Ints(unreached.size())) y = pad(y, unreached);
  return placed.leave(output_size.empty() ? y : fit_to_size(y, output_size, output_padding, sliding.padding));
}

Val pool_maxima(Val x, const Ints& size, const Sliding& sliding) {
  Placement placed(x, size, sliding);
  if (placed.needs_padding()) placed.pad_with(lowest_value(x));
  return placed.leave(max_pool(placed.x, size, placed.window));
}

Val pool_positions(Val x, const Ints& size, const Sliding& sliding, bool is_column_major) {
  const Placement placed(x, size, sliding);
  if (placed.needs_padding())
    refuse("the positions of maxima with SAME_LOWER padding need an input of fixed size");
  Attrs attrs = placed.window.attrs();
  attrs.set("size", size);
  attrs.set("counts_batch", true);
  const Val found = x.builder().add_all(op::arg_max_pool, {placed.x}, attrs)[1];
  // Each element's position in `x`, laid out as the pool saw the elements.
  const int rank = placed.window.rank() + 2;
  Ints order = axes_between(0, rank);
  if (is_column_major) std::reverse(order.begin() + 2, order.end());
  const Val stored_shape = gather(dims_of(x), ints_beside(x, order));
  const Val positions = transpose(reshape(range(size_of(x, DType::int64)), stored_shape), order);
  return placed.leave(gather(reshape(to_channels_last(positions, rank), Ints{-1}), found));
}

Val pool_averages(Val x, const Ints& size, const Sliding& sliding, bool counts_padding) {
  Placement placed(x, size, sliding);
  const auto average = [&](Val input) { return average_pool(input, size, placed.window); };
  if (counts_padding) placed.pad_with({}, false);
  if (!placed.needs_padding()) return placed.leave(average(placed.x));
  const Val ones = full_like(placed.x, 1);
  const Val margins = placed.pad_with({});
  return placed.leave(average(placed.x) / average(pad(ones, margins)));
}

Val pool_sums(Val x, const Ints& size, const Sliding& sliding) {
  Placement placed(x, size, sliding);
  placed.pad_with({});
  const Val averages = average_pool(placed.x, size, placed.window);
  return placed.leave(averages * Shape(size).size());
}

Val space_to_depth(Val x, int64_t block, bool blocks_first) {
  const Val y = core::space_to_depth(to_channels_last(x, 4), block);
  return to_channels_first(blocks_first ? y : transpose_channels(y, length_of(y, -1) / length_of(x, 1)), 4);
}

Val depth_to_space(Val x, int64_t block, bool blocks_first) {
  x = to_channels_last(x, 4);
  if (!blocks_first) x = transpose_channels(x, length_of(x, -1) / block / block);
  return to_channels_first(core::depth_to_space(x, block), 4);
}

}  // namespace thaw::core::channels_first
