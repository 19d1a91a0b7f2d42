#include "ops/fused.h"

#include <array>

#include "ops/conv.h"
#include "ops/eager.h"
#include "ops/matmul.h"

namespace thaw::core {
namespace {

constexpr std::array<Fusion, 3> kFusions{{
    {&op::conv, &op::fused_conv, 2},
    {&op::conv_transpose, &op::fused_conv_transpose, 3},
    {&op::matmul, &op::fused_matmul, 2},
}};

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
  k.set_output(0, FusedActivation::of(k.attrs)(y));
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

}  // namespace thaw::core
