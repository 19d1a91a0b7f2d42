#pragma once

#include <cstdint>

namespace thaw::core {

// Sets `to[i] = value(i)` for each i below `count`; `value(i)` may read `to[i]` but no other element of `to`.
// It works in blocks of a fixed size, which compilers vectorise at -O2 without having to rule out aliasing.
template <typename T, typename Value>
void fill_lanes(T* to, int64_t count, const Value& value) {
  constexpr int kBlock = 8;
  int64_t i = 0;
  for (; i + kBlock <= count; i += kBlock) {
    T block[kBlock];
#pragma GCC unroll 8
    for (int j = 0; j < kBlock; ++j) block[j] = value(i + j);
#pragma GCC unroll 8
    for (int j = 0; j < kBlock; ++j) to[i + j] = block[j];
  }
  for (; i < count; ++i) to[i] = value(i);
}

}  // namespace thaw::core
