#pragma once

#include "ops/activation.h"

// Convolutions and products together with the elementwise work that follows them. Backends form these at
// load; they are never part of the portable graph.

namespace thaw::core {

namespace op {
// (the core op's operands, scale [channels], bias [channels][, residual]) {its attributes, a FusedActivation}
// -> activation(core * scale + bias + residual), in float32. The residual has the result's shape.
extern const OpDef fused_conv;
extern const OpDef fused_conv_transpose;
extern const OpDef fused_matmul;
}  // namespace op

struct Fusion {
  const OpDef* core;
  const OpDef* fused;
  int core_operands;

  int scale() const { return core_operands; }
  int bias() const { return core_operands + 1; }
  int residual() const { return core_operands + 2; }
  // For a core op or its fused twin; null for any other.
  static const Fusion* of(const OpDef& op);
};

}  // namespace thaw::core
