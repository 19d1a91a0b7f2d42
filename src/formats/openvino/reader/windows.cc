// Convolution, pooling and resizing.
#include <cmath>

#include "formats/openvino/reader/operation.h"
#include "lower/channels_first.h"
#include "lower/interpolation.h"
#include "ops/known.h"
#include "ops/patches.h"
#include "ops/shared_dims.h"

namespace thaw::core::openvino {
namespace {

using N = const Operation&;
using channels_first::Sliding;

Sliding sliding_of(N n) {
  const std::string mode = n.choice("auto_pad", "explicit notset valid same_upper same_lower auto");
  Sliding sliding{.strides = n.ints("strides"), .dilations = n.ints("dilations")};
  if (mode == "same_upper" || mode == "auto") sliding.padding = Sliding::Padding::same_upper;
  if (mode == "same_lower") sliding.padding = Sliding::Padding::same_lower;
  if (mode == "explicit" || mode == "notset") {
    sliding.pads_before = n.ints("pads_begin");
    sliding.pads_after = n.ints("pads_end");
  }
  return sliding;
}

int64_t entry(const Ints& list, int64_t axis, int64_t idle) {
  constexpr int64_t kLargest = int64_t{1} << 30;
  const int64_t number = axis < std::ssize(list) ? list[axis] : idle;
  require(number >= idle && number < kLargest, "a window cannot have a size, step or margin of {}", number);
  return number;
}

// [groups, a, b, spatial...] to [groups * a, b, spatial...]
Val without_groups(Val filter) {
  return reshape(filter,
                 concat({stack({length_between(filter, 0, 2)}), slice_axis(dims_of(filter), 0, 2)}, 0));
}

// Where all sizes are known, what is cut off becomes margins that the convolution leaves out.
std::optional<Val> convolve_to_known_size(N n, Val filter, int64_t groups, const Sliding& given) {
  const int64_t rank = known_rank(filter) - 2;
  if (!n[2].known_value() || !n[0].shape().slice(2).is_static() || !filter.shape().is_static())
    return std::nullopt;
  const Ints size = n.fixed(2, "size");
  Sliding sliding{given.strides, given.dilations};
  Ints extra;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t full =
        add_dims(multiply_dims(n[0].shape()[axis + 2] - 1, entry(given.strides, axis, 1)),
                 multiply_dims(filter.shape()[axis + 2] - 1, entry(given.dilations, axis, 1)) + 1);
    const int64_t surplus = full - entry(size, axis, 0);
    const int64_t total = std::max<int64_t>(surplus + entry(n.ints("output_padding"), axis, 0), 0);
    const int64_t before = given.padding == Sliding::Padding::given        ? entry(given.pads_before, axis, 0)
                           : given.padding == Sliding::Padding::same_lower ? total / 2
                                                                           : total - total / 2;
    sliding.pads_before.push_back(before);
    sliding.pads_after.push_back(std::max<int64_t>(surplus - before, 0));
    extra.push_back(std::max<int64_t>(before - surplus, 0));
  }
  return channels_first::convolve_transposed(n[0], filter, groups, sliding, extra);
}

// The whole result, cut or padded to the size that the third input gives. Here it is "same_lower" that takes
// an odd margin off the end.
Val convolve_to_size(N n, Val filter, int64_t groups, const Sliding& given) {
  const int64_t rank = known_rank(filter) - 2;
  require(rank > 0 && compatible(n[2].shape(), {rank}), "it needs a size for each of {} axes", rank);
  if (const std::optional<Val> known = convolve_to_known_size(n, filter, groups, given)) return *known;
  const auto per_axis = [&](const Ints& list) {
    Ints numbers;
    for (int64_t axis = 0; axis < rank; ++axis) numbers.push_back(entry(list, axis, 0));
    return n.indices(numbers);
  };
  const Val full =
      channels_first::convolve_transposed(n[0], filter, groups, {given.strides, given.dilations});
  const Val surplus = slice_axis(dims_of(full), 0, 2) - n.vector(2);
  const Val total = maximum(surplus + per_axis(n.ints("output_padding")), 0);
  const Val before = given.padding == Sliding::Padding::given        ? per_axis(given.pads_before)
                     : given.padding == Sliding::Padding::same_lower ? total / 2
                                                                     : total - total / 2;
  return pad_or_crop(full, concat({n.indices({0, 0}), -before}, 0),
                     concat({n.indices({0, 0}), before - surplus}, 0));
}

// Without a size, an automatic padding is none.
Val convolve_transposed(N n, Val filter, int64_t groups) {
  if (groups == kUnknown) refuse("the number of groups must be known before the run");
  Sliding sliding = sliding_of(n);
  if (n.optional(2)) return convolve_to_size(n, filter, groups, sliding);
  sliding.padding = Sliding::Padding::given;
  return channels_first::convolve_transposed(n[0], filter, groups, sliding, n.ints("output_padding"));
}

// Unlike "ceil_torch", "ceil" keeps a last window that starts beyond the input, and so covers nothing.
void require_covered_windows(N n, const Sliding& sliding) {
  const Ints size = n.ints("kernel");
  for (int64_t axis = 0; axis < std::ssize(size); ++axis) {
    const int64_t extent = (entry(size, axis, 1) - 1) * entry(sliding.dilations, axis, 1) + 1;
    const int64_t stride = entry(sliding.strides, axis, 1), after = entry(sliding.pads_after, axis, 0);
    const int64_t length = n[0].shape()[axis + 2], end = length + entry(sliding.pads_before, axis, 0);
    if (length == kUnknown ? stride + after > extent : round_up(end + after - extent, stride) >= end) {
      refuse("its last window may lie wholly outside the input");
    }
  }
}

Sliding pool_sliding(N n) {
  Sliding sliding = sliding_of(n);
  const std::string rounding = n.choice("rounding_type", "floor ceil ceil_torch");
  sliding.rounds_up = rounding != "floor" && sliding.padding == Sliding::Padding::given;
  if (sliding.rounds_up && rounding == "ceil") require_covered_windows(n, sliding);
  return sliding;
}

Vals max_pool(N n) {
  const Ints size = n.ints("kernel");
  const Sliding sliding = pool_sliding(n);
  const Val maxima = channels_first::pool_maxima(n[0], size, sliding);
  if (n.layer.outputs.size() < 2) return {maxima};
  const Val span = length_between(n[0], positive_axis(n[0], n.integer("axis", 0)), kToEnd);
  const Val places = floor_mod(channels_first::pool_positions(n[0], size, sliding), span);
  return {maxima, cast(places, n.dtype("index_element_type", DType::int64))};
}

Val average_pool(N n) {
  const bool excludes = n.flag("exclude-pad", n.flag("exclude_pad", true));
  const Ints size = n.ints("kernel");
  const Sliding sliding = pool_sliding(n);
  // What a last window overhangs counts as padding too.
  if (!excludes && sliding.rounds_up) {
    return channels_first::pool_sums(n[0], size, sliding) / Shape(size).size();
  }
  return channels_first::pool_averages(n[0], size, sliding, !excludes);
}

// Bin i of k covers the positions from floor(i * length / k) up to ceil((i + 1) * length / k).
Val adaptive_average(N n) {
  Val x = n[0];
  for (int axis = 2; axis < known_rank(x); ++axis) {
    const Val bins = index_axis(n.vector(1), 0, axis - 2), length = length_of(x, axis);
    if (bins.known_value() && bins.known_value()->to_int() == 1) {
      x = reduce(Reduction::mean, x, Ints{axis}, true);
      continue;
    }
    const Val at = expand_dims(range(length), 1), bin = range(bins);
    const Val covers = cast(
        logical_and(greater((at + 1) * bins, bin * length), less(at * bins, (bin + 1) * length)), x.dtype());
    const Val weights = covers / reduce(Reduction::sum, covers, Ints{0}, true);
    x = along_last_axis(x, axis, [&](Val rows) { return matmul_with_vectors(rows, weights); });
  }
  return x;
}

Val image_patches(N n) {
  const std::string mode = n.choice("auto_pad", "valid same_upper");
  const Window window{n.ints("strides"), n.ints("rates"), mode != "valid", {0, 0}, {0, 0}};
  Attrs attrs = window.attrs();
  attrs.set("size", n.ints("sizes"));
  return to_channels_first(build(op::patches, {to_channels_last(n[0], 4)}, attrs), 4);
}

Interpolation interpolation_of(N n) {
  const std::string mode =
      n.choice("mode", "nearest linear linear_onnx cubic bilinear_pillow bicubic_pillow");
  Interpolation how{mode == "nearest" ? mode : mode.find("linear") != mode.npos ? "linear" : "cubic"};
  how.cubic_slope = n.real("cube_coeff", -0.75);
  // OpenVINO's CPU plugin does not antialias what it can resize as "linear_onnx".
  const bool antialiases = mode == "linear" && n.flag("antialias") && known_rank(n[0]) > 4;
  how.antialias = how.excludes_outside = mode.ends_with("pillow") || antialiases;
  if (n.opset < 4) {
    how.coordinates = n.flag("align_corners", true) ? "align_corners" : "asymmetric";
    how.rounding = "simple";
  } else if (!mode.ends_with("pillow")) {
    how.coordinates = n.choice("coordinate_transformation_mode",
                               "half_pixel pytorch_half_pixel asymmetric tf_half_pixel_for_nn align_corners");
    how.rounding = n.choice("nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil simple");
  }
  return how;
}

Val with_margins(N n) {
  Ints before = n.ints("pads_begin"), after = n.ints("pads_end");
  before.resize(known_rank(n[0]));
  after.resize(before.size());
  const bool has_none = before == after && before == Ints(before.size());
  return has_none ? n[0] : pad_or_crop(n[0], n.indices(before), n.indices(after));
}

Val resize(N n) {
  constexpr double kScaleSlack = 1e-6;  // so that a third of 3 is 1
  const Val x = with_margins(n);
  const size_t axes_input = n.opset >= 11 ? 2 : 3;
  const Ints named = n.opset < 4              ? n.ints("axes")
                     : n.optional(axes_input) ? n.fixed(axes_input, "axes")
                                              : axes_between(0, known_rank(x));
  const bool has_sizes = n.choice("shape_calculation_mode", "sizes scales") == "sizes";
  std::vector<ResizedAxis> axes;
  for (int64_t i = 0; i < std::ssize(named); ++i) {
    ResizedAxis axis{positive_axis(x, named[i])};
    if (has_sizes) {
      if (spells_dimension(n[1], i, x, axis.axis)) continue;
      axis.size = index_axis(n.vector(1), 0, i);
    } else {
      axis.scale = cast(index_axis(n[axes_input - 1], 0, i), DType::float32);
      const Tensor* known = axis.scale.known_value();
      if (!known || known->to_number() != std::floor(known->to_number())) {
        axis.size =
            cast(cast(length_of(x, axis.axis), DType::float32) * (axis.scale + kScaleSlack), DType::int64);
        // An axis that keeps its length keeps its elements.
        axis.scale = select(equal(axis.size, length_of(x, axis.axis)), 1, axis.scale);
      }
    }
    axes.push_back(axis);
  }
  return interpolate(x, axes, interpolation_of(n));
}

constexpr OpRule kRules[] = {
    {"Convolution", [](N n) { return channels_first::convolve(n[0], n[1], sliding_of(n)); }},
    {"GroupConvolution",
     [](N n) { return channels_first::convolve(n[0], without_groups(n[1]), sliding_of(n)); }},
    {"ConvolutionBackpropData", [](N n) { return convolve_transposed(n, n[1], 1); }},
    {"GroupConvolutionBackpropData",
     [](N n) { return convolve_transposed(n, without_groups(n[1]), n[1].shape()[0]); }},
    {"MaxPool", [](N n) { return max_pool(n); }},
    {"AvgPool", [](N n) { return average_pool(n); }},
    {"AdaptiveAvgPool", [](N n) { return adaptive_average(n); }},
    {"ExtractImagePatches", [](N n) { return image_patches(n); }},
    {"Interpolate", [](N n) { return resize(n); }},
};

}  // namespace

OpRules window_rules() { return kRules; }

}  // namespace thaw::core::openvino
