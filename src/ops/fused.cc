#include "ops/fused.h"

#include <array>

#include "base/text.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"

namespace thaw::core {
namespace {

constexpr std::array<std::string_view, 6> kActivationNames{"none",    "clamp", "leaky_relu",
                                                           "sigmoid", "tanh",  "swish"};

constexpr std::array<Fusion, 3> kFusions{{
    {&op::conv, &op::fused_conv, 2},
    {&op::conv_transpose, &op::fused_conv_transpose, 3},
    {&op::matmul, &op::fused_matmul, 2},
}};

Tensor compute(Binary function, const Tensor& a, const Tensor& b) {
  return evaluate(op::binary, {{"function", to_string(function)}}, {a, b}).front();
}

Tensor compute(Unary function, const Tensor& x, double alpha = 0) {
  return evaluate(op::unary, {{"function", to_string(function)}, {"alpha", alpha}}, {x}).front();
}

Tensor activate(const FusedActivation& activation, const Tensor& x) {
  switch (activation.kind) {
    case FusedActivation::clamp:
      return compute(Binary::minimum, compute(Binary::maximum, x, Tensor::of_number(activation.a, x.dtype())),
                     Tensor::of_number(activation.b, x.dtype()));
    case FusedActivation::leaky_relu:
      return compute(Unary::leaky_relu, x, activation.a);
    case FusedActivation::sigmoid:
      return compute(Unary::sigmoid, x);
    case FusedActivation::tanh:
      return compute(Unary::tanh, x);
    case FusedActivation::swish:
      return compute(Binary::mul, x, compute(Unary::sigmoid, x));
    default:
      return x;
  }
}

template <size_t kIndex>
void infer_fused(Infer& in) {
  const Fusion& fusion = kFusions[kIndex];
  fusion.core->infer(in);
  Type& result = in.results.front();
  for (int i = fusion.scale(); i < in.count(); ++i) {
    require(in.dtype(i) == DType::float32 && result.dtype == DType::float32, "only float32 can be fused");
    const Shape wanted = i == fusion.residual() ? result.shape : Shape{result.shape[-1]};
    require(compatible(in.shape(i), wanted), "the shapes {} and {} do not fit", result.shape, in.shape(i));
  }
}

template <size_t kIndex>
void run_fused(KernelCall& k) {
  const Fusion& fusion = kFusions[kIndex];
  std::vector<Tensor> operands(fusion.core_operands);
  for (int i = 0; i < fusion.core_operands; ++i) operands[i] = k[i];
  Tensor y = evaluate(*fusion.core, k.attrs, std::move(operands)).front();
  y = compute(Binary::add, compute(Binary::mul, y, k[fusion.scale()]), k[fusion.bias()]);
  if (k.count() > fusion.residual()) y = compute(Binary::add, y, k[fusion.residual()]);
  k.set_output(0, activate(FusedActivation::of(k.attrs), y));
}

}  // namespace

const OpDef op::fused_conv{"FusedConv", {4, 5}, infer_fused<0>, run_fused<0>};
const OpDef op::fused_conv_transpose{"FusedConvTranspose", {5, 6}, infer_fused<1>, run_fused<1>};
const OpDef op::fused_matmul{"FusedMatMul", {4, 5}, infer_fused<2>, run_fused<2>};

const Fusion* Fusion::of(const OpDef& op) {
  const auto* found =
      std::ranges::find_if(kFusions, [&](const Fusion& f) { return f.core == &op || f.fused == &op; });
  return found == kFusions.end() ? nullptr : found;
}

FusedActivation FusedActivation::of(const Attrs& attrs) {
  if (!attrs.has("activation")) return {};
  const auto* name = std::ranges::find(kActivationNames, attrs.text("activation"));
  if (name == kActivationNames.end()) refuse("the activation {} is unknown", quote(attrs.text("activation")));
  return {static_cast<Kind>(name - kActivationNames.begin()), attrs.real("a"), attrs.real("b")};
}

void FusedActivation::write_to(Attrs& attrs) const {
  attrs.set("activation", std::string(kActivationNames[kind]));
  attrs.set("a", a);
  attrs.set("b", b);
}

}  // namespace thaw::core
