#include "device/conversion.h"

#include "device/launch.h"

namespace thaw::core::device {

RoutinePtr make_conversion(Device& device, DType from, DType to, int64_t count) {
  using kernels::Element;
  const auto element = [](DType dtype) {
    if (dtype != DType::float32 && dtype != DType::float16) panic("the device does not convert {}", dtype);
    return dtype == DType::float32 ? Element::float32 : Element::float16;
  };
  if (count > kernels::kMostElements) refuse("a float16 tensor on the device cannot have {} elements", count);
  return device.make(
      {kernels::Convert{element(from), element(to), static_cast<uint32_t>(count)}, (count + 3) / 4});
}

}  // namespace thaw::core::device
