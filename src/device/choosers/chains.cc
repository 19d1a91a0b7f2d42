#include <cstring>
#include <utility>

#include "device/chain.h"
#include "device/choosers/tables.h"
#include "ops/formula.h"
#include "ops/widen.h"

// Elementwise ops, as generated kernels. The names of their functions come from enumerators, and never from a
// node's text.

namespace thaw::core::device {
namespace {

using kernels::chain::Lanes;
using Step = Chain::Step;

constexpr size_t kWidestLoad = 16;  // bytes
constexpr size_t kMostLanes = 8;

DType unsigned_like(DType dtype) {
  const size_t width = element_size(dtype);
  return width == 1 ? DType::uint8 : width == 2 ? DType::uint16 : width == 4 ? DType::uint32 : DType::uint64;
}

// Sets how `shape` is broadcast to `whole`, with neighbouring axes merged; false if that leaves too many.
bool lay_out(kernels::chain::Operand& x, const Shape& shape, const Shape& whole, uint32_t lanes) {
  int64_t run = 1;     // of the axes that are being merged
  int64_t passed = 1;  // the operand's elements in all axes so far
  for (int axis = -1; axis >= -whole.rank(); --axis) {
    if (whole[axis] == 1) continue;
    const bool has_axis = -axis <= shape.rank() && shape[axis] != 1;
    if (run > 1 && has_axis != (x.strides[x.axes] != 0)) {
      if (x.axes == kernels::chain::kMostAxes) return false;
      x.sizes[x.axes++] = kernels::Divisor(std::exchange(run, 1));
    }
    if (run == 1) x.strides[x.axes] = has_axis ? static_cast<uint32_t>(passed) : 0;
    run *= whole[axis];
    if (has_axis) passed *= whole[axis];
  }
  x.lanes = x.strides[0] == 0 ? Lanes::all_one : Lanes::side_by_side;
  if (x.axes > 0 && x.sizes[0].value % lanes != 0) x.lanes = Lanes::scattered;
  return true;
}

// Each function that adds a step gives its position.
class ChainBuilder {
 public:
  explicit ChainBuilder(const Site& site) : site_(site) { chain_.result = site.outputs[0].dtype; }

  // A constant of one element goes with the launch, and is never uploaded.
  int input(size_t i, DType read_as) {
    if (const Tensor& value = site_.value(i); value && value.size() == 1) return number(value, read_as);
    inputs_.push_back(i);
    return add({Step::operand, read_as, static_cast<int>(chain_.operands++)});
  }
  int input(size_t i) { return input(i, site_.inputs[i].dtype); }

  int number_beside(int step, double value) {
    return number(Tensor::of_number(value, type(step)), type(step));
  }

  int call(std::string function, std::vector<int> arguments) {
    const DType dtype = type(arguments.back());
    return add({Step::call, dtype, 0, std::move(function), std::move(arguments)});
  }
  // For a function that gives an int64_t whatever it takes.
  int count(std::string function, std::vector<int> arguments) {
    return add({Step::call, DType::int64, 0, std::move(function), std::move(arguments)});
  }
  int clamp(int x, double low, double high) {
    const int raised = call("maximum", {x, number_beside(x, low)});
    return call("minimum", {raised, number_beside(x, high)});
  }

  void fail_if(Binary comparison_with_zero, int x, std::string_view message) {
    chain_.fault = count(to_string(comparison_with_zero), {x, number_beside(x, 0)});
    fault_ = message;
  }

  void write_as(DType dtype) { chain_.result = dtype; }

  DeviceKernel finish() {
    const Shape& whole = site_.outputs[0].shape;
    if (whole.size() > kernels::kMostElements || chain_.operands > kernels::chain::kMostOperands) return {};
    size_t widest = element_size(chain_.result);
    for (const size_t i : inputs_) widest = std::max(widest, element_size(site_.inputs[i].dtype));
    chain_.lanes = std::min(kWidestLoad / widest, kMostLanes);
    chain_.arguments.count = static_cast<uint32_t>(whole.size());
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (!lay_out(chain_.arguments.operands[i], site_.shape(inputs_[i]), whole, chain_.lanes)) return {};
    }
    chain_.source = write_source(chain_);
    return {"generated", [routine = site_.device.make(chain_), inputs = inputs_, fault = fault_](Call& call) {
              std::vector<Tensor> buffers;
              for (const size_t i : inputs) buffers.push_back(call[i]);
              buffers.push_back(call.output());
              if (!fault.empty()) buffers.push_back(call.fault(fault));
              call.lane.launch(routine, buffers);
            }};
  }

 private:
  DType type(int step) const { return compute_type(chain_.steps[step].dtype); }

  int add(Step step) {
    chain_.steps.push_back(std::move(step));
    return static_cast<int>(chain_.steps.size()) - 1;
  }

  int number(const Tensor& scalar, DType read_as) {
    if (numbers_ == kernels::chain::kMostNumbers) panic("a chain has too many numbers");
    std::memcpy(&chain_.arguments.numbers[numbers_], scalar.bytes(), scalar.byte_size());
    return add({Step::number, read_as, numbers_++});
  }

  const Site& site_;
  Chain chain_;
  std::vector<size_t> inputs_;  // the node's, for each operand of the chain
  int numbers_ = 0;
  std::string_view fault_;
};

int activate(ChainBuilder& chain, int x, const FusedActivation& activation) {
  if (activation.kind == FusedActivation::none) return chain.call("add", {x, chain.number_beside(x, -0.0)});
  if (activation.kind == FusedActivation::clamp) return chain.clamp(x, activation.a, activation.b);
  if (activation.kind == FusedActivation::leaky_relu)
    return chain.call("leaky_relu", {x, chain.number_beside(x, activation.a)});
  Attrs named;
  activation.write_to(named);
  return chain.call(named.text("activation"), {x});
}

DeviceKernel choose_formula(const Site& site) {
  ChainBuilder chain(site);
  std::vector<int> made;
  for (const FormulaStep& step : steps_of(site.node)) {
    const auto argument = [&](int i) { return made.at(step.arguments[i]); };
    if (step.kind == FormulaStep::operand) {
      made.push_back(chain.input(step.index));
    } else if (step.kind == FormulaStep::activate) {
      made.push_back(activate(chain, argument(0), step.activation));
    } else if (step.kind == FormulaStep::combine) {
      made.push_back(chain.call(to_string(step.function), {argument(0), argument(1)}));
    } else {
      return {};
    }
  }
  return chain.finish();
}

DeviceKernel choose_unary(const Site& site) {
  ChainBuilder chain(site);
  const Unary function = unary_function(site.node.attrs());
  const DType dtype = site.inputs[0].dtype;
  if (function == Unary::popcount) {
    chain.count("popcount", {chain.input(0, unsigned_like(dtype))});
  } else if (const int x = chain.input(0); function == Unary::leaky_relu) {
    chain.call("leaky_relu", {x, chain.number_beside(x, site.node.attrs().real("alpha"))});
  } else if (site.outputs[0].dtype == DType::boolean) {
    chain.count(to_string(function), {x});
  } else {
    chain.call(to_string(function), {x});
  }
  return chain.finish();
}

DeviceKernel choose_binary(const Site& site) {
  using enum Binary;
  ChainBuilder chain(site);
  const Binary function = binary_function(site.node.attrs());
  const DType dtype = site.inputs[0].dtype;
  const int a = chain.input(0);
  int b = chain.input(1);
  if (function == shift_left || function == shift_right)
    b = chain.clamp(b, 0, static_cast<double>(8 * element_size(dtype) - 1));
  if (is_integer(dtype) && function >= div && function <= floor_mod)
    chain.fail_if(equal, b, "an integer is divided by zero");
  if (is_signed_integer(dtype) && function == pow)
    chain.fail_if(less, b, "an integer is raised to a negative power");
  if (site.outputs[0].dtype == DType::boolean) {
    chain.count(to_string(function), {a, b});
  } else {
    chain.call(to_string(function), {a, b});
  }
  return chain.finish();
}

// All but float32, which may be stored in two ways, are moved as bits.
DeviceKernel choose_select(const Site& site) {
  ChainBuilder chain(site);
  const bool is_bits = site.node.output()->type.dtype != DType::float32;
  const auto moved = [&](DType dtype) { return is_bits ? unsigned_like(dtype) : dtype; };
  chain.call("select", {chain.input(0), chain.input(1, moved(site.inputs[1].dtype)),
                        chain.input(2, moved(site.inputs[2].dtype))});
  chain.write_as(moved(site.outputs[0].dtype));
  return chain.finish();
}

DeviceKernel choose_cast(const Site& site) {
  ChainBuilder chain(site);
  chain.input(0);
  return chain.finish();
}

DeviceKernel choose_bitcast(const Site& /*site*/) {
  return {"copies", [](Call& call) { call.lane.copy(call.output(), call[0]); }};
}

bool is_real(const Node& node) {
  const auto has_real_type = [](const Value* value) { return value->type.dtype <= DType::boolean; };
  return std::ranges::all_of(node.inputs(), has_real_type) && has_real_type(node.output());
}

// The neighbours of zero are denormal, and a GPU's next_after would flush them.
bool takes_binary(const Node& node) {
  return is_real(node) && binary_function(node.attrs()) != Binary::next_after;
}

}  // namespace

DeviceOps chain_ops() {
  return {
      {&op::formula, nullptr, choose_formula, 0, Halves::computes},
      {&op::activation, nullptr, choose_formula, 0, Halves::computes},
      {&op::unary, is_real, choose_unary, 0, Halves::computes},
      {&op::binary, takes_binary, choose_binary, 0, Halves::computes},
      {&op::select, is_real, choose_select, 0, Halves::computes},
      {&op::cast, is_real, choose_cast, 0, Halves::computes},
      {&op::bitcast, nullptr, choose_bitcast},
  };
}

}  // namespace thaw::core::device
