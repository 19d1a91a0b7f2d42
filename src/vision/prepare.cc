#include "vision/prepare.h"

#include <cmath>

#include "base/convert.h"
#include "codecs/picture.h"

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

}  // namespace

Tensor decode_rgb(std::string_view bytes) {
  const PictureFormat format = picture_format(bytes);
  if (format == PictureFormat::jpeg) return decode_jpeg(bytes, {.channels = 3});
  if (format == PictureFormat::png) return decode_png(bytes, {.channels = 3});
  require(!bytes.empty(), "the file is empty");
  require(format != PictureFormat::unknown, "it is not a JPEG or PNG picture");
  fail("it is a {} picture; convert it to PNG or JPEG", to_string(format));
}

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

PicturePreparer::PicturePreparer(const PictureOptions& options, DType dtype, const Shape& shape)
    : dtype_(dtype),
      layout_(find_layout(dtype, shape)),
      recipe_(choose_recipe(options.recipe, dtype, layout_.channels)),
      resize_(options.resize, layout_.size) {}

Tensor PicturePreparer::prepare(const Tensor& picture) const {
  const int channels = layout_.channels;
  const PicturePlacement placement = resize_.place({picture.dim(0), picture.dim(1)});
  const Tensor resized = resample_picture(channels == 1 ? to_grey(picture) : picture, placement);
  const int64_t height = placement.rows.size;
  const int64_t width = placement.columns.size;
  Shape shape;
  for (const char axis : layout_.axes) {
    shape.push_back(Shape{1, height, width, channels}[std::string_view("NHWC").find(axis)]);
  }

  Tensor input = Tensor::zeros(DType::float32, shape);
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

std::string PicturePreparer::describe() const { return to_string(recipe_) + "; " + resize_.describe(); }

}  // namespace thaw::core
