// Resizing, warping, colours and boxes.
#include <absl/strings/ascii.h>

#include "lower/axes.h"
#include "lower/families.h"
#include "ops/color.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/nms.h"
#include "ops/range.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/shape.h"
#include "ops/slice.h"
#include "ops/warp.h"

namespace thaw::core {
namespace {

Val lower_resize(const Call& c, std::string_view method) {
  return resize(c[0], c[1], method, c.flag("align_corners", false), c.flag("half_pixel_centers", false));
}

Val lower_projective_transform(const Call& c) {
  const Val size = c.count() > 2 ? c[2] : slice_axis(shape_of(c[0]), 0, 1, 3);
  const Val fill = c.count() > 3 ? c[3] : c.builder.number(0, DType::float32);
  return build(op::projective_transform, {c[0], c[1], size, fill},
               {{"method", absl::AsciiStrToLower(c.attrs.text("interpolation"))},
                {"border", absl::AsciiStrToLower(c.text("fill_mode", "CONSTANT"))}});
}

Val color(const Vals& inputs, const char* function) {
  return build(op::color, inputs, {{"function", std::string(function)}});
}

Val adjust_contrast(Val images, Val factor) {
  const Val mean = reduce(Reduction::mean, images, Ints{-3, -2}, true);
  return (images - mean) * cast(factor, images.dtype()) + mean;
}

// Each version adds an input to the one before, and the later ones add outputs.
Vals lower_nms(const Call& c) {
  Vals inputs = c.range(0, std::max<size_t>(c.count(), 3));
  const auto supply = [&](size_t position, double value) {
    if (inputs.size() == position) inputs.push_back(c.builder.number(value, DType::float32));
  };
  supply(3, c.real("iou_threshold", 0.5));
  supply(4, std::numeric_limits<float>::lowest());
  supply(5, 0);
  Vals found = c.builder.add_all(
      op::nms, inputs,
      {{"overlaps", c.op.ends_with("Overlaps")}, {"pad", c.flag("pad_to_max_output_size", false)}});
  if (c.op.ends_with("V5")) return found;
  return c.op.ends_with("V4") ? Vals{found[0], found[2]} : Vals{found[0]};
}

// Bilinear samples at the points [batch, ..., (x, y)], with zeros around each image.
Val sample_at_points(Call& c) {
  const Val images = ensure_shape(c[0], Shape::of_rank(4));
  const Vals point = unstack(c[1], -1, 2);
  const Val batch = extend_to_rank(range(dim(images, 0)), rank_of(point[0]));
  const Val image = broadcast_to(batch, shape_of(point[0]));
  const auto corner = [&](int right, int down) {
    const Val x = floor(point[0]) + right;
    const Val y = floor(point[1]) + down;
    const Val weight = (1 - abs(x - point[0])) * (1 - abs(y - point[1]));
    const Val pixel = stack({image, cast(y, DType::int32), cast(x, DType::int32)}, -1);
    return gather_nd(images, pixel, Skip::out_of_range) * expand_dims(select(is_nan(weight), 0, weight), -1);
  };
  return corner(0, 0) + corner(1, 1) + corner(0, 1) + corner(1, 0);
}

constexpr Lowering kLowerings[] = {
    {"ResizeNearestNeighbor", [](Call& c) { return lower_resize(c, "nearest"); }},
    {"ResizeBilinear", [](Call& c) { return lower_resize(c, "bilinear"); }},
    {"ResizeBicubic", [](Call& c) { return lower_resize(c, "bicubic"); }},
    {"ResizeArea", [](Call& c) { return lower_resize(c, "area"); }},
    {"ScaleAndTranslate",
     [](Call& c) {
       return c.builder.add(op::scale_and_translate, c.inputs,
                            {{"kernel", absl::AsciiStrToLower(c.text("kernel_type", "lanczos3"))},
                             {"antialias", c.flag("antialias", true)}});
     }},
    {"CropAndResize",
     [](Call& c) {
       return c.builder.add(
           op::crop_and_resize, c.inputs,
           {{"method", c.text("method", "bilinear")}, {"fill", c.real("extrapolation_value", 0)}});
     }},
    {"ImageProjectiveTransform ImageProjectiveTransformV2 ImageProjectiveTransformV3",
     [](Call& c) { return lower_projective_transform(c); }},

    {"RGBToHSV", [](Call& c) { return color({c[0]}, "rgb_to_hsv"); }},
    {"HSVToRGB", [](Call& c) { return color({c[0]}, "hsv_to_rgb"); }},
    {"AdjustHue", [](Call& c) { return color({c[0], c[1]}, "shift_hue"); }},
    {"AdjustSaturation", [](Call& c) { return color({c[0], c[1]}, "scale_saturation"); }},
    {"AdjustContrastv2", [](Call& c) { return adjust_contrast(c[0], c[1]); }},
    {"AdjustContrast",
     [](Call& c) { return clamp(adjust_contrast(cast(c[0], DType::float32), c[1]), c[2], c[3]); }},

    {"NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5 "
     "NonMaxSuppressionWithOverlaps",
     [](Call& c) { return lower_nms(c); }},
    {"Resampler Addons>Resampler", [](Call& c) { return sample_at_points(c); }},
    {"CombinedNonMaxSuppression",
     [](Call& c) {
       return c.builder.add_all(
           op::combined_nms, c.inputs,
           {{"pad_per_class", c.flag("pad_per_class", false)}, {"clip_boxes", c.flag("clip_boxes", true)}});
     }},
    {"DrawBoundingBoxes DrawBoundingBoxesV2",
     [](Call& c) {
       const Val colors = c.count() > 2 ? c[2] : c.builder.constant(Tensor::zeros(DType::float32, {0, 4}));
       return build(op::draw_boxes, {c[0], c[1], colors});
     }},
};

}  // namespace

Family image_lowerings() { return kLowerings; }

}  // namespace thaw::core
