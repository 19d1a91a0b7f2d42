#include "device/picture.h"

#include "device/choosers/own.h"

namespace thaw::core::device {
namespace {

constexpr int64_t kMostSamples = 1 << 28;  // beyond which the host says whether it is too large

kernels::PreparePicture::Axis axis_of(const AxisPlacement& axis) {
  return {axis.scale, static_cast<double>(axis.cut), narrow(axis.length), narrow(axis.covered)};
}

}  // namespace

Tensor prepare_picture(Context& context, const PicturePreparer& preparer, const Tensor& picture) {
  const PicturePlacement placement = preparer.place({picture.dim(0), picture.dim(1)});
  const DType dtype = preparer.dtype();
  const Shape shape = preparer.input_shape(placement);
  if ((!is_single_or_half(dtype) && dtype != DType::uint8) || picture.size() == 0 ||
      std::max(picture.size(), shape.size()) > kMostSamples)
    return preparer.prepare(picture);
  const Recipe& recipe = preparer.recipe();
  const int64_t pixels = shape.size() / recipe.channels;
  kernels::PreparePicture kernel{.down = axis_of(placement.rows),
                                 .across = axis_of(placement.columns),
                                 .width = kernels::Divisor(placement.columns.size),
                                 .to = *element_of(dtype),
                                 .channels = narrow(recipe.channels),
                                 .pixel_stride = narrow(preparer.is_channels_first() ? 1 : recipe.channels),
                                 .channel_stride = narrow(preparer.is_channels_first() ? pixels : 1),
                                 .is_bgr = recipe.is_bgr,
                                 .divisor = recipe.divisor};
  std::ranges::copy(recipe.mean, kernel.mean);
  std::ranges::copy(recipe.deviation, kernel.deviation);
  Tensor input = context.memory().allocate_result(dtype, shape);
  context.with_lane([&](Lane& lane) {
    lane.launch(context.device().make({kernel, pixels}), {lane.upload(picture), input});
  });
  return input;
}

}  // namespace thaw::core::device
