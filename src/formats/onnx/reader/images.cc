// Ops that sample images, and that choose among boxes.
#include <limits>

#include "formats/onnx/reader/operation.h"
#include "lower/interpolation.h"
#include "lower/iteration.h"
#include "lower/suppression.h"
#include "ops/shared_dims.h"

namespace thaw::core::onnx {
namespace {

// Before opset 13 an input that does not apply is an empty tensor.
Val unless_empty(Val x) { return x && x.shape().size() != 0 ? x : Val{}; }

Val given_scales(const Operation& n) {
  if (!n.attrs.has("scales")) return unless_empty(n.optional(n.op == "Resize" && n.opset >= 11 ? 2 : 1));
  const auto& scales = n.attrs.get<std::vector<double>>("scales");
  return n.builder.constant(
      Tensor::of({std::ssize(scales)}, std::vector<float>(scales.begin(), scales.end())));
}

Interpolation interpolation_of(const Operation& n) {
  const std::string method = n.text("mode", "nearest");
  if (n.op == "Upsample" || n.opset < 11)
    return {method == "bilinear" ? "linear" : method, "asymmetric", "simple"};
  return {method,
          n.text("coordinate_transformation_mode", "half_pixel"),
          n.text("nearest_mode", "round_prefer_floor"),
          n.real("cubic_coeff_a", -0.75),
          n.flag("antialias"),
          n.flag("exclude_outside"),
          n.real("extrapolation_value", 0)};
}

// Gives all the axes the one scale that keeps them within their sizes, or that makes them cover those.
void keep_aspect_ratio(Val x, std::vector<ResizedAxis>& axes, const std::string& policy) {
  require(policy == "not_larger" || policy == "not_smaller", "{} is not a way to keep the aspect ratio",
          quote(policy));
  const auto length = [&](const ResizedAxis& axis) { return cast(length_of(x, axis.axis), DType::float32); };
  Vals scales;
  for (const ResizedAxis& axis : axes) scales.push_back(cast(axis.size, DType::float32) / length(axis));
  const Val scale = reduce(policy == "not_larger" ? Reduction::min : Reduction::max, stack(scales), Ints{0});
  for (ResizedAxis& axis : axes) {
    axis.scale = scale;
    axis.size = cast(scale * length(axis) + 0.5, DType::int64);
  }
}

Val resize(const Operation& n) {
  const Val x = n[0];
  const Interpolation how = interpolation_of(n);
  const Val sizes = unless_empty(n.optional(3));
  const Val scales = sizes ? Val{} : given_scales(n);
  require(sizes || scales, "it needs scales or sizes");
  const bool is_crop = how.coordinates == "tf_crop_and_resize";
  const std::string policy = sizes ? n.text("keep_aspect_ratio_policy", "stretch") : "stretch";
  const Ints named = n.ints("axes").empty() ? axes_between(0, known_rank(x)) : n.ints("axes");
  const int64_t count = std::ssize(named);
  require(compatible((sizes ? sizes : scales).shape(), {count}),
          "it needs a scale or a size for each of {} axes", count);
  std::vector<ResizedAxis> axes;
  for (int64_t i = 0; i < count; ++i) {
    ResizedAxis axis{positive_axis(x, named[i])};
    if (sizes && !is_crop && policy == "stretch" && spells_dimension(sizes, i, x, axis.axis)) continue;
    (sizes ? axis.size : axis.scale) = index_axis(sizes ? sizes : scales, 0, i);
    if (is_crop) {
      const Val region = unless_empty(n.optional(1));
      axis.start =
          region ? cast(index_axis(region, 0, i), DType::float32) : n.builder.number(0, DType::float32);
      axis.end = region ? cast(index_axis(region, 0, count + i), DType::float32)
                        : n.builder.number(1, DType::float32);
    }
    axes.push_back(axis);
  }
  if (policy != "stretch") keep_aspect_ratio(x, axes, policy);
  return interpolate(x, axes, how);
}

// The elements along one axis that some points are made of: both are [points..., taps].
struct Taps {
  Val indices;
  Val weights;
};

// `at` is from -1 to 1 over an axis of that length.
Taps grid_taps(const Operation& n, Val at, Val length) {
  const std::string mode = n.text("mode", "linear");
  const std::string border = n.text("padding_mode", "zeros");
  const bool is_aligned = n.flag("align_corners");
  const Val size = cast(length, at.dtype());
  at = expand_dims(is_aligned ? (at + 1) / 2 * (size - 1) : ((at + 1) * size - 1) / 2, -1);
  Taps taps{round(at), full_like(at, 1)};
  if (mode != "nearest") {
    const bool is_cubic = mode == "cubic" || mode == "bicubic";
    require(is_cubic || mode == "linear" || mode == "bilinear", "{} is not a way to sample", quote(mode));
    taps.indices = floor(at) + cast(n.indices(is_cubic ? Ints{-1, 0, 1, 2} : Ints{0, 1}), at.dtype());
    taps.weights = tap_weights(taps.indices - at, {is_cubic ? "cubic" : "linear"});
  }
  if (border == "zeros") {
    taps.weights =
        select(logical_or(less(taps.indices, 0), greater_equal(taps.indices, size)), 0, taps.weights);
  } else if (border == "reflection") {
    const Val period = maximum(is_aligned ? 2 * size - 2 : 2 * size, 1);
    const Val phase = floor_mod(taps.indices, period);
    taps.indices = minimum(phase, period - (is_aligned ? 0 : 1) - phase);
  } else {
    require(border == "border", "{} is not a way to pad", quote(border));
  }
  return {clamp(cast(clamp(taps.indices, 0, size), DType::int64), 0, length - 1), taps.weights};
}

Val grid_sample(const Operation& n) {
  const int rank = known_rank(n[0]);
  require(rank >= 3, "the shape {} has no spatial axes", n[0].shape());
  const DType dtype = n[0].dtype() == DType::float64 ? DType::float64 : DType::float32;
  const Val grid = cast(ensure_shape(n[1], Shape::of_rank(rank - 1) + Shape{rank - 2}), dtype);
  // Each spatial axis adds an axis of taps.
  Taps all{n.index(0), n.builder.number(1, dtype)};
  for (int axis = 2; axis < rank; ++axis) {
    const Taps own = grid_taps(n, with_trailing_axes(index_axis(grid, -1, rank - 1 - axis), axis - 2),
                               length_of(n[0], axis));
    all = {expand_dims(all.indices, -1) * length_of(n[0], axis) + own.indices,
           expand_dims(all.weights, -1) * own.weights};
  }
  const Val pixels = reshape(to_channels_last(cast(n[0], dtype), rank),
                             stack({length_of(n[0], 0), length_between(n[0], 2, rank), length_of(n[0], 1)}));
  const Val parts = gather(pixels, all.indices, 1, 1) * expand_dims(all.weights, -1);
  return cast(to_channels_first(reduce(Reduction::sum, parts, axes_between(rank - 1, 2 * rank - 3)), rank),
              n[0].dtype());
}

Val affine_grid(const Operation& n) {
  const int64_t rank = n[1].shape()[0] == kUnknown ? n[0].shape()[1] : n[1].shape()[0] - 2;
  if (rank == kUnknown) refuse("the number of spatial axes must be known before the run");
  require(rank == 2 || rank == 3, "a grid has 2 or 3 axes, not {}", rank);
  const DType dtype = n[0].dtype();
  const Val size = slice_axis(n[1], 0, 2, rank + 2);
  Vals coordinates;  // x first
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    const Val length = cast(index_axis(size, 0, axis), dtype);
    const Val at = range(length);
    const Val spread =
        n.flag("align_corners") ? 2 * at / maximum(length - 1, 1) - 1 : (2 * at + 1) / length - 1;
    coordinates.push_back(broadcast_to(with_trailing_axes(spread, rank - 1 - axis), size));
  }
  coordinates.push_back(full_like(coordinates[0], 1));
  const Val points = reshape(stack(coordinates, -1), Ints{-1, rank + 1});
  const Val moved = matmul_with_vectors(points, transpose(n[0], Ints{0, 2, 1}));
  return reshape(moved, concat({stack({length_of(n[0], 0)}), size, n.indices({rank})}, 0));
}

// For each of `bins` along one side of a box, the two neighbours of each of its samples.
Taps box_taps(const Operation& n, Val start, Val end, int64_t bins, Val length) {
  const DType dtype = start.dtype();
  const bool is_centred = n.text("coordinate_transformation_mode",
                                 n.opset < 16 ? "output_half_pixel" : "half_pixel") == "half_pixel";
  const Val width = (is_centred ? end - start : maximum(end - start, 1)) / bins;
  const int64_t ratio = n.integer("sampling_ratio", 0);
  const Val samples =
      ratio > 0 ? n.builder.number(static_cast<double>(ratio), dtype) : maximum(ceil(width), 0);
  const Val firsts = (is_centred ? start - 0.5 : start) + cast(range(n.index(bins)), dtype) * width;
  const Val at = expand_dims(firsts, 1) + (range(samples) + 0.5) * width / samples;
  const Val size = cast(length, dtype);
  const Val counts = cast(logical_and(greater_equal(at, -1), less_equal(at, size)), dtype);
  const Val inside = clamp(at, 0, size - 1);
  const Val low = floor(inside);
  return {cast(concat({low, minimum(low + 1, size - 1)}, 1), DType::int64),
          concat({(1 - (inside - low)) * counts, (inside - low) * counts}, 1)};
}

Val roi_align(const Operation& n) {
  const Val images = to_channels_last(n[0], 4);
  const std::string mode = n.text("mode", "avg");
  require(mode == "avg" || mode == "max", "its mode should be avg or max");
  const int64_t height = n.integer("output_height", 1);
  const int64_t width = n.integer("output_width", 1);
  const Val boxes = n[1] * n.real("spatial_scale", 1);
  const Iterated done = iterate(n.builder, length_of(boxes, 0), {}, {}, [&](Val i, const Vals&) {
    const Vals box = unstack(gather(boxes, i), 0, 4);
    const Taps rows = box_taps(n, box[1], box[3], height, length_of(images, 1));
    const Taps columns = box_taps(n, box[0], box[2], width, length_of(images, 2));
    const Val row_numbers = gather(n[2], i) * length_of(images, 1) + rows.indices;
    const Val pixels = with_trailing_axes(row_numbers, 2) * length_of(images, 2) + columns.indices;
    const Val weights = with_trailing_axes(rows.weights, 2) * columns.weights;
    const Val parts = gather(reshape(images, stack({n.index(-1), length_of(images, 3)})), pixels) *
                      expand_dims(weights, -1);
    const Val count = cast(length_of(weights, 1) * length_of(weights, 3) / 4, parts.dtype());
    const Val pooled = reduce(mode == "max" ? Reduction::max : Reduction::sum, parts, Ints{1, 3});
    return LoopStep{
        .collected = {mode == "max" ? select(equal(count, 0), 0, pooled) : pooled / maximum(count, 1)}};
  });
  const Val shape = stack({done.steps, n.index(height), n.index(width), length_of(images, 3)});
  return to_channels_first(reshape(stack_all(done.lists[0], done.steps), shape), 4);
}

Val suppress(const Operation& n) {
  const DType dtype = n[0].dtype();
  const Suppression how{n.scalar(2, 0, DType::int64), n.scalar(3, 0, dtype),
                        n.scalar(4, -std::numeric_limits<double>::infinity(), dtype),
                        n.builder.number(0, dtype), n.flag("center_point_box")};
  return suppress_classes(n[0], n[1], how).rows;
}

constexpr OpRule kRules[] = {
    {"Resize Upsample", [](Operation& n) { return resize(n); }},
    {"GridSample", [](Operation& n) { return grid_sample(n); }},
    {"AffineGrid", [](Operation& n) { return affine_grid(n); }, OpRule::widened},
    {"RoiAlign", [](Operation& n) { return roi_align(n); }, OpRule::widened},
    {"NonMaxSuppression", [](Operation& n) { return suppress(n); }},
};

}  // namespace

OpRules image_rules() { return kRules; }

}  // namespace thaw::core::onnx
