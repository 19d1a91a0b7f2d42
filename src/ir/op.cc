#include "ir/op.h"

namespace thaw::core {

Shape Infer::shape(int i, int rank) const {
  const Shape& given = shape(i);
  if (!given.has_rank()) return Shape::of_rank(rank);
  require(given.rank() == rank, "input {} should have {} dimensions, and has the shape {}", i, rank, given);
  return given;
}

DType Infer::common_dtype(int first, int last) const {
  for (int i = first + 1; i < last; ++i) {
    require(dtype(i) == dtype(first), "the inputs should have one type, and are {} and {}", dtype(first),
            dtype(i));
  }
  return dtype(first);
}

const Tensor* Infer::value(int i) {
  if (std::ranges::find(values_read, i) == values_read.end()) values_read.push_back(i);
  return operands_[i]->known_value();
}

std::optional<Ints> Infer::ints(int i) {
  if (const Tensor* known = value(i)) return known->to_ints();
  return std::nullopt;
}

std::optional<int64_t> Infer::integer(int i) {
  if (const Tensor* known = value(i)) return known->to_int();
  return std::nullopt;
}

std::optional<Ints> Infer::partial_ints(int i) {
  value(i);
  return operands_[i]->partial_ints();
}

Shape Infer::shape_from(int i) {
  require(shape(i).rank() <= 1, "input {} should be a vector of dimensions, and has the shape {}", i,
          shape(i));
  const bool is_whole = value(i) != nullptr;
  Shape spelled = Shape::unranked();
  if (const std::optional<Ints> dims = partial_ints(i)) {
    spelled = {};
    for (const int64_t dim : *dims) {
      const bool is_known = is_whole || dim != kUnknownElement;
      require(!is_known || dim >= 0, "a dimension cannot be {}", dim);
      spelled.push_back(is_known ? dim : kUnknown);
    }
  }
  return spelled;
}

Tensor& KernelCall::output(int i, const Shape& shape) {
  Tensor& tensor = *bound_.outputs[i];
  if (!tensor) tensor = Tensor::allocate(output_type(i).dtype, shape, bound_.pool);
  if (tensor.shape() != shape)
    panic("{} inferred the shape {} and computed {}", op_.name, tensor.shape(), shape);
  return tensor;
}

Tensor& KernelCall::output_from(int i, int input) {
  const Tensor source = take(input);
  if (!*bound_.outputs[i] && source.is_unique()) return *bound_.outputs[i] = source;
  Tensor& copy = output(i, source.shape());
  copy_elements(source, 0, copy, 0, source.size());
  return copy;
}

void KernelCall::set_output(int i, Tensor tensor) {
  const Type& inferred = output_type(i);
  if (tensor.dtype() != inferred.dtype || !compatible(tensor.shape(), inferred.shape)) {
    panic("{} inferred {} and computed {}", op_.name, inferred, tensor);
  }
  // The memory plan extends the life of a borrowed tensor for views alone.
  if (*bound_.outputs[i] || (tensor.is_borrowed() && !op_.is_view)) {
    copy_elements(tensor, 0, output(i, tensor.shape()), 0, tensor.size());
  } else {
    *bound_.outputs[i] = std::move(tensor);
  }
}

Tensor KernelCall::take(int input) {
  Tensor& tensor = *bound_.inputs[input];
  if (input < 64 && (bound_.expiring_inputs >> input & 1)) return std::move(tensor);
  return tensor;
}

State& KernelCall::state() const {
  if (!bound_.state) panic("{} needs a session's state", op_.name);
  return *bound_.state;
}

void run_infer(const OpDef& op, Infer& infer) {
  require(infer.count() >= op.operands.least && infer.count() <= op.operands.most, "{} cannot take {} inputs",
          op.name, infer.count());
  op.infer(infer);
}

std::vector<Tensor> evaluate(const OpDef& op, const Attrs& attrs, std::vector<Tensor> inputs) {
  std::vector<Type> types(inputs.size());
  std::vector<const Type*> operands(inputs.size());
  std::vector<Tensor*> input_slots(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    operands[i] = &(types[i] = Type::of(inputs[i]));
    input_slots[i] = &inputs[i];
  }
  Infer infer(attrs, operands);
  run_infer(op, infer);

  std::vector<Tensor> outputs(infer.results.size());
  std::vector<Tensor*> output_slots(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) output_slots[i] = &outputs[i];
  KernelCall call(op, attrs, {input_slots, output_slots, infer.results});
  op.reference(call);
  for (Tensor& output : outputs) {
    if (!output) panic("{} left an output unset", op.name);
    output = output.retained();
  }
  return outputs;
}

const OpDef op::constant{
    .name = "Constant",
    .infer = [](Infer& in) { in.result(Type::of(in.attrs.get<Tensor>("value"))); },
    .reference = [](KernelCall& k) { k.set_output(0, k.attrs.get<Tensor>("value")); },
};

const OpDef op::yield{.name = "Yield", .operands = {0, Arity::kAny}};

}  // namespace thaw::core
