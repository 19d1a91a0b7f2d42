#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "device/lane.h"
#include "device/weights.h"
#include "ir/graph.h"

// How an op gets a kernel on the device. Choosers are host code, the same for every Device.

namespace thaw::core::device {

// What a kernel is chosen for. Types are as stored, so a float32 value may be float16 here: see Halves.
struct Site {
  const Shape& shape(size_t i) const { return inputs[i].shape; }
  // The elements, on the host and in the graph's own type, of a constant or of an operand that is `on_host`.
  const Tensor& value(size_t i) const { return inputs[i].value; }

  const Node& node;
  std::span<const Type> inputs;
  std::span<const Type> outputs;  // not all empty; a dimension that depends on the elements is unknown
  Device& device;
  Weights& weights;
};

// What a kernel reads and writes. It must set every output, in the site's type.
class Call {
 public:
  explicit Call(Lane& lane) : lane(lane) {}
  virtual ~Call() = default;

  // An operand on the device, aligned, in the site's type. One that is never asked for is never uploaded.
  virtual Tensor operator[](size_t i) = 0;
  // The same for a float32 value, as float32 or float16.
  virtual Tensor as(size_t i, DType dtype) = 0;
  // New memory of the site's shape, or of this one.
  virtual Tensor output(size_t i = 0) = 0;
  virtual Tensor output(size_t i, const Shape& shape) = 0;
  // Any tensor of the lane or the host, such as a part of an operand. Operands are never written to.
  virtual void set_output(size_t i, Tensor tensor) = 0;
  // A pinned int32 zero. If a routine sets it, the node fails as bad input at the next wait.
  virtual Tensor fault(std::string_view message) = 0;

  Lane& lane;
};

struct DeviceKernel {
  std::string_view name;
  std::function<void(Call&)> run;  // empty to leave these shapes to the CPU
};

// In an fp16 model, the float32 values between layers are stored as float16.
enum class Halves : uint8_t {
  never,       // the op sees float32 alone
  moves,       // its float operands and results all have one type, which may be either
  computes,    // it reads and writes either type, each on its own, and computes in float32
  multiplies,  // a layer with float16 weights: as `computes`, and it gains from float16 operands
  follows,     // as `multiplies` where the model has such layers, and else as `never`
};

struct DeviceOp {
  const OpDef* op;
  // By attributes and types; shapes and even ranks may be unknown. Null for any operands of plain types.
  bool (*takes)(const Node&);
  DeviceKernel (*choose)(const Site&);
  // Bit i: operand i stays on the host, and the kernel is chosen again when it changes. It must cover all
  // whose elements the op's `infer` reads.
  uint64_t on_host = 0;
  Halves halves = Halves::never;
  bool is_heavy = false;  // worth any copy
};

using DeviceOps = std::vector<DeviceOp>;

// The first row that takes the node; null if there is none.
const DeviceOp* find_device_op(const Node& node);

}  // namespace thaw::core::device
