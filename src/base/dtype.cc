#include "base/dtype.h"

#include <array>
#include <bit>
#include <cmath>

namespace thaw::core {
namespace {

struct Description {
  std::string_view name;
  size_t size;
};

constexpr std::array<Description, 18> kDescriptions{{
    {"float32", 4},
    {"float64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"bool", 1},
    {"complex64", 8},
    {"complex128", 16},
    {"string", sizeof(std::string)},
    {"list", 0},
    {"resource", 0},
}};

// Drops the low `count` bits, rounding to the nearest and ties to even.
uint32_t round_off(uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

constexpr uint32_t kExponentShift = (127 - 15) << 23;  // between the biases of float and float16
constexpr uint32_t kHalfInfinity = 0x7C00;

}  // namespace

std::string_view to_string(DType dtype) { return kDescriptions[static_cast<size_t>(dtype)].name; }
size_t element_size(DType dtype) { return kDescriptions[static_cast<size_t>(dtype)].size; }

void refuse_dtype(DType dtype) { refuse("the type {} is not supported here", dtype); }

Float16::Float16(float value) {
  const float magnitude = std::fabs(value);
  uint32_t half = kHalfInfinity;
  if (std::isnan(value)) {
    half |= 0x200;
  } else if (magnitude < 0x1p-14F) {
    half = static_cast<uint32_t>(std::nearbyint(magnitude * 0x1p24F));
  } else if (magnitude < 0x1p16F) {
    half = round_off(std::bit_cast<uint32_t>(magnitude) - kExponentShift, 13);
  }
  bits = static_cast<uint16_t>(half | (std::signbit(value) ? 0x8000 : 0));
}

Float16::operator float() const {
  const uint32_t half = bits & 0x7FFFU;
  float magnitude = static_cast<float>(half) * 0x1p-24F;
  if (half >= 0x400) {
    magnitude = std::bit_cast<float>((half << 13) + kExponentShift * (half >= kHalfInfinity ? 2 : 1));
  }
  return std::copysign(magnitude, (bits & 0x8000) ? -1.0F : 1.0F);
}

BFloat16::BFloat16(float value) {
  const auto wide = std::bit_cast<uint32_t>(value);
  bits = static_cast<uint16_t>(std::isnan(value) ? (wide >> 16) | 0x40 : round_off(wide, 16));
}

BFloat16::operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

}  // namespace thaw::core
