#pragma once

#include "device/kernels/body.h"

// Types and widths are parameters rather than template arguments. All threads take the same branch, which
// costs little beside a load, and each kernel is compiled once.

namespace thaw::core::device::kernels {

enum class Element : uint8_t { float32, float16, int32, int64, uint8 };  // a boolean is a uint8

template <typename T, int kCount>
struct alignas(sizeof(T) * kCount) Pack {
  T at[kCount];
};

using Quad = Pack<float, 4>;

// Of float32, float16 or uint8.
THAW_BODY float load_float(const Bytes& bytes, Element type, uint32_t i) {
  if (type == Element::float32) return load<float>(bytes, i);
  if (type == Element::float16) return from_half(load<uint16_t>(bytes, i));
  return load<uint8_t>(bytes, i);
}

THAW_BODY void store_float(const Bytes& bytes, Element type, uint32_t i, float value) {
  if (type == Element::float32) return store(bytes, i, value);
  store(bytes, i, to_half(value));
}

THAW_BODY int64_t load_integer(const Bytes& bytes, Element type, uint32_t i) {
  if (type == Element::int32) return load<int32_t>(bytes, i);
  if (type == Element::int64) return load<int64_t>(bytes, i);
  return load<uint8_t>(bytes, i);
}

THAW_BODY void store_integer(const Bytes& bytes, Element type, uint32_t i, int64_t value) {
  if (type == Element::int32) return store(bytes, i, static_cast<int32_t>(value));
  if (type == Element::int64) return store(bytes, i, value);
  store(bytes, i, static_cast<uint8_t>(value));
}

// Floats that are read and written four at a time, or else one at a time as the first of four.
struct Floats {
  THAW_BODY Quad read(const Bytes& bytes, uint32_t i) const {
    if (!is_packed) return {{load_float(bytes, type, i), 0, 0, 0}};
    if (type == Element::float32) return load<Quad>(bytes, i);
    const auto halves = load<Pack<uint16_t, 4>>(bytes, i);
    return {
        {from_half(halves.at[0]), from_half(halves.at[1]), from_half(halves.at[2]), from_half(halves.at[3])}};
  }
  THAW_BODY void write(const Bytes& bytes, uint32_t i, const Quad& quad) const {
    if (!is_packed) return store_float(bytes, type, i, quad.at[0]);
    if (type == Element::float32) return store(bytes, i, quad);
    store<Pack<uint16_t, 4>>(
        bytes, i, {{to_half(quad.at[0]), to_half(quad.at[1]), to_half(quad.at[2]), to_half(quad.at[3])}});
  }

  Element type;
  bool is_packed;  // only for float32 and float16
};

// The quad of `value(0)` to `value(3)`.
template <typename Value>
THAW_BODY Quad quad_of(const Value& value) {
  return {{value(0), value(1), value(2), value(3)}};
}

// 1, 2, 4, 8 or 16 bytes that are only moved, from its start on.
using Unit = Pack<uint32_t, 4>;

THAW_BODY Unit load_unit(const Bytes& bytes, uint32_t width, uint32_t i) {
  if (width == 16) return load<Unit>(bytes, i);
  if (width == 8) {
    const auto pair = load<Pack<uint32_t, 2>>(bytes, i);
    return {{pair.at[0], pair.at[1], 0, 0}};
  }
  if (width == 4) return {{load<uint32_t>(bytes, i), 0, 0, 0}};
  if (width == 2) return {{load<uint16_t>(bytes, i), 0, 0, 0}};
  return {{load<uint8_t>(bytes, i), 0, 0, 0}};
}

THAW_BODY void store_unit(const Bytes& bytes, uint32_t width, uint32_t i, const Unit& unit) {
  if (width == 16) return store(bytes, i, unit);
  if (width == 8) return store<Pack<uint32_t, 2>>(bytes, i, {{unit.at[0], unit.at[1]}});
  if (width == 4) return store(bytes, i, unit.at[0]);
  if (width == 2) return store(bytes, i, static_cast<uint16_t>(unit.at[0]));
  store(bytes, i, static_cast<uint8_t>(unit.at[0]));
}

// (from, to), between float32 and float16. An index is four elements.
struct Convert {
  THAW_BODY void operator()(uint32_t index, const Buffers& b) const {
    if (index < count / 4) return Floats{to, true}.write(b[1], index, Floats{from, true}.read(b[0], index));
    THAW_KEEP_LOOP
    for (uint32_t i = index * 4; i < count; ++i) store_float(b[1], to, i, load_float(b[0], from, i));
  }

  Element from;
  Element to;
  uint32_t count;
};

}  // namespace thaw::core::device::kernels
