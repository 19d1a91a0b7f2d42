#include "device/narrow_weights.h"

#include "base/mapped_tensor.h"
#include "ir/infer.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/quantize.h"
#include "rewrite/match.h"

namespace thaw::core::device {
namespace {

bool is_half(const Value* value) {
  const Node* widening = value->produced_by(op::widen_weights);
  return widening && widening->input(0)->type.dtype == DType::float16 && widening->input(0)->constant();
}

Replacement mark_half_layer(Node& node, Builder& builder) {
  if (node.attrs().has(kHalfWeights) || std::ranges::none_of(node.inputs(), is_half)) return {};
  Attrs attrs = node.attrs();
  attrs.set(kHalfWeights, true);
  return build(node.op(), inputs_of(node, builder), std::move(attrs));
}

Replacement widen_all(Node& node, Builder& builder) {
  const std::optional<std::vector<Tensor>> wide = try_evaluate(node);
  if (!wide) return {};
  release_if_mapped(node.input(0)->type.value);
  return builder.constant(wide->front());
}

}  // namespace

Rules half_marking_rules() {
  return {
      {"mark_half_layer", &op::conv, mark_half_layer},
      {"mark_half_layer", &op::conv_transpose, mark_half_layer},
      {"mark_half_layer", &op::matmul, mark_half_layer},
  };
}

Rules full_widening_rules() { return {{"widen_all", &op::widen_weights, widen_all}}; }

}  // namespace thaw::core::device
