#pragma once

#include "ops/formula.h"

namespace thaw::core {

namespace op {
// (float32 operands...) {a BoxDecoding} -> the boxes. Backends form it at load, for operands of known shapes.
extern const OpDef decode_boxes;
}  // namespace op

// Where an element lies in a row-major tensor, for each box.
struct BoxAccess {
  int64_t offset = 0;
  PerAxis strides{};  // for each axis of the boxes; never negative, and 0 along one that has a single box

  auto operator<=>(const BoxAccess&) const = default;
};

// The four edges of a box, as one formula of single elements of the operands.
struct BoxDecoding {
  static constexpr int64_t kEdges = 4;
  static constexpr int kMostRank = 5;
  static constexpr size_t kMostOperands = 19;
  static constexpr size_t kMostSteps = 64;

  struct Read {
    int64_t operand;
    BoxAccess access;
  };

  static BoxDecoding of(const Attrs& attrs);
  Attrs to_attrs() const;

  // The result's shape, with one element for each box.
  Shape grid() const;
  // Where that edge is in the result.
  BoxAccess place_of(int64_t edge) const;

  Shape shape;  // of the result
  int axis;     // along which the edges lie
  std::vector<Read> reads{};
  FormulaSteps steps{};  // the index of an operand step is that of a read
  Ints edges{};          // their steps
};

}  // namespace thaw::core
