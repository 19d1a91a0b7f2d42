// Resizing and cropping. A last bit decides which pixel is taken, so positions are found as TensorFlow does.
#include <cmath>
#include <numeric>

#include "formats/export/recipes.h"
#include "ops/resample.h"
#include "ops/resize.h"
#include "ops/warp.h"

namespace thaw::core::exporting {
namespace {

Val images_of(const Site& s) { return with_shape(s[0], Shape::of_rank(4)); }

// For numbers that are not negative; halves go up.
Val rounded(Val at) { return floor(at) + as_float(greater_equal(at - floor(at), 0.5)); }

Val nearest_sources(Val input, Val output, bool aligns, bool is_centred) {
  Val scale = as_float(input) / as_float(output);
  if (aligns)
    scale = select(greater(minimum(input, output), 1), as_float(input - 1) / as_float(output - 1), scale);
  const Val steps = as_float(range(output));
  const Val at = (is_centred ? steps + 0.5 : steps) * scale;
  return minimum(as_long(aligns ? rounded(at) : at), input - 1);
}

// Whether TensorFlow takes the pixel i * input / output, and no other engine's rounding could take another.
bool is_plain_nearest(int64_t input, int64_t output, bool aligns, bool is_centred) {
  constexpr int64_t kLongestExact = 2048;
  if (input == kUnknown || output == kUnknown || aligns || output > kLongestExact || input > kLongestExact) {
    return false;
  }
  if (output % input != 0 && std::gcd(input, output) != 1) return false;
  const ResizeAxis axis(input, output, false, is_centred);
  for (int64_t i = 0; i < output; ++i) {
    const float at = (static_cast<float>(i) + (is_centred ? 0.5F : 0)) * axis.scale;
    if (axis.clamp(static_cast<int64_t>(at)) != i * input / output) return false;
  }
  return true;
}

Val resampled(Val x, int axis, const Filter& filter) {
  int64_t width = 1;
  for (const std::vector<Tap>& taps : filter) width = std::max(width, std::ssize(taps));
  Ints sources;
  std::vector<float> weights;
  for (const std::vector<Tap>& taps : filter) {
    for (int64_t i = 0; i < width; ++i) {
      const Tap tap = i < std::ssize(taps) ? taps[i] : Tap{taps.empty() ? 0 : taps[0].source, 0};
      sources.push_back(tap.source);
      weights.push_back(tap.weight);
    }
  }
  const Shape shape{std::ssize(filter), width};
  const Val scales = with_trailing_axes(x.builder().constant(Tensor::of<float>(shape, weights)), 3 - axis);
  return reduce(Reduction::sum,
                gather(x, x.builder().constant(Tensor::of<int64_t>(shape, sources)), axis) * scales,
                Ints{axis + 1});
}

Val resized_planes(Val x, Val size, std::string method, std::string coordinates) {
  return interleaved(build(planar_resize, {planar(x), as_long(size)},
                           {{"method", std::move(method)}, {"coordinates", std::move(coordinates)}}));
}

Replacement expand_resize(const Site& s) {
  Val x = images_of(s);
  const std::string& method = s.attrs.text("method");
  const bool aligns = s.attrs.flag("align_corners"), is_centred = s.attrs.flag("half_pixel_centers");
  if (method == "bilinear") {
    return resized_planes(as_float(x), s[1], "linear",
                          aligns ? "align_corners" : (is_centred ? "half_pixel" : "asymmetric"));
  }
  if (method == "nearest") {
    const auto is_plain = [&](int axis) {
      return is_plain_nearest(x.shape()[axis], s.result().shape[axis], aligns, is_centred);
    };
    if (x.dtype() == DType::float32 && is_plain(1) && is_plain(2)) {
      return resized_planes(x, s[1], "nearest", "asymmetric");
    }
    for (const int axis : {2, 1}) {
      const Val output = as_long(index_axis(s[1], 0, axis - 1));
      x = gather(x, nearest_sources(length(x, axis), output, aligns, is_centred), axis);
    }
    return x;
  }
  const Ints size = fixed_ints(s[1], "the new size");
  x = as_float(x);
  for (const int axis : {1, 2}) {
    const ResizeAxis along(known_dim(x, axis), size[axis - 1], aligns, is_centred);
    x = method == "area" ? resampled(x, axis, area_filter(along)) / along.scale
                         : resampled(x, axis, bicubic_filter(along));
  }
  return x;
}

Replacement expand_scale_and_translate(const Site& s) {
  const Ints size = fixed_ints(s[1], "the new size");
  const Tensor *scale = s[2].known_value(), *translation = s[3].known_value();
  if (!scale || !translation) refuse("its scale and translation must be constant; give --shape");
  Val x = as_float(images_of(s));
  for (const int axis : {1, 2}) {
    x = resampled(x, axis,
                  sampling_filter(sampling_kernel(s.attrs.text("kernel")), known_dim(x, axis), size[axis - 1],
                                  scale->data<float>()[axis - 1], translation->data<float>()[axis - 1],
                                  s.attrs.flag("antialias")));
  }
  return x;
}

// Where the samples of each box fall along one axis: [boxes, samples, 1] for rows, [boxes, 1, samples] for
// columns.
struct CropAxis {
  CropAxis(const Site& s, Val images, int axis) {
    const Val boxes = with_shape(s[1], {kUnknown, 4});
    const Val first = slice_axis(boxes, 1, axis, axis + 1), last = slice_axis(boxes, 1, axis + 2, axis + 3);
    const Val count = index_axis(s[3], 0, axis), span = as_float(length(images, axis + 1) - 1);
    const Val step = (last - first) * span / as_float(maximum(count - 1, 1));
    const Val all =
        select(greater(count, 1), first * span + as_float(range(count)) * step, 0.5 * (first + last) * span);
    const Val wanted = expand_dims(all, 2 - axis);
    is_inside = logical_and(greater_equal(wanted, 0), less_equal(wanted, span));
    at = select(is_inside, wanted, 0);
  }

  Val at, is_inside;
};

Replacement expand_crop_and_resize(const Site& s) {
  const Val images = as_float(images_of(s));
  const CropAxis rows(s, images, 0), columns(s, images, 1);
  const Val pixels = reshaped(images, {product_of_dims(images, 0, 3), length(images, 3)});
  const Val first_row = with_trailing_axes(flat(as_long(s[2])), 2) * length(images, 1);
  const auto pixel = [&](Val y, Val x) {
    return gather(pixels, (first_row + as_long(y)) * length(images, 2) + as_long(x));
  };
  const auto blend = [](Val at, const auto& value_at) {
    const Val low = value_at(floor(at));
    return low + (value_at(ceil(at)) - low) * expand_dims(at - floor(at), 3);
  };
  const Val crops =
      s.attrs.text("method") == "nearest"
          ? pixel(rounded(rows.at), rounded(columns.at))
          : blend(rows.at, [&](Val y) { return blend(columns.at, [&](Val x) { return pixel(y, x); }); });
  return select(expand_dims(logical_and(rows.is_inside, columns.is_inside), 3), crops, s.attrs.real("fill"));
}

}  // namespace

Rules image_rules() {
  return {
      {"expand_resize", &op::resize, expanding<expand_resize>},
      {"expand_scale_and_translate", &op::scale_and_translate, expanding<expand_scale_and_translate>},
      {"expand_crop_and_resize", &op::crop_and_resize, expanding<expand_crop_and_resize>},
  };
}

}  // namespace thaw::core::exporting
