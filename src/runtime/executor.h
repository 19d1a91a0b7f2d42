#pragma once

#include <chrono>
#include <vector>

#include "base/memory.h"
#include "runtime/backend.h"
#include "runtime/executable.h"
#include "runtime/program.h"

namespace thaw::core {

// Runs one program, for one caller at a time. It keeps each instruction's kernel from run to run. After a run
// that threw, it must be discarded.
class Executor {
 public:
  // The backend may be null. All three must outlive the executor.
  Executor(const Program& program, const Backend* backend, const BufferPool& pool);
  virtual ~Executor() = default;

  virtual std::vector<Tensor> run(std::vector<Tensor> inputs, const RunOptions& options);

 protected:
  using Clock = std::chrono::steady_clock;

  // The results, as their slots held them.
  std::vector<Tensor> run_main(std::vector<Tensor> inputs, const RunOptions& options);
  // Runs a node that has no regions, and gives its kernel's name.
  std::string_view compute(const Instruction& instruction);
  const Program& program() const { return program_; }
  const RunOptions& options() const { return *options_; }
  Tensor& tensor(Slot slot) { return slots_[slot]; }

  // `compute`, in the sight of the observer.
  virtual void run_kernel(const Instruction& instruction);
  virtual void report_regions(const Instruction& instruction);
  // A condition or a selector.
  virtual const Tensor& readable(Slot slot) { return slots_[slot]; }
  virtual void release(const Slots& slots);

 private:
  // An instruction's slots, and its kernel with what that was chosen for.
  struct Prepared {
    std::vector<Tensor*> inputs;
    std::vector<Tensor*> outputs;
    bool is_ready = false;
    std::vector<std::pair<const Tensor*, Shape>> assumed_shapes;
    std::vector<std::pair<const Tensor*, Tensor>> assumed_values;
    std::vector<Type> output_types;
    Kernel kernel;

    bool still_holds() const;
  };

  void bind(const Block& block);
  void place_in_arena(std::byte* base);
  void place_results(std::span<const Tensor> destinations);

  void run_instructions(const Block& block, bool is_first_step);
  void prepare(const Node& node, Prepared& prepared);
  void run_branch(const Instruction& instruction);
  void run_loop(const Instruction& instruction);
  // Moves a finished block's results into `targets`, which may be its own parameters.
  void hand_over(const Block& block, const Slots& targets);
  void stop_if_asked();

  const Program& program_;
  const Backend* backend_;
  const BufferPool& pool_;
  std::vector<Tensor> slots_;
  std::vector<Prepared> prepared_;
  std::byte* arena_ = nullptr;  // where the arena's slots point
  // Kept for their capacity.
  std::vector<Tensor> in_transit_;
  std::vector<Type> operand_types_;
  std::vector<const Type*> operands_;

  const RunOptions* options_ = nullptr;
  Clock::time_point next_poll_;
};

}  // namespace thaw::core
