#pragma once

#include "device/kernels/layers.h"

namespace thaw::core::device::kernels {

// (boxes, operands...), all float32: a BoxDecoding. An index is a box. All threads take the same steps.
struct DecodeBoxes {
  static constexpr int kRank = 5;
  static constexpr int kMostSteps = 64;

  struct Access {
    THAW_BODY uint32_t at(const uint32_t (&box)[kRank]) const {
      uint32_t position = offset;
      THAW_UNROLL
      for (int i = 0; i < kRank; ++i) position += box[i] * strides[i];
      return position;
    }

    uint32_t offset;
    uint32_t strides[kRank];
  };

  struct Step {
    enum Kind : uint8_t { read, activate, add, sub, mul, div, minimum, maximum };

    THAW_BODY float of(float a, float b) const {
      if (kind == activate) {
        if (activation.kind == Activation::clamp) return Activation::clamped(a, activation.a, activation.b);
        return activation.kind == Activation::none ? a : activation.of(a);
      }
      if (kind == add) return a + b;
      if (kind == sub) return a - b;
      if (kind == mul) return product(a, b);
      if (kind == div) return a / b;
      return b != b ? b : kind == minimum ? lesser(a, b) : greater(a, b);
    }

    Kind kind;
    uint8_t first, second;  // earlier steps; of a read, the first is its buffer
    Activation activation;
    Access access;
  };

  THAW_BODY void operator()(uint32_t index, const Buffers& b) const {
    uint32_t box[kRank];
    THAW_UNROLL
    for (int i = kRank - 1; i >= 0; --i) box[i] = grid[i].split_off(index);
    float values[kMostSteps];
    THAW_KEEP_LOOP
    for (uint32_t i = 0; i < step_count; ++i) {
      const Step& step = steps[i];
      values[i] = step.kind == Step::read ? load<float>(b[step.first], step.access.at(box))
                                          : step.of(values[step.first], values[step.second]);
    }
    const uint32_t place = first_edge.at(box);
    THAW_UNROLL
    for (uint32_t edge = 0; edge < 4; ++edge) store(b[0], place + edge * edge_stride, values[edges[edge]]);
  }

  Divisor grid[kRank];
  Access first_edge;
  uint32_t edge_stride;
  uint32_t step_count;
  uint8_t edges[4];
  Step steps[kMostSteps];
};

// Before CUDA 12.1, all the parameters of a kernel must fit in 4 KiB.
static_assert(sizeof(DecodeBoxes) + sizeof(Buffers) + sizeof(uint64_t) <= 4096);

}  // namespace thaw::core::device::kernels
