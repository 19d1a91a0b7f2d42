#include "vision/prepare.h"

#include <cmath>

#include "base/convert.h"

namespace thaw::core {
namespace {

// With the weights and the rounding of PIL's mode L.
Tensor to_grey(const Tensor& picture) {
  Tensor grey = Tensor::allocate(DType::uint8, {picture.dim(0), picture.dim(1), 1});
  const auto* rgb = picture.data<uint8_t>();
  for (uint8_t& sample : grey.elements<uint8_t>()) {
    sample = static_cast<uint8_t>((19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 0x8000) >> 16);
    rgb += 3;
  }
  return grey;
}

bool suggests_recipe(const Detector* detector, DType dtype) {
  return detector && !detector->preprocess.empty() && is_float(dtype);
}

RecipeOptions with_defaults(RecipeOptions options, const Detector* detector, DType dtype) {
  if (!suggests_recipe(detector, dtype)) return options;
  if (options.preprocess.empty()) options.preprocess = detector->preprocess;
  if (options.channels.empty()) options.channels = "bgr";
  return options;
}

std::string_view resize_or_default(std::string_view resize, const Detector* detector, PictureSize size) {
  if (!resize.empty() || !detector) return resize;
  if (size.height != kUnknown && size.width != kUnknown) return "letterbox";
  return detector->is_retinanet && size.height == kUnknown && size.width == kUnknown ? "800:1333" : "";
}

std::string origin_of(const PictureOptions& options, const Detector* detector, DType dtype) {
  if (suggests_recipe(detector, dtype) && options.recipe.preprocess.empty()) {
    return fmt::format("{}a guess, as the model is a {}", options.empty() ? "" : "in part ",
                       detector->description);
  }
  if (options.is_stored && options.recipe.sets_range()) return "from the plan";
  return options.recipe.sets_range() ? "as given" : fmt::format("as the input is {}", dtype);
}

// The least and the most of a few elements from all over the array.
std::pair<double, double> sampled_range(const Tensor& array) {
  constexpr int64_t kSamples = 256;
  // Neighbouring samples fall in different channels and columns.
  const int64_t step = array.size() / kSamples / 6 * 6 + 1;
  std::pair<double, double> range{INFINITY, -INFINITY};
  for (int64_t i = 0; i < array.size(); i += step) {
    const double value =
        array.dtype() == DType::float32 ? array.data<float>()[i] : array.subrange(i, {}).to_number();
    range = {std::fmin(range.first, value), std::fmax(range.second, value)};
  }
  return range;
}

std::pair<double, double> range_of(const Recipe& recipe) {
  std::pair<double, double> range{INFINITY, -INFINITY};
  for (int channel = 0; channel < recipe.channels; ++channel) {
    for (const float value : {recipe.apply(0, channel), recipe.apply(UINT8_MAX, channel)}) {
      range = {std::fmin(range.first, value), std::fmax(range.second, value)};
    }
  }
  return range;
}

}  // namespace

PicturePreparer::Layout PicturePreparer::find_layout(DType dtype, const Shape& shape) {
  require(is_float(dtype) || (is_integer(dtype) && dtype != DType::int8), "{} cannot hold a picture", dtype);
  if (!shape.has_rank()) return {"NHWC", 3};
  // A layout with a known number of channels wins over one that leaves it open.
  for (const bool may_be_open : {false, true}) {
    for (const std::string_view axes : {"NHWC", "NCHW", "HWC", "NHW", "CHW"}) {
      if (std::ssize(axes) != shape.rank()) continue;
      const auto dim = [&](char axis) {
        return axes.find(axis) == axes.npos ? 1 : shape[static_cast<int64_t>(axes.find(axis))];
      };
      const int64_t channels = dim('C') == kUnknown && may_be_open ? 3 : dim('C');
      const bool is_sized = dim('H') != 0 && dim('W') != 0 && (axes != "NHW" || dim('W') != kUnknown);
      if ((channels == 1 || channels == 3) && compatible(dim('N'), 1) && is_sized) {
        return {axes, static_cast<int>(channels), {dim('H'), dim('W')}};
      }
    }
  }
  fail("the shape {} is not that of one picture with 1 or 3 channels; prepare an array and feed it as .npy",
       shape);
}

PicturePreparer::PicturePreparer(const PictureOptions& options, DType dtype, const Shape& shape,
                                 const Detector* detector)
    : dtype_(dtype),
      layout_(find_layout(dtype, shape)),
      options_{with_defaults(options.recipe, detector, dtype),
               std::string(resize_or_default(options.resize, detector, layout_.size))},
      recipe_(choose_recipe(options_.recipe, dtype, layout_.channels)),
      resize_(options_.resize, layout_.size),
      origin_(origin_of(options, detector, dtype)) {}

Shape PicturePreparer::input_shape(const PicturePlacement& placement) const {
  const Shape sizes{1, placement.rows.size, placement.columns.size, layout_.channels};
  Shape shape;
  for (const char axis : layout_.axes) shape.push_back(sizes[std::string_view("NHWC").find(axis)]);
  return shape;
}

Tensor PicturePreparer::prepare(const Tensor& picture) const {
  const int channels = layout_.channels;
  const PicturePlacement placement = resize_.place({picture.dim(0), picture.dim(1)});
  const Tensor resized = resample_picture(channels == 1 ? to_grey(picture) : picture, placement);
  const int64_t height = placement.rows.size;
  const int64_t width = placement.columns.size;
  Tensor input = Tensor::zeros(DType::float32, input_shape(placement));
  auto* target = input.data<float>();
  const bool is_planar = !layout_.axes.ends_with('C');
  const int64_t pixel_stride = is_planar ? 1 : channels;
  const int64_t channel_stride = is_planar ? height * width : 1;
  const auto* samples = resized.data<float>();
  for (int64_t y = 0; y < placement.rows.covered; ++y) {
    for (int64_t x = 0; x < placement.columns.covered; ++x, samples += channels) {
      for (int channel = 0; channel < channels; ++channel) {
        const float value =
            recipe_.apply(samples[recipe_.is_bgr ? channels - 1 - channel : channel], channel);
        target[(y * width + x) * pixel_stride + channel * channel_stride] =
            is_float(dtype_) ? value : std::round(value);
      }
    }
  }
  return convert(input, dtype_);
}

std::string PicturePreparer::describe() const {
  return fmt::format("{}; {} ({})", to_string(recipe_), resize_.describe(), origin_);
}

std::optional<std::string> PicturePreparer::find_contradiction(const Tensor& array) const {
  if (!is_float(array.dtype()) || array.rank() != std::ssize(layout_.axes)) return std::nullopt;
  if (layout_.channels == 3 && array.dim(is_channels_first() ? -3 : -1) != 3 &&
      array.dim(is_channels_first() ? -1 : -3) == 3) {
    return fmt::format("has the shape {}, with its channels {}", array.shape(),
                       is_channels_first() ? "last" : "first");
  }
  const auto [least, most] = sampled_range(array);
  const auto [darkest, brightest] = range_of(recipe_);
  // Sharpening resizes overshoot a little; and a blank picture has no range to judge by.
  const double span = brightest - darkest;
  const bool is_outside = least < darkest - 0.15 * span || most > brightest + 0.15 * span;
  const bool is_squeezed = most > least && std::max(-least, most) < 0.02 * span;
  if (!is_outside && !is_squeezed) return std::nullopt;
  return fmt::format("has values from about {:.3g} to {:.3g}, where the model expects {:.3g} to {:.3g}",
                     least, most, darkest, brightest);
}

}  // namespace thaw::core
