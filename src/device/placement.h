#pragma once

#include <unordered_map>

#include "device/chooser.h"

namespace thaw::core::device {

// Why a node runs where it does.
enum class Place : uint8_t {
  device,
  shape_arithmetic,  // these three are on the host
  no_kernel,
  fewer_copies,
};

// For sets of operands, such as DeviceOp::on_host. They have none past the 64th.
inline bool has_bit(uint64_t bits, size_t i) { return i < 64 && (bits >> i & 1); }

// For an op that needs no elements of some operands, because it reads a shape or only passes tensors in and
// out of a list: the bits of those operands. The host runs it on them wherever they are. Zero for any other
// op.
uint64_t untouched_operands(const Node& node);

// Where each node without regions runs. Convolutions and products are on the device; of the others that have
// a kernel there, all are but those that save copies by running on the host. A large copy counts as several.
class Placement {
 public:
  explicit Placement(const Graph& graph);

  Place place(const Node& node) const { return choices_.at(&node).place; }
  // Null for a node that has no kernel to run on the device.
  const DeviceOp* device_op(const Node& node) const;
  // Values that are wanted on the side where they are not made, but for inputs and results.
  const std::vector<const Value*>& crossings() const { return crossings_; }

 private:
  class Planner;
  struct Choice {
    Place place;
    const DeviceOp* op;
  };

  std::unordered_map<const Node*, Choice> choices_;
  std::vector<const Value*> crossings_;
};

}  // namespace thaw::core::device
