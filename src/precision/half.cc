#include "precision/half.h"

#include <map>

#include "base/convert.h"
#include "ir/builder.h"
#include "ops/conv.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/quantize.h"
#include "rewrite/cleanup.h"
#include "rewrite/match.h"

namespace thaw::core {
namespace {

constexpr float kLargestHalf = 65504;
// Below 2^-14 a float16 loses a bit with each halving. Here it has 7 left of its 11.
constexpr float kLeastGoodHalf = 0x1p-18F;
// A narrower table holds such things as anchors or numbered classes, rather than embeddings.
constexpr int64_t kNarrowestEmbedding = 8;
constexpr float kLargestExactInteger = 2048;
constexpr float kNegligibleShare = 0x1p-10F;
// So few may be a picture's, which no batch norm has scaled.
constexpr int64_t kMostRawChannels = 4;

bool uses_as_weights(const Node& user, const Value* value) {
  if (user.is(op::gather)) return value->type.shape[-1] >= kNarrowestEmbedding;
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

bool is_tiny(float size) { return std::isnormal(size) && size < kLeastGoodHalf; }

// Training leaves some channels of a normalised convolution dead: tiny even after their gain.
bool has_live_tiny_channel(std::span<const float> sizes, std::span<const float> gains) {
  float largest = 0;
  float largest_tiny = 0;
  for (size_t i = 0; i < sizes.size(); ++i) {
    float& bound = is_tiny(sizes[i]) ? largest_tiny : largest;
    bound = std::max(bound, sizes[i] * std::fabs(gains[i]));
  }
  return largest_tiny > kNegligibleShare * largest;
}

}  // namespace

// A channel of tiny weights may be scaled up after the sums, or meet huge inputs, so each input and each
// output channel is judged by its own largest weight.
bool is_spoiled_by_half(const Tensor& weights, std::span<const float> gains) {
  std::vector<float> of_outputs(weights.dim(-1));
  std::vector<float> of_inputs(weights.dim(-2));
  bool is_whole = true;
  for (const float *weight = weights.data<float>(), *end = weight + weights.size(); weight != end;) {
    for (float& of_input : of_inputs) {
      for (float& of_output : of_outputs) {
        const float size = std::fabs(*weight++);
        if (!(size <= kLargestHalf)) return true;
        of_output = std::max(of_output, size);
        of_input = std::max(of_input, size);
        is_whole = is_whole && size == std::floor(size);
      }
    }
  }
  // A table of whole numbers may be counting something.
  if (is_whole) return std::ranges::max(of_outputs) > kLargestExactInteger;
  if (!gains.empty() && std::ssize(of_inputs) > kMostRawChannels)
    return has_live_tiny_channel(of_outputs, gains);
  return std::ranges::any_of(of_outputs, is_tiny) || std::ranges::any_of(of_inputs, is_tiny);
}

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
