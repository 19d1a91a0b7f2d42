#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/tensor.h"

namespace thaw::core {

bool is_npy(std::string_view bytes);

// One array in numpy's format, in either order and byte order. `U` strings become UTF-8. Pickled objects are
// never read. The result may be a view of `bytes`, which `owner` keeps alive.
Tensor decode_npy(std::string_view bytes, const std::shared_ptr<const void>& owner);

// The bytes of a .npy file, in two parts so that the elements need not be copied.
struct EncodedNpy {
  std::string header;
  Tensor body;
};

// Strings become numpy's `S` type and bfloat16 becomes float32.
EncodedNpy encode_npy(const Tensor& tensor);

// Whether a string ends in a NUL, which the `S` type cannot tell from its padding.
bool loses_trailing_nuls(const Tensor& tensor);

}  // namespace thaw::core
