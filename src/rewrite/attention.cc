// Finds scaled dot-product attention, with its mask and the transposes that separate and join its heads.
#include "ops/attention.h"

#include <cmath>
#include <numeric>

#include "ops/layout.h"
#include "ops/matmul.h"
#include "ops/reduce.h"
#include "rewrite/match.h"
#include "rewrite/rules.h"

namespace thaw::core {
namespace {

constexpr int kMostPeeled = 4;

// A value as `scale * transpose(source, order)`.
struct Peeled {
  Value* source;
  Ints order;
  double scale = 1;

  explicit Peeled(Value* value, bool swaps_last_two = false)
      : source(value), order(value->type.shape.rank()) {
    std::iota(order.begin(), order.end(), 0);
    if (swaps_last_two) std::swap(order[order.size() - 2], order.back());
  }

  // Looks through the nodes that only `user` needs.
  void peel(const Node& user, bool takes_scales) {
    for (int i = 0; i < kMostPeeled; ++i) {
      const Node* node = private_producer(source, user);
      if (!node || !(peel_transpose(*node) || (takes_scales && peel_scale(*node)))) return;
    }
  }

  bool keeps_last_axis() const { return order.back() + 1 == std::ssize(order); }

 private:
  bool peel_transpose(const Node& node) {
    const std::optional<Ints> permutation = permutation_of(&node);
    if (!permutation || !node.input(0)->type.shape.has_rank()) return false;
    for (int64_t& axis : order) axis = permutation->at(axis);
    source = node.input(0);
    return true;
  }

  // Only factors that neither overflow nor hide a NaN may move.
  bool peel_scale(const Node& node) {
    const bool divides = is_binary(&node, Binary::div);
    if (!divides && !is_binary(&node, Binary::mul)) return false;
    const int side = !divides && known_scalar(node.input(0)) ? 0 : 1;
    const double factor = known_scalar(node.input(side)).value_or(0);
    if (!(std::abs(factor) > 1e-4 && std::abs(factor) < 1e4)) return false;
    scale *= divides ? 1 / factor : factor;
    source = node.input(1 - side);
    return true;
  }
};

struct Scores {
  Peeled query, key;
  double scale;
  Value* mask = nullptr;
  std::optional<double> fill;
};

std::optional<Scores> find_product(Value* value, const Node& user) {
  const int rank = value->type.shape.rank();
  if (rank < 2) return std::nullopt;
  Peeled scores(value);
  scores.peel(user, true);
  const Node* product = private_producer(scores.source, user, op::matmul);
  // An einsum may multiply the keys by the queries, and transpose that.
  const bool is_swapped = scores.order == Peeled(value, true).order;
  if (!product || (!is_swapped && scores.order != Peeled(value).order)) return std::nullopt;
  for (const Value* input : product->inputs()) {
    // Weights are better packed once.
    if (input->constant() || input->type.shape.rank() != rank) return std::nullopt;
  }
  Peeled left(product->input(0), product->attrs().flag("transpose_a"));
  Peeled right(product->input(1), !product->attrs().flag("transpose_b"));
  left.peel(user, true);
  right.peel(user, true);
  return Scores{is_swapped ? right : left, is_swapped ? left : right,
                scores.scale * left.scale * right.scale};
}

std::optional<Scores> find_scores(Value* value, const Node& user) {
  const Node* masking = private_producer(value, user);
  if (!masking) return std::nullopt;
  const bool selects = masking->is(op::select);
  if (!selects && !is_binary(masking, Binary::add)) return find_product(value, user);
  for (const int side : {1, 0}) {
    std::optional<Scores> scores = find_product(masking->input(side), user);
    if (!scores || masking->input(side)->type.shape.rank() != value->type.shape.rank()) continue;
    scores->mask = masking->input(1 - side);
    if (selects) scores->fill = known_scalar(masking->input(2));
    if (!selects || scores->fill) return scores;
  }
  return std::nullopt;
}

Replacement recognise_attention(Node& node, Builder& builder) {
  const Node* softmax = private_producer(node.input(0), node, op::softmax);
  if (!softmax || softmax->attrs().flag("log") || node.attrs().flag("transpose_a") ||
      node.input(1)->constant() || node.output()->type.dtype != DType::float32) {
    return {};
  }
  const std::optional<Scores> scores = find_scores(softmax->input(0), node);
  if (!scores || node.input(1)->type.shape.rank() != std::ssize(scores->query.order)) return {};
  Peeled value(node.input(1), node.attrs().flag("transpose_b"));
  value.peel(node, false);

  const Ints unchanged = Peeled(node.input(1)).order;
  Vals inputs;
  Ints orders;
  for (const Peeled& operand : {scores->query, scores->key, value}) {
    const Val source(builder, operand.source);
    inputs.push_back(operand.keeps_last_axis() ? source : transpose(source, operand.order));
    const Ints& order = operand.keeps_last_axis() ? operand.order : unchanged;
    orders.insert(orders.end(), order.begin(), order.end());
  }
  orders.insert(orders.end(), unchanged.begin(), unchanged.end());
  Attrs attrs{{"scale", scores->scale}, {"orders", orders}};
  if (scores->mask) inputs.push_back(cast(Val(builder, scores->mask), DType::float32));
  if (scores->fill) attrs.set("fill", *scores->fill);
  return builder.add(op::attention, inputs, std::move(attrs));
}

Replacement fold_transpose_into_attention(Node& node, Builder& builder) {
  const Node* attention = private_producer(node.input(0), node, op::attention);
  const std::optional<Ints> permutation = attention ? permutation_of(&node) : std::nullopt;
  if (!permutation || permutation->back() + 1 != std::ssize(*permutation)) return {};
  Attrs attrs = attention->attrs();
  Ints orders = attrs.ints("orders");
  orders.resize(orders.size() - permutation->size());
  for (const int64_t axis : *permutation) orders.push_back(attention_order(attrs, kAttentionResult)[axis]);
  attrs.set("orders", orders);
  return builder.add(op::attention, inputs_of(*attention, builder), std::move(attrs));
}

}  // namespace

Rules attention_rules() {
  return {
      {"recognise_attention", &op::matmul, recognise_attention},
      {"fold_transpose_into_attention", &op::transpose, fold_transpose_into_attention},
  };
}

}  // namespace thaw::core
