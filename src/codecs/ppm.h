#pragma once

#include <cstdio>

#include "base/tensor.h"

namespace thaw::core {

// The next binary PPM frame of a stream as uint8 [height, width, 3], or an empty Tensor at its end. Reads
// nothing past the frame, so it returns as soon as a live source has sent it.
Tensor read_ppm(std::FILE* stream);

}  // namespace thaw::core
