#include "lower/interpolation.h"

#include <cmath>

#include "base/text.h"
#include "lower/arrays.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/range.h"
#include "ops/resize.h"
#include "ops/shape.h"

namespace thaw::core {
namespace {

Val as_float(Val x) { return cast(x, DType::float32); }

std::optional<double> known_number(Val x) {
  return x && x.known_value() ? std::optional(x.known_value()->to_number()) : std::nullopt;
}

bool is_crop(const Interpolation& how) { return how.coordinates == "tf_crop_and_resize"; }

// An axis with both its size and its scale.
struct Stretch : ResizedAxis {
  Stretch(Val x, const ResizedAxis& given) : ResizedAxis(given), length(length_of(x, axis)) {
    const std::optional<double> factor = known_number(scale);
    require(factor.value_or(1) > 0, "a scale cannot be {}", factor.value_or(1));
    if (!size) size = cast(as_float(length) * scale, DType::int64);
    if (!scale) scale = as_float(size) / as_float(length);
    is_exact = !given.scale || (!given.size && factor && *factor == std::floor(*factor)) ||
               known_number(as_float(length) * scale - as_float(size)) == 0.0;
  }

  Val length;
  bool is_exact;  // the scale is the size over the length
};

bool is_idle(const Stretch& axis, const Interpolation& how) {
  const bool is_whole = !is_crop(how) || (known_number(axis.start) == 0.0 && known_number(axis.end) == 1.0);
  return is_whole && axis.is_exact && known_number(axis.scale) == 1.0;
}

// In float32 and in this order, as the last bit can decide which element is nearest.
Val source_coordinates(const Stretch& axis, const Interpolation& how) {
  const Val at = as_float(range(axis.size));
  const Val length = as_float(axis.length);
  const Val size = as_float(axis.size);
  const Val is_single = equal(axis.size, 1);
  const Val centred = (at + 0.5) / axis.scale;
  const std::string& mode = how.coordinates;
  if (mode == "asymmetric") return at / axis.scale;
  if (mode == "half_pixel") return centred - 0.5;
  if (mode == "tf_half_pixel_for_nn") return select(equal(axis.scale, 1), at, centred);
  if (mode == "pytorch_half_pixel") return select(is_single, 0, centred - 0.5);
  if (mode == "half_pixel_symmetric") return length / 2 * (1 - size / (axis.scale * length)) + centred - 0.5;
  if (mode == "align_corners") return select(is_single, 0, at * (length - 1) / (size - 1));
  require(is_crop(how), "{} is not a way to transform coordinates", quote(mode));
  require(axis.start && axis.end, "a crop needs its region");
  return select(is_single, 0.5 * (axis.start + axis.end) * (length - 1),
                axis.start * (length - 1) + at * (axis.end - axis.start) * (length - 1) / (size - 1));
}

Val rounded(Val at, Val scale, const std::string& rounding) {
  if (rounding == "floor") return floor(at);
  if (rounding == "ceil") return ceil(at);
  if (rounding == "simple") return select(less(scale, 1), ceil(at), floor(at));
  const Val fraction = at - floor(at);
  if (rounding == "round_prefer_floor") return floor(at) + as_float(greater(fraction, 0.5));
  require(rounding == "round_prefer_ceil", "{} is not a way to round", quote(rounding));
  return floor(at) + as_float(greater_equal(fraction, 0.5));
}

Val pick(Val x, const Stretch& axis, Val positions) {
  return gather(x, clamp(cast(positions, DType::int64), 0, axis.length - 1), axis.axis);
}

Val filter(Val x, const Stretch& axis, Val at, const Interpolation& how) {
  const Val one = x.builder().number(1, DType::float32);
  const Val narrowing = how.antialias ? minimum(axis.scale, 1) : one;
  const Val reach = ceil((how.method == "cubic" ? 2 : 1) / narrowing);
  const Val taps = expand_dims(floor(at), 1) + range(1 - reach, reach + 1, one);
  Val weights = tap_weights((taps - expand_dims(at, 1)) * narrowing, how);
  if (how.excludes_outside)
    weights = select(logical_or(less(taps, 0), greater_equal(taps, as_float(axis.length))), 0, weights);
  if (how.excludes_outside || how.antialias)
    weights = weights / reduce(Reduction::sum, weights, Ints{1}, true);
  weights = with_trailing_axes(cast(weights, x.dtype()), known_rank(x) - 1 - axis.axis);
  return reduce(Reduction::sum, pick(x, axis, taps) * weights, Ints{axis.axis + 1});
}

Val resize_axis(Val x, const Stretch& axis, const Interpolation& how) {
  const Val at = source_coordinates(axis, how);
  const Val y = how.method == "nearest" ? pick(x, axis, rounded(at, axis.scale, how.rounding))
                                        : filter(x, axis, at, how);
  if (!is_crop(how)) return y;
  const Val is_outside = logical_or(less(at, 0), greater(at, as_float(axis.length) - 1));
  return select(with_trailing_axes(is_outside, known_rank(x) - 1 - axis.axis), how.fill, y);
}

// Whether the IR's Resize computes the same along this axis. It multiplies by the inverse of the scale, so it
// picks the same nearest elements only where that is exact.
bool suits_image_op(const Stretch& axis, const Interpolation& how) {
  const std::string& mode = how.coordinates;
  const double scale = known_number(axis.scale).value_or(0);
  if (axis.axis != 1 && axis.axis != 2) return false;
  if (how.method == "nearest") {
    const bool repeats = mode == "asymmetric" ? how.rounding == "floor" || how.rounding == "simple"
                                              : mode == "half_pixel" && how.rounding.starts_with("round");
    return repeats && axis.is_exact && scale >= 1 && scale == std::exp2(std::ilogb(scale));
  }
  const bool is_centred =
      mode == "half_pixel" || (mode == "pytorch_half_pixel" && (scale >= 2 || known_number(axis.size) > 1.0));
  return how.method == "linear" && !how.antialias &&
         (mode == "align_corners" || (axis.is_exact && (is_centred || mode == "asymmetric")));
}

Val resize_all(Val x, const std::vector<Stretch>& axes, const Interpolation& how) {
  const auto suits = [&](const Stretch& axis) { return suits_image_op(axis, how); };
  if (x.shape().rank() == 4 && x.dtype() == DType::float32 && std::ranges::all_of(axes, suits)) {
    Vals size{length_of(x, 1), length_of(x, 2)};
    for (const Stretch& axis : axes) size[axis.axis - 1] = axis.size;
    return resize(x, stack(size), how.method == "linear" ? "bilinear" : "nearest",
                  how.coordinates == "align_corners", how.coordinates.ends_with("half_pixel"));
  }
  for (const Stretch& axis : axes) x = resize_axis(x, axis, how);
  return x;
}

// Filters compute in floats; integers are rounded and saturate.
Val resize_as_floats(Val x, const std::vector<Stretch>& axes, const Interpolation& how) {
  const DType dtype = x.dtype();
  if (how.method == "nearest" || dtype == DType::float64) return resize_all(x, axes, how);
  const Val y = resize_all(as_float(x), axes, how);
  if (!is_integer(dtype)) return cast(y, dtype);
  const double count = std::ldexp(1.0, static_cast<int>(8 * element_size(dtype)));
  const double lowest = is_signed_integer(dtype) ? -count / 2 : 0;
  return cast(clamp(round(y), lowest, lowest + count - 1), dtype);
}

}  // namespace

Val interpolate(Val x, std::vector<ResizedAxis> axes, const Interpolation& how) {
  require(how.method == "nearest" || how.method == "linear" || how.method == "cubic",
          "{} is not a way to resize", quote(how.method));
  const int rank = known_rank(x);
  std::vector<Stretch> stretches;
  for (ResizedAxis& axis : axes) {
    axis.axis = positive_axis(x, axis.axis);
    require(std::ranges::count(stretches, axis.axis, &Stretch::axis) == 0, "axis {} is named twice",
            axis.axis);
    if (const Stretch stretch(x, axis); !is_idle(stretch, how)) stretches.push_back(stretch);
  }
  if (stretches.empty()) return x;
  const bool has_channels_first = rank >= 3 && std::ranges::count(stretches, 1, &Stretch::axis) == 0;
  if (!has_channels_first) return resize_as_floats(x, stretches, how);
  for (Stretch& stretch : stretches) stretch.axis = std::max(stretch.axis - 1, 0);
  return to_channels_first(resize_as_floats(to_channels_last(x, rank), stretches, how), rank);
}

Val tap_weights(Val distances, const Interpolation& how) {
  const Val d = abs(distances);
  if (how.method == "linear") return maximum(1 - d, 0);
  const double a = how.cubic_slope;
  const Val near = ((a + 2) * d - (a + 3)) * d * d + 1;
  const Val far = ((a * d - 5 * a) * d + 8 * a) * d - 4 * a;
  return select(less_equal(d, 1), near, select(less(d, 2), far, 0));
}

}  // namespace thaw::core
