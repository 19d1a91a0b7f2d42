#pragma once

#include <cstring>
#include <string_view>

#include "base/error.h"

namespace thaw::core {

// The number at `offset`; fails if the bytes end before it does.
template <typename T>
T little_endian(std::string_view bytes, size_t offset) {
  require(offset <= bytes.size() && sizeof(T) <= bytes.size() - offset, "the file is cut short");
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

}  // namespace thaw::core
