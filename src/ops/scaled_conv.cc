#include "ops/scaled_conv.h"

#include "ops/elementwise.h"
#include "ops/fused.h"
#include "ops/join.h"
#include "ops/window.h"

namespace thaw::core {
namespace {

// Only a rewrite makes this op, from valid nodes.
void infer_scaled_conv(Infer& in) {
  const Shape& part = in.shape(ScaledConv::kFirstPart);
  Shape result;
  for (const int64_t dim : part.dims().first(part.rank() - 1)) result.push_back(dim);
  result.push_back(in.shape(ScaledConv::filter)[-1]);
  in.result(in.common_dtype(0, in.count()), result);
}

void run_scaled_conv(KernelCall& k) {
  const auto end_part = static_cast<int>(ScaledConv::kFirstPart + k.attrs.integer("parts"));
  std::vector<Tensor> parts;
  for (int i = ScaledConv::kFirstPart; i < end_part; ++i) parts.push_back(k[i]);
  Tensor x = evaluate(op::concat, {{"axis", int64_t{-1}}}, parts).front();
  const auto apply = [&](Binary function, const Tensor& operand) {
    x = evaluate(op::binary, {{"function", to_string(function)}}, {x, operand}).front();
  };
  apply(Binary::sub, k[ScaledConv::mean]);
  apply(Binary::mul, k[ScaledConv::factor]);
  apply(Binary::add, k[ScaledConv::shift]);
  apply(Binary::maximum, Tensor::of_number(k.attrs.real("low"), x.dtype()));
  apply(Binary::minimum, Tensor::of_number(k.attrs.real("high"), x.dtype()));

  std::vector<Tensor> operands{x, k[ScaledConv::filter], k[ScaledConv::scale], k[ScaledConv::bias]};
  if (k.count() > end_part) operands.push_back(k[end_part]);
  Attrs attrs = Window::dense(x.rank() - 2).attrs();
  FusedActivation::of(k.attrs).write_to(attrs);
  k.set_output(0, evaluate(op::fused_conv, attrs, std::move(operands)).front());
}

}  // namespace

const OpDef op::scaled_conv{
    "ScaledConv", {ScaledConv::kFirstPart + 1, Arity::kAny}, infer_scaled_conv, run_scaled_conv};

}  // namespace thaw::core
