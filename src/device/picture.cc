#include "device/picture.h"

#include "device/choosers/own.h"

namespace thaw::core::device {

bool can_prepare(const Tensor& pixels, const PicturePlan& plan) {
  return (is_single_or_half(plan.dtype) || plan.dtype == DType::uint8) &&
         std::max(pixels.size(), plan.shape.size()) <= kernels::kMostElements;
}

Tensor prepare_picture(Lane& lane, Device& device, const Tensor& pixels, const PicturePlan& plan) {
  const auto axis_of = [](const PicturePlan::Axis& axis, int64_t length) {
    return kernels::PreparePicture::Axis{axis.scale, static_cast<double>(axis.cut), narrow(length),
                                         narrow(axis.covered)};
  };
  const int64_t count = plan.rows.size * plan.columns.size;
  kernels::PreparePicture kernel{.down = axis_of(plan.rows, pixels.dim(0)),
                                 .across = axis_of(plan.columns, pixels.dim(1)),
                                 .width = kernels::Divisor(plan.columns.size),
                                 .to = *element_of(plan.dtype),
                                 .channels = narrow(plan.channels),
                                 .pixel_stride = narrow(plan.is_planar ? 1 : plan.channels),
                                 .channel_stride = narrow(plan.is_planar ? count : 1),
                                 .is_bgr = plan.is_bgr,
                                 .divisor = plan.divisor};
  std::ranges::copy(plan.mean, kernel.mean);
  std::ranges::copy(plan.deviation, kernel.deviation);
  Tensor input = lane.allocate(plan.dtype, plan.shape);
  lane.launch(device.make({kernel, count}), {lane.upload(pixels), input});
  return input;
}

}  // namespace thaw::core::device
