#include "device/executor.h"

#include <utility>

#include "base/convert.h"
#include "device/conversion.h"
#include "device/halves.h"
#include "ops/list_elements.h"

namespace thaw::core::device {
namespace {

bool is_aligned(const Tensor& tensor) {
  return reinterpret_cast<uintptr_t>(tensor.bytes()) % kAlignment == 0;
}

std::vector<Tensor*> addresses_of(std::vector<Tensor>& tensors) {
  std::vector<Tensor*> addresses(tensors.size());
  std::ranges::transform(tensors, addresses.begin(), [](Tensor& tensor) { return &tensor; });
  return addresses;
}

}  // namespace

class DeviceExecutor::NodeCall final : public Call {
 public:
  NodeCall(DeviceExecutor& executor, const Instruction& instruction, const Chosen& chosen)
      : Call(*executor.lane_), executor_(executor), instruction_(instruction), chosen_(chosen) {}

  Tensor operator[](size_t i) override { return as(i, chosen_.inputs.at(i).dtype); }
  Tensor as(size_t i, DType dtype) override { return executor_.on_device(instruction_.inputs.at(i), dtype); }
  Tensor output(size_t i) override { return output(i, chosen_.outputs.at(i).shape); }

  Tensor output(size_t i, const Shape& shape) override {
    const Tensor& held = executor_.tensor(instruction_.outputs.at(i));
    if (!held) set_output(i, lane.allocate(chosen_.outputs[i].dtype, shape));
    return held;
  }

  void set_output(size_t i, Tensor tensor) override {
    const Type& inferred = chosen_.outputs.at(i);
    if (tensor.dtype() != inferred.dtype || !compatible(tensor.shape(), inferred.shape))
      panic("its result was inferred as {}, and is {}", inferred, tensor);
    executor_.tensor(instruction_.outputs[i]) = tensor.retained();
  }

  Tensor fault(std::string_view message) override {
    return lane.fault([node = instruction_.node, text = std::string(message)] {
      return fmt::format("{}: {}", node->describe(), text);
    });
  }

 private:
  DeviceExecutor& executor_;
  const Instruction& instruction_;
  const Chosen& chosen_;
};

DeviceExecutor::DeviceExecutor(const Program& program, const Backend& backend, const BufferPool& pool,
                               Context& context)
    : Executor(program, &backend, pool),
      context_(context),
      placement_(*program.graph),
      halves_(find_halves(*program.graph, placement_)),
      copies_(program.values.size()),
      chosen_(program.instruction_count) {}

std::vector<Tensor> DeviceExecutor::run(std::vector<Tensor> inputs, const RunOptions& options) {
  std::vector<Tensor> results;
  context_.with_lane([&](Lane& lane) {
    lane_ = &lane;
    for (Tensor& input : inputs) {
      if (is_on_device(input)) input = lane.take_in(input);
    }
    results = run_main(std::move(inputs), options);
    deliver(results);
  });
  return results;
}

void DeviceExecutor::deliver(std::vector<Tensor>& results) {
  const std::span<const Tensor> destinations = options().destinations;
  const ResultPlace place = options().result_place;
  std::vector<Tensor> kept(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    Tensor& result = results[i];
    if (i < destinations.size() && destinations[i]) {
      const Tensor& given = destinations[i];
      if (is_on_device(given) && given.dtype() == result.dtype() && given.shape() == result.shape())
        lane_->copy_out(kept[i] = given, result);
    } else if (place == ResultPlace::where_made && is_on_device(result)) {
      kept[i] = lane_->hand_out(result);
    } else if (place == ResultPlace::device && is_plain(result.dtype())) {
      lane_->copy_out(kept[i] = context_.memory().allocate_for_others(result.dtype(), result.shape()),
                      result);
    }
    if (kept[i]) result = {};
  }
  lane_->download_all(results);
  for (size_t i = 0; i < results.size(); ++i) {
    Tensor& result = results[i];
    if (kept[i]) {
      result = std::move(kept[i]);
    } else if (result.dtype() == DType::list) {
      result = list_on_host(result);
    } else if (!result.is_unique() && !is_object(result.dtype())) {
      result = result.clone();
    }
  }
}

void DeviceExecutor::release(const Slots& slots) {
  Executor::release(slots);
  for (const Slot slot : slots) {
    copies_[slot].exact.reset();
    copies_[slot].half.reset();
  }
}

Tensor DeviceExecutor::on_device(Slot slot, DType dtype) {
  const Tensor& held = tensor(slot);
  const bool is_there = is_on_device(held);
  if (is_object(dtype) || (is_there && held.dtype() == dtype && is_aligned(held))) return held;
  const Value* value = program().values[slot];
  Copies& copies = copies_[slot];
  Tensor& copy = dtype == value->type.dtype ? copies.exact : copies.half;
  if (copy) return copy;
  if (value->constant()) {
    return copy = context_.weights().get({held}, to_string(dtype), [&] { return convert(held, dtype); });
  }
  if (held.dtype() == dtype) return copy = lane_->upload(held);
  const Tensor source = on_device(slot, held.dtype());
  if (const std::pair wanted(dtype, held.size()); !copies.conversion || copies.converted != wanted) {
    copies.conversion = make_conversion(context_.device(), held.dtype(), dtype, held.size());
    copies.converted = wanted;
  }
  copy = lane_->allocate(dtype, held.shape());
  lane_->launch(copies.conversion, {source, copy});
  return copy;
}

Tensor DeviceExecutor::list_on_host(const Tensor& list) {
  const std::span<const Tensor> held = list_elements(list);
  const auto is_list = [](const Tensor& element) { return element && element.dtype() == DType::list; };
  if (std::ranges::none_of(held, is_on_device) && std::ranges::none_of(held, is_list)) return list;
  std::vector<Tensor> elements(held.begin(), held.end());
  lane_->download_all(elements);
  for (Tensor& element : elements) {
    if (is_list(element)) element = list_on_host(element);
  }
  return with_elements(list, std::move(elements));
}

std::vector<Tensor> DeviceExecutor::host_copies(std::span<const Slot> slots) {
  std::vector<Tensor> tensors;
  for (const Slot slot : slots) tensors.push_back(tensor(slot));
  lane_->download_all(tensors);
  for (size_t i = 0; i < slots.size(); ++i) {
    const DType dtype = program().values[slots[i]]->type.dtype;
    if (tensors[i] && tensors[i].dtype() != dtype) tensors[i] = convert(tensors[i], dtype);
  }
  return tensors;
}

void DeviceExecutor::bring_to_host(std::span<const Slot> slots) {
  Slots away;
  for (const Slot slot : slots) {
    Tensor& held = tensor(slot);
    if (held.dtype() == DType::list) held = list_on_host(held);
    if (is_on_device(held) && std::ranges::count(away, slot) == 0) away.push_back(slot);
  }
  if (away.empty()) return;
  std::vector<Tensor> arrived = host_copies(away);
  for (size_t i = 0; i < away.size(); ++i) {
    Tensor& held = tensor(away[i]);
    Copies& copies = copies_[away[i]];
    if (is_aligned(held)) (held.dtype() == arrived[i].dtype() ? copies.exact : copies.half) = held;
    held = std::move(arrived[i]);
  }
}

const Tensor& DeviceExecutor::readable(Slot slot) {
  bring_to_host({&slot, 1});
  return tensor(slot);
}

void DeviceExecutor::run_on_host(const Instruction& instruction) {
  const Node& node = *instruction.node;
  // On the CPU, a node that fails keeps all later ones from writing.
  if (node.op().effects & kWritesState) lane_->wait_for_faults();
  const uint64_t untouched = untouched_operands(node);
  Slots read;
  std::optional<Slot> stored;  // into a list that is on the device
  for (size_t i = 0; i < instruction.inputs.size(); ++i) {
    if (!has_bit(untouched, i)) {
      read.push_back(instruction.inputs[i]);
    } else if (is_plain(node.input(i)->type.dtype) && placement_.place(node) == Place::device) {
      stored = instruction.inputs[i];
    }
  }
  bring_to_host(read);
  if (!stored || std::ranges::count(read, *stored) > 0) {
    compute(instruction);
    return;
  }
  // One upload of a whole sequence, and not one for each step.
  Tensor original = std::exchange(tensor(*stored), on_device(*stored, program().values[*stored]->type.dtype));
  compute(instruction);
  tensor(*stored) = std::move(original);
}

bool DeviceExecutor::still_holds(const Instruction& instruction, const Chosen& chosen) {
  if (!chosen.is_ready) return false;
  for (size_t i = 0; i < instruction.inputs.size(); ++i) {
    if (tensor(instruction.inputs[i]).shape() != chosen.inputs[i].shape) return false;
  }
  return std::ranges::all_of(chosen.read_operands, [&](size_t i) {
    return identical(readable(instruction.inputs[i]), chosen.inputs[i].value);
  });
}

void DeviceExecutor::infer(const Instruction& instruction, const DeviceOp& row, Chosen& chosen) {
  const Node& node = *instruction.node;
  chosen.inputs.assign(instruction.inputs.size(), {});
  chosen.read_operands.clear();
  std::vector<const Type*> operands;
  for (size_t i = 0; i < chosen.inputs.size(); ++i) {
    const Tensor* constant = node.input(i)->constant();
    Type& type = chosen.inputs[i];
    type = {node.input(i)->type.dtype, tensor(instruction.inputs[i]).shape(),
            constant ? *constant : Tensor()};
    if (!constant && has_bit(row.on_host, i)) {
      type.value = readable(instruction.inputs[i]).clone();
      chosen.read_operands.push_back(i);
    }
    operands.push_back(&type);
  }
  Infer inference(node.attrs(), operands);
  run_infer(node.op(), inference);
  for (const int i : inference.values_read) {
    if (!chosen.inputs[i].value)
      panic("the elements of its input {} decide a shape, and are on the device", i);
  }
  chosen.outputs = std::move(inference.results);
}

void DeviceExecutor::choose(const Instruction& instruction, const DeviceOp& row, Chosen& chosen) {
  const Node& node = *instruction.node;
  chosen.is_ready = false;
  infer(instruction, row, chosen);
  const bool moves_halves =
      std::ranges::all_of(node.outputs(), [&](const auto& output) { return halves_.contains(output.get()); });
  const auto store = [&](Type& type, const Value* value) {
    if (type.dtype != DType::float32 || row.halves == Halves::never) return;
    if (row.halves == Halves::moves ? moves_halves : halves_.contains(value)) type.dtype = DType::float16;
  };
  for (size_t i = 0; i < chosen.inputs.size(); ++i) {
    if (!has_bit(row.on_host, i)) store(chosen.inputs[i], node.input(i));
  }
  for (size_t i = 0; i < chosen.outputs.size(); ++i) store(chosen.outputs[i], node.output(i));

  if (std::ranges::all_of(chosen.outputs, [](const Type& type) {
        return type.shape.is_static() && type.shape.size() == 0;
      })) {
    chosen.kernel = {"empty", [&outputs = chosen.outputs](Call& call) {
                       for (size_t i = 0; i < outputs.size(); ++i)
                         call.set_output(i, Tensor::allocate(outputs[i].dtype, outputs[i].shape));
                     }};
  } else {
    chosen.kernel = row.choose({node, chosen.inputs, chosen.outputs, context_.device(), context_.weights()});
  }
  chosen.is_ready = true;
}

std::string_view DeviceExecutor::run_on_device(const Instruction& instruction, const DeviceOp& row) {
  Chosen& chosen = chosen_[instruction.index];
  if (!still_holds(instruction, chosen)) choose(instruction, row, chosen);
  if (!chosen.kernel.run) return {};
  NodeCall call(*this, instruction, chosen);
  chosen.kernel.run(call);
  for (const Slot slot : instruction.outputs) {
    Tensor& result = tensor(slot);
    if (!result) panic("its kernel left an output unset");
    // On the host a value always has its own type.
    const DType dtype = program().values[slot]->type.dtype;
    if (result.dtype() != dtype && !is_on_device(result)) result = convert(result, dtype);
  }
  return chosen.kernel.name;
}

void DeviceExecutor::run_kernel(const Instruction& instruction) {
  lane_->begin_step();
  Observer* observer = options().observer;
  // Before the kernel, which may take them.
  std::vector<Tensor> inputs = observer ? host_copies(instruction.inputs) : std::vector<Tensor>();
  const Clock::time_point start = observer ? Clock::now() : Clock::time_point{};
  const DeviceOp* row = placement_.device_op(*instruction.node);
  std::string_view kernel = row ? run_on_device(instruction, *row) : "";
  if (kernel.empty()) {
    run_on_host(instruction);
    kernel = "cpu";
  }
  if (!observer) return;
  lane_->wait();
  const std::chrono::duration<double> time = Clock::now() - start;
  std::vector<Tensor> outputs = host_copies(instruction.outputs);
  observer->on_node(*instruction.node, kernel, addresses_of(inputs), addresses_of(outputs), time.count());
}

void DeviceExecutor::report_regions(const Instruction& instruction) {
  std::vector<Tensor> outputs = host_copies(instruction.outputs);
  options().observer->on_regions_done(*instruction.node, addresses_of(outputs));
}

}  // namespace thaw::core::device
