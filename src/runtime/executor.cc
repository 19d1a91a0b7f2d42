#include "runtime/executor.h"

#include <utility>

#include "ops/control.h"

namespace thaw::core {
namespace {

constexpr std::chrono::milliseconds kPollInterval{1};

// Whether the node's kernel fills memory that it is given.
bool fills_its_outputs(const Node& node) {
  return !node.is(op::constant) && node.regions().empty() &&
         !(node.op().effects & (kReadsState | kWritesState));
}

}  // namespace

std::unique_ptr<Executor> Backend::make_executor(const Program& program, const BufferPool& pool) const {
  return std::make_unique<Executor>(program, this, pool);
}

Executor::Executor(const Program& program, const Backend* backend, const BufferPool& pool)
    : program_(program),
      backend_(backend),
      pool_(pool),
      slots_(program.values.size()),
      prepared_(program.instruction_count) {
  for (size_t slot = 0; slot < slots_.size(); ++slot) {
    if (const Tensor* constant = program.values[slot]->constant()) slots_[slot] = *constant;
  }
  bind(program.main);
}

void Executor::bind(const Block& block) {
  for (const Instruction& instruction : block.instructions) {
    Prepared& prepared = prepared_[instruction.index];
    for (const Slot slot : instruction.inputs) prepared.inputs.push_back(&slots_[slot]);
    for (const Slot slot : instruction.outputs) prepared.outputs.push_back(&slots_[slot]);
    for (const Block& inner : instruction.blocks) bind(inner);
  }
}

void Executor::place_in_arena(std::byte* base) {
  if (std::exchange(arena_, base) == base) return;
  for (size_t i = 0; i < program_.arena_slots.size(); ++i) {
    const auto& [value, offset] = program_.arena.placements[i];
    slots_[program_.arena_slots[i]] = Tensor::view(value->type.dtype, value->type.shape, base + offset);
  }
}

void Executor::place_results(std::span<const Tensor> destinations) {
  for (size_t i = 0; i < destinations.size(); ++i) {
    const Tensor& destination = destinations[i];
    if (!destination) continue;
    const Value* value = program_.graph->results()[i];
    if (!is_plain(destination.dtype()) || value->type.shape != destination.shape()) continue;
    while (value->producer() && value->producer()->op().is_view) value = value->producer()->input(0);
    const Type& type = value->type;
    if (!value->producer() || !fills_its_outputs(*value->producer())) continue;
    if (type.dtype != destination.dtype() || type.shape.size() != destination.size()) continue;
    Tensor& slot = slots_[std::ranges::find(program_.values, value) - program_.values.begin()];
    if (!slot) slot = Tensor::view(type.dtype, type.shape, destination.bytes());
  }
}

void Executor::release(const Slots& slots) {
  for (const Slot slot : slots) slots_[slot].reset();
}

std::vector<Tensor> Executor::run_main(std::vector<Tensor> inputs, const RunOptions& options) {
  options_ = &options;
  if (options.should_stop) next_poll_ = Clock::now() + kPollInterval;
  const Block& main = program_.main;
  for (size_t i = 0; i < inputs.size(); ++i) slots_[main.parameters[i]] = std::move(inputs[i]);
  run_instructions(main, true);

  std::vector<Tensor> results;
  results.reserve(main.results.size());
  for (const Slot slot : main.results) results.push_back(slots_[slot]);
  release(main.releases);
  return results;
}

std::vector<Tensor> Executor::run(std::vector<Tensor> inputs, const RunOptions& options) {
  // Taken for each run, so that all the specialisations of a graph share their working memory.
  const std::shared_ptr<void> arena = pool_.allocate(program_.arena.bytes);
  place_in_arena(static_cast<std::byte*>(arena.get()));
  place_results(options.destinations);

  std::vector<Tensor> results = run_main(std::move(inputs), options);
  for (size_t i = 0; i < results.size(); ++i) {
    Tensor& result = results[i];
    const Tensor* destination = i < options.destinations.size() ? &options.destinations[i] : nullptr;
    if (destination && *destination && result.bytes() == destination->bytes()) continue;
    if (!result.is_unique() && !is_object(result.dtype())) result = result.clone();
  }
  return results;
}

void Executor::run_instructions(const Block& block, bool is_first_step) {
  const bool is_main = &block == &program_.main;
  release(block.unused);
  for (const Instruction& instruction : block.instructions) {
    if (instruction.runs_once && !is_first_step) continue;
    if (instruction.blocks.empty()) {
      with_context([&] { return instruction.node->describe(); }, [&] { run_kernel(instruction); });
    } else if (instruction.node->is(op::while_loop)) {
      run_loop(instruction);
    } else {
      run_branch(instruction);
    }
    if (options_->observer && !instruction.blocks.empty()) report_regions(instruction);
    release(instruction.releases);
    if (is_main && instruction.index % 8 == 7) stop_if_asked();
  }
}

bool Executor::Prepared::still_holds() const {
  for (const auto& [input, shape] : assumed_shapes) {
    if (input->shape() != shape) return false;
  }
  for (const auto& [input, value] : assumed_values) {
    if (!identical(*input, value)) return false;
  }
  return is_ready;
}

void Executor::prepare(const Node& node, Prepared& prepared) {
  const size_t count = prepared.inputs.size();
  if (operand_types_.size() < count) operand_types_.resize(count);
  operands_.clear();
  prepared.assumed_shapes.clear();
  prepared.assumed_values.clear();
  for (size_t i = 0; i < count; ++i) {
    const Tensor& input = *prepared.inputs[i];
    Type& type = operand_types_[i];
    type.dtype = input.dtype();
    type.shape = input.shape();
    type.value = input;
    operands_.push_back(&type);
    if (!node.input(i)->constant()) prepared.assumed_shapes.emplace_back(&input, input.shape());
  }

  Infer infer(node.attrs(), operands_);
  infer.results.swap(prepared.output_types);
  infer.results.clear();
  run_infer(node.op(), infer);
  prepared.output_types.swap(infer.results);
  // A kernel trusts the memory that the arena gives it.
  for (size_t i = 0; i < prepared.outputs.size(); ++i) {
    const Tensor& placed = *prepared.outputs[i];
    if (placed && !compatible(placed.shape(), prepared.output_types[i].shape))
      panic("its result was planned as {}, and is {}", placed, prepared.output_types[i]);
  }
  // No extra owner may stay, or the inputs could not be updated in place.
  for (size_t i = 0; i < count; ++i) operand_types_[i].value.reset();
  for (const int i : infer.values_read) {
    if (!node.input(i)->constant())
      prepared.assumed_values.emplace_back(prepared.inputs[i], prepared.inputs[i]->clone());
  }

  if (backend_) prepared.kernel = backend_->choose_kernel({node, prepared.inputs, prepared.output_types});
  prepared.is_ready = true;
}

std::string_view Executor::compute(const Instruction& instruction) {
  const Node& node = *instruction.node;
  Prepared& prepared = prepared_[instruction.index];
  if (!prepared.still_holds()) prepare(node, prepared);

  KernelCall call(node.op(), node.attrs(),
                  {prepared.inputs, prepared.outputs, prepared.output_types, instruction.expiring_inputs,
                   &pool_, options_->state});
  const Kernel& kernel = prepared.kernel;
  if (kernel.run) {
    kernel.run(call);
  } else {
    node.op().reference(call);
  }
  for (const Tensor* output : prepared.outputs) {
    if (!*output) panic("its kernel left an output unset");
  }
  return kernel.run ? kernel.name : "reference";
}

void Executor::run_kernel(const Instruction& instruction) {
  Observer* observer = options_->observer;
  const Clock::time_point start = observer ? Clock::now() : Clock::time_point{};
  const std::string_view kernel = compute(instruction);
  if (!observer) return;
  const Prepared& prepared = prepared_[instruction.index];
  observer->on_node(*instruction.node, kernel, prepared.inputs, prepared.outputs,
                    std::chrono::duration<double>(Clock::now() - start).count());
}

void Executor::report_regions(const Instruction& instruction) {
  options_->observer->on_regions_done(*instruction.node, prepared_[instruction.index].outputs);
}

void Executor::hand_over(const Block& block, const Slots& targets) {
  for (const Slot slot : block.results) in_transit_.push_back(slots_[slot]);
  release(block.releases);
  for (size_t i = 0; i < targets.size(); ++i) slots_[targets[i]] = std::move(in_transit_[i]);
  in_transit_.clear();
}

void Executor::run_branch(const Instruction& instruction) {
  const Node& node = *instruction.node;
  const Tensor& selector = readable(instruction.inputs[0]);
  const size_t index =
      with_context([&] { return node.describe(); }, [&] { return branch_index(node, selector); });
  const Block& branch = instruction.blocks[index];
  run_instructions(branch, true);
  hand_over(branch, instruction.outputs);
  // The arena's plan does not follow a value through a region.
  for (const Slot slot : instruction.outputs) slots_[slot] = slots_[slot].retained();
}

void Executor::run_loop(const Instruction& instruction) {
  const Slots& variables = instruction.outputs;
  for (size_t i = 0; i < variables.size(); ++i) {
    Tensor& initial = slots_[instruction.inputs[i]];
    slots_[variables[i]] = initial;
    if (i < 64 && (instruction.expiring_inputs >> i & 1)) initial.reset();
  }
  const Block& condition = instruction.blocks[0];
  const Block& body = instruction.blocks[1];
  for (bool is_first_step = true;; is_first_step = false) {
    run_instructions(condition, is_first_step);
    const bool goes_on = with_context([&] { return instruction.node->describe(); },
                                      [&] { return readable(condition.results[0]).item<bool>(); });
    release(condition.releases);
    if (!goes_on) break;
    run_instructions(body, is_first_step);
    hand_over(body, variables);
    stop_if_asked();
  }
  for (const Slot slot : variables) slots_[slot] = slots_[slot].retained();
}

void Executor::stop_if_asked() {
  if (!options_->should_stop || Clock::now() < next_poll_) return;
  if (options_->should_stop()) throw Error(Fault::interrupted, "the run was interrupted");
  next_poll_ = Clock::now() + kPollInterval;
}

}  // namespace thaw::core
