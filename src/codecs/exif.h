#pragma once

#include <string_view>

#include "base/tensor.h"

namespace thaw::core {

constexpr int kUpright = 1;

// The orientation, from 1 to 8, that a JPEG or PNG file records; kUpright if it has no valid one.
int exif_orientation(std::string_view bytes);

// uint8 [height, width, channels], turned and mirrored as a viewer shows a picture of that orientation.
Tensor turn_upright(const Tensor& picture, int orientation);

}  // namespace thaw::core
