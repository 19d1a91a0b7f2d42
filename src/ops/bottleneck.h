#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (x, then the filter, scale and bias of each stage[, the last one's residual]) -> three FusedConvs in a row:
// MobileNet's expansion, depthwise convolution and projection. A stage's attributes have its number before
// their names, as in "1.strides". Backends form it at load.
extern const OpDef fused_bottleneck;
}  // namespace op

struct Bottleneck {
  static constexpr int kStages = 3;
  static constexpr int filter(int stage) { return 1 + 3 * stage; }
  static constexpr int scale(int stage) { return 2 + 3 * stage; }
  static constexpr int bias(int stage) { return 3 + 3 * stage; }
  static constexpr int kResidual = 1 + 3 * kStages;

  static Attrs stage_attrs(const Attrs& attrs, int stage);
  // The shapes of the input and of each stage's result.
  static std::vector<Shape> shapes(const Attrs& attrs, FunctionRef<Shape(int operand)> shape_of);
};

// From FusedConv nodes, each of which reads the one before.
Val fused_bottleneck(Builder& builder, const std::array<const Node*, Bottleneck::kStages>& stages);

}  // namespace thaw::core
