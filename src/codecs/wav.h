#pragma once

#include <string_view>

#include "base/tensor.h"

namespace thaw::core {

struct Sound {
  Tensor samples;  // float32 [time, channels], from -1 to 1
  int32_t rate;    // samples a second
};

// Reads 16-bit PCM, the one encoding that TensorFlow reads.
Sound decode_wav(std::string_view bytes);

}  // namespace thaw::core
