#include "precision/half.h"

#include <map>

#include "base/convert.h"
#include "ir/builder.h"
#include "ops/conv.h"
#include "ops/gather.h"
#include "ops/half_range.h"
#include "ops/matmul.h"
#include "ops/quantize.h"
#include "rewrite/cleanup.h"
#include "rewrite/match.h"

namespace thaw::core {
namespace {

bool uses_as_weights(const Node& user, const Value* value) {
  if (user.is(op::gather)) return is_embedding(value->type.shape);
  return user.is(op::matmul) ||
         ((user.is(op::conv) || user.is(op::conv_transpose)) && user.input(0) != value);
}

bool is_weights(const Node& node) {
  const Tensor* tensor = node.is(op::constant) ? node.output()->constant() : nullptr;
  if (!tensor || tensor->dtype() != DType::float32 || tensor->rank() < 2 ||
      tensor->size() <= kMostTrackedElements)
    return false;
  return std::ranges::all_of(node.output()->users(),
                             [&](const Node* user) { return uses_as_weights(*user, node.output()); });
}

// What batch norm multiplies the channels of the one convolution with these weights by; else nothing.
std::span<const float> gains_after(const Value* weights) {
  const auto only_user = [](const Value* value) {
    return value->users().size() == 1 ? value->users()[0] : nullptr;
  };
  const Node* node = only_user(weights);
  if (!node || !node->is(op::conv) || weights->type.shape.rank() == 2) return {};
  do {
    node = only_user(node->output());
  } while (is_binary(node, Binary::add) || is_binary(node, Binary::sub));
  const Tensor* gains = is_binary(node, Binary::mul) ? node->input(1)->constant() : nullptr;
  const bool fits = gains && gains->rank() > 0 && gains->size() == gains->dim(-1) &&
                    gains->size() == weights->type.shape[-1];
  return fits ? gains->elements<float>() : std::span<const float>();
}

}  // namespace

HalfCounts store_weights_in_half(std::span<Graph* const> graphs) {
  HalfCounts counts;
  std::map<std::pair<const void*, Ints>, Tensor> halves;  // empty for those that are spoiled
  for (Graph* graph : graphs) {
    std::vector<Node*> found;
    graph->walk([&](const Node& node) {
      if (is_weights(node)) found.push_back(node.output()->producer());
    });
    for (Node* node : found) {
      const Tensor& wide = *node->output()->constant();
      const auto [entry, is_new] =
          halves.try_emplace({wide.bytes(), Ints(wide.shape().begin(), wide.shape().end())});
      Tensor& half = entry->second;
      if (is_new && !is_spoiled_by_half(wide, gains_after(node->output())))
        half = convert(wide, DType::float16);
      if (is_new) ++(half ? counts.narrowed : counts.spoiled);
      if (!half) continue;
      Builder builder(node->graph(), node);
      builder.sources = node->sources;
      node->output()->replace_with(build(op::widen_weights, {builder.constant(half)}).value());
    }
  }
  for (Graph* graph : graphs) remove_dead_nodes(*graph);
  return counts;
}

}  // namespace thaw::core
