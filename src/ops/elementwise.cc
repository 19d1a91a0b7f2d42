// Select and the casts; unary.cc and binary.cc hold the rest of elementwise.h.
#include "ops/elementwise.h"

#include "base/convert.h"
#include "ops/broadcast.h"
#include "ops/function_table.h"

namespace thaw::core {
namespace {

void infer_select(Infer& in) {
  require_kind(in.dtype(0), kBooleans, "a condition");
  const DType dtype = in.common_dtype(1, 3);
  require_kind(dtype, kNumbers | kBooleans | kStrings, "select");
  in.result(dtype, broadcast(in.shape(0), broadcast(in.shape(1), in.shape(2))));
}

template <typename Element>
void select_elements(KernelCall& k) {
  Tensor& output = k.output();
  const BroadcastWalk walk(output.shape(), {&k[0].shape(), &k[1].shape(), &k[2].shape()});
  walk.walk_in_parallel(2, [&](int64_t position, const auto& offsets, int64_t count) {
    const BroadcastWalk::Offsets steps = walk.steps();
    const bool* condition = k[0].data<bool>() + offsets[0];
    const Element* if_true = reinterpret_cast<const Element*>(k[1].bytes()) + offsets[1];
    const Element* if_false = reinterpret_cast<const Element*>(k[2].bytes()) + offsets[2];
    Element* y = reinterpret_cast<Element*>(output.bytes()) + position;
    for (int64_t i = 0; i < count; ++i) {
      y[i] = condition[i * steps[0]] ? if_true[i * steps[1]] : if_false[i * steps[2]];
    }
  });
}

void run_select(KernelCall& k) {
  if (k[1].dtype() == DType::string) return select_elements<std::string>(k);
  switch (element_size(k[1].dtype())) {
    case 1:
      return select_elements<std::array<std::byte, 1>>(k);
    case 2:
      return select_elements<std::array<std::byte, 2>>(k);
    case 4:
      return select_elements<std::array<std::byte, 4>>(k);
    case 8:
      return select_elements<std::array<std::byte, 8>>(k);
    default:
      return select_elements<Complex128>(k);
  }
}

void infer_cast(Infer& in) {
  const DType dtype = in.attrs.dtype("dtype");
  if (!is_plain(in.dtype(0)) || !is_plain(dtype)) fail("{} cannot be cast to {}", in.dtype(0), dtype);
  in.result(dtype, in.shape(0));
}

void infer_bitcast(Infer& in) {
  const DType dtype = in.attrs.dtype("dtype");
  require(is_plain(in.dtype(0)) && is_number(dtype), "{} cannot be read as {}", in.dtype(0), dtype);
  const auto from = static_cast<int64_t>(element_size(in.dtype(0)));
  const auto to = static_cast<int64_t>(element_size(dtype));
  Shape shape = in.shape(0);
  if (from > to) shape.push_back(from / to);
  if (from < to) {
    require(shape.rank() != 0 && compatible(shape[-1], to / from),
            "reading {} as {} needs a last dimension of {}, and the shape is {}", in.dtype(0), dtype,
            to / from, shape);
    shape = shape.slice(0, -1);
  }
  in.result(dtype, shape);
}

}  // namespace

const OpDef op::select{.name = "Select", .operands = {3}, .infer = infer_select, .reference = run_select};

const OpDef op::cast{
    .name = "Cast",
    .operands = {1},
    .infer = infer_cast,
    .reference = [](KernelCall& k) { convert_into(k[0], k.output()); },
    .moves = Moves::first_operand,
};

const OpDef op::bitcast{
    .name = "Bitcast",
    .operands = {1},
    .infer = infer_bitcast,
    .reference = [](KernelCall& k) { std::copy_n(k[0].bytes(), k[0].byte_size(), k.output().bytes()); },
};

Val Operand::beside(const Operand& other) const {
  if (const Val* value = std::get_if<Val>(&value_)) return *value;
  const Val* model = std::get_if<Val>(&other.value_);
  if (!model) panic("an operation on two plain numbers has no type");
  require_kind(model->dtype(), kNumbers | kBooleans, "arithmetic");
  if (const double* number = std::get_if<double>(&value_))
    return model->builder().number(*number, model->dtype());
  return model->builder().constant(convert(Tensor::scalar(std::get<int64_t>(value_)), model->dtype()));
}

Val select(Val condition, Operand if_true, Operand if_false) {
  return build(op::select, {condition, if_true.beside(if_false), if_false.beside(if_true)});
}

Val cast(Val x, DType dtype) { return x.dtype() == dtype ? x : build(op::cast, {x}, {{"dtype", dtype}}); }

Val bitcast(Val x, DType dtype) {
  return x.dtype() == dtype ? x : build(op::bitcast, {x}, {{"dtype", dtype}});
}

}  // namespace thaw::core
