#pragma once

#include <cmath>

#include "ir/builder.h"

// All that reduced precision adds to the portable graph. Every other op goes on computing in float32, between
// these; a backend fuses them into kernels that do not.

namespace thaw::core {

namespace op {
// (x float32) {Levels} -> uint8: round(x / scale) + zero_point, held between 0 and 255. Halves go to the even
// neighbour, and NaN gives 0.
extern const OpDef quantize;
// (x uint8) {Levels} -> float32: (x - zero_point) * scale.
extern const OpDef dequantize;
// (weights float16), or (weights int8, scales float32 [the last axis]) -> float32: weights * scales. It is
// not folded, so the weights stay narrow.
extern const OpDef widen_weights;
}  // namespace op

// The 256 numbers that a uint8 tensor stands for. As attributes: "scale" and "zero_point".
struct Levels {
  static constexpr int kHighest = 255;

  float scale = 1;
  int zero_point = 0;

  // Fails on attributes that describe none.
  static Levels of(const Attrs& attrs);
  Attrs attrs() const;
  bool operator==(const Levels& other) const = default;

  uint8_t level_of(float x) const {
    const float level = std::nearbyint(x / scale) + static_cast<float>(zero_point);
    return level > 0 ? static_cast<uint8_t>(std::min<float>(level, kHighest)) : 0;
  }
  float value_of(uint8_t level) const { return static_cast<float>(level - zero_point) * scale; }
};

Val quantize(Val x, const Levels& levels);
Val dequantize(Val x, const Levels& levels);

}  // namespace thaw::core
