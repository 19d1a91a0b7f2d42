#pragma once

#include <unordered_set>
#include <vector>

#include "device/context.h"
#include "device/placement.h"
#include "runtime/executor.h"

namespace thaw::core::device {

// Runs each node where placement has put it. A value stays where it was made, also in lists and from step to
// step of a loop, and is copied to the other side when it is first wanted there.
class DeviceExecutor final : public Executor {
 public:
  DeviceExecutor(const Program& program, const Backend& backend, const BufferPool& pool, Context& context);

  // Inputs and destinations may be on the device.
  std::vector<Tensor> run(std::vector<Tensor> inputs, const RunOptions& options) override;

 private:
  class NodeCall;

  // A value's copies on the device, besides what its slot holds.
  struct Copies {
    Tensor exact;
    Tensor half;
    // From one to the other. A graph is replayed only if its routines are the same ones.
    RoutinePtr conversion;
    std::pair<DType, int64_t> converted;  // to what type, and how many elements
  };

  // A node's kernel, with what that was chosen for.
  struct Chosen {
    bool is_ready = false;
    std::vector<Type> inputs;
    std::vector<Type> outputs;
    std::vector<size_t> read_operands;  // those whose elements decided
    DeviceKernel kernel;
  };

  void run_kernel(const Instruction& instruction) override;
  void report_regions(const Instruction& instruction) override;
  const Tensor& readable(Slot slot) override;
  void release(const Slots& slots) override;

  void run_on_host(const Instruction& instruction);
  // Gives the kernel's name, or an empty one if there is no kernel for these shapes.
  std::string_view run_on_device(const Instruction& instruction, const DeviceOp& row);
  bool still_holds(const Instruction& instruction, const Chosen& chosen);
  void infer(const Instruction& instruction, const DeviceOp& row, Chosen& chosen);
  void choose(const Instruction& instruction, const DeviceOp& row, Chosen& chosen);

  Tensor on_device(Slot slot, DType dtype);
  void bring_to_host(std::span<const Slot> slots);
  // Copies on the host, in the graph's types.
  std::vector<Tensor> host_copies(std::span<const Slot> slots);
  Tensor list_on_host(const Tensor& list);
  void deliver(std::vector<Tensor>& results);

  Context& context_;
  Placement placement_;
  std::unordered_set<const Value*> halves_;
  std::vector<Copies> copies_;  // by slot
  std::vector<Chosen> chosen_;  // by instruction
  Lane* lane_ = nullptr;        // during a run
};

}  // namespace thaw::core::device
