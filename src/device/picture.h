#pragma once

#include "device/context.h"
#include "vision/prepare.h"

namespace thaw::core::device {

// What `preparer.prepare(picture)` gives, bit for bit. It is made on the device from the uint8 pixels, and
// stays there, unless its type is none of float32, float16 and uint8.
Tensor prepare_picture(Context& context, const PicturePreparer& preparer, const Tensor& picture);

}  // namespace thaw::core::device
