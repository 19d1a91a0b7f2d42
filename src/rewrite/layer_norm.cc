// Finds layer normalisation. Libraries multiply out (x - mean) * inverse * scale + offset in different ways,
// so the expression is expanded, and only its coefficients are compared.
#include "ops/layer_norm.h"

#include <array>
#include <cmath>

#include "ops/reduce.h"
#include "rewrite/match.h"
#include "rewrite/rules.h"

namespace thaw::core {
namespace {

constexpr int kMostDepth = 5;
constexpr int64_t kMostChannels = 1 << 24;

// What the mean along the last axis is taken of; null if `value` is no such mean.
Value* averaged(const Value* value) {
  const Node* mean = value->produced_by(op::reduce);
  if (!mean || reduction_function(mean->attrs()) != Reduction::mean || !mean->attrs().flag("keep_dims"))
    return nullptr;
  const int rank = mean->input(0)->type.shape.rank();
  const std::optional<Ints> axes = known_ints(mean->input(1));
  return rank > 0 && (axes == Ints{-1} || axes == Ints{rank - 1}) ? mean->input(0) : nullptr;
}

Value* squared(const Value* value) {
  const Node* node = value->producer();
  const bool is_square = is_unary(node, Unary::square) ||
                         (is_binary(node, Binary::mul) && node->input(0) == node->input(1)) ||
                         (is_binary(node, Binary::pow) && known_scalar(node->input(1)) == 2.0);
  return is_square ? node->input(0) : nullptr;
}

struct Statistics {
  Value* x;
  const Value* mean;           // null without centring
  const Node* root = nullptr;  // sqrt or rsqrt of the variance
  double epsilon = 0;
};

// Besides mean(y^2), a variance is spelled mean(y^2) - mean(y)^2, perhaps kept from going below zero. Either
// way, y may have been centred already.
std::optional<Statistics> statistics_of(const Value* variance) {
  const Node* floor = variance->producer();
  if (is_binary(floor, Binary::maximum) && known_scalar(floor->input(1)) == 0.0) variance = floor->input(0);
  const Node* correction = is_binary(variance->producer(), Binary::sub) ? variance->producer() : nullptr;
  const Value* squares = averaged(correction ? correction->input(0) : variance);
  const Value* mean = correction ? squared(correction->input(1)) : nullptr;
  Value* y = squares ? squared(squares) : nullptr;
  if (!y || (correction && (!mean || averaged(mean) != y))) return std::nullopt;
  const Node* difference = y->producer();
  if (is_binary(difference, Binary::sub) && averaged(difference->input(1)) == difference->input(0))
    return Statistics{difference->input(0), difference->input(1)};
  return Statistics{y, mean};
}

std::optional<Statistics> statistics_at(const Node& root) {
  const Node* sum = root.input(0)->producer();
  if (!is_binary(sum, Binary::add)) return std::nullopt;
  const int side = known_scalar(sum->input(0)) ? 1 : 0;
  const std::optional<double> epsilon = known_scalar(sum->input(1 - side));
  const std::optional<Statistics> found = statistics_of(sum->input(side));
  if (!epsilon || !found) return std::nullopt;
  return Statistics{found->x, found->mean, &root, *epsilon};
}

std::optional<Statistics> find_statistics(const Node& node, int depth) {
  if (is_unary(&node, Unary::rsqrt) || is_unary(&node, Unary::sqrt)) return statistics_at(node);
  if (!node.is(op::binary) || depth == 3) return std::nullopt;
  for (const Value* input : node.inputs()) {
    const Node* producer = input->producer();
    if (!producer || &producer->graph() != &node.graph()) continue;
    if (const std::optional<Statistics> found = find_statistics(*producer, depth + 1)) return found;
  }
  return std::nullopt;
}

// One number for each channel; empty for all zeros.
using Channels = std::vector<float>;

std::optional<Channels> channel_constant(const Value* value, const Shape& shape) {
  const Tensor* known = value->type.known_value();
  if (!known || known->rank() > shape.rank()) return std::nullopt;
  const std::span<const float> numbers = known->elements<float>();
  if (!std::ranges::all_of(numbers, [](float number) { return std::isfinite(number); })) return std::nullopt;
  if (known->size() == 1) return Channels(shape[-1], numbers[0]);
  if (known->size() != shape[-1] || known->dim(-1) != shape[-1]) return std::nullopt;
  return Channels(numbers.begin(), numbers.end());
}

// A sum of products of x, its mean and the inverse deviation. A term's index has a bit for each factor.
class Expansion {
 public:
  static constexpr size_t kX = 1, kMean = 2, kInverse = 4;
  using Terms = std::array<Channels, 8>;

  explicit Expansion(const Statistics& statistics) : of_(statistics), shape_(statistics.x->type.shape) {}

  std::optional<Terms> expand(const Value* value, int depth) const {
    const Node* node = value->producer();
    if (value == of_.x) return term(kX);
    if (value == of_.mean) return term(kMean);
    if (node == of_.root && is_unary(node, Unary::rsqrt)) return term(kInverse);
    if (std::optional<Channels> constant = channel_constant(value, shape_))
      return Terms{std::move(*constant)};
    if (!node || depth == kMostDepth || !(node->is(op::binary) || is_unary(node, Unary::neg)))
      return std::nullopt;
    const std::optional<Terms> a = expand(node->input(0), depth + 1);
    if (!a) return std::nullopt;
    if (node->is(op::unary)) return multiply_add(*a, term(0, -1), {});
    const Binary function = binary_function(node->attrs());
    if (function == Binary::div && node->input(1)->producer() == of_.root && is_unary(of_.root, Unary::sqrt))
      return multiply_add(*a, term(kInverse), {});
    const std::optional<Terms> b = expand(node->input(1), depth + 1);
    if (b && function == Binary::mul) return multiply_add(*a, *b, {});
    if (b && function == Binary::add) return multiply_add(*b, term(0), *a);
    if (b && function == Binary::sub) return multiply_add(*b, term(0, -1), *a);
    return std::nullopt;
  }

 private:
  Terms term(size_t factors, float coefficient = 1) const {
    Terms terms;
    terms[factors].assign(shape_[-1], coefficient);
    return terms;
  }

  static std::optional<Terms> multiply_add(const Terms& a, const Terms& b, Terms sum) {
    for (size_t i = 0; i < a.size(); ++i) {
      for (size_t j = 0; j < b.size(); ++j) {
        if (a[i].empty() || b[j].empty()) continue;
        if (i & j) return std::nullopt;
        sum[i | j].resize(a[i].size());
        for (size_t c = 0; c < a[i].size(); ++c) sum[i | j][c] += a[i][c] * b[j][c];
      }
    }
    return sum;
  }

  Statistics of_;
  Shape shape_;
};

Val layer_norm(Val x, const Channels& scale, Channels offset, Attrs attrs) {
  const Shape shape{std::ssize(scale)};
  offset.resize(scale.size());
  Builder& builder = x.builder();
  return build(op::layer_norm,
               {x, builder.constant(Tensor::of(shape, scale)), builder.constant(Tensor::of(shape, offset))},
               std::move(attrs));
}

Replacement recognise_layer_norm(Node& node, Builder& builder) {
  const auto found = node.output()->type.dtype == DType::float32 ? find_statistics(node, 0) : std::nullopt;
  const int64_t channels = found ? found->x->type.shape[-1] : 0;
  if (channels <= 0 || channels > kMostChannels) return {};
  std::optional<Expansion::Terms> terms = Expansion(*found).expand(node.output(), 0);
  if (!terms) return {};
  const Channels offset = std::exchange((*terms)[0], {});
  const Channels scale = std::exchange((*terms)[Expansion::kX | Expansion::kInverse], {});
  Channels of_mean = std::exchange((*terms)[Expansion::kMean | Expansion::kInverse], {});
  for (float& number : of_mean) number = -number;
  if (scale.empty() || of_mean != (found->mean ? scale : Channels()) || *terms != Expansion::Terms{})
    return {};
  return layer_norm(Val(builder, found->x), scale, offset,
                    {{"epsilon", found->epsilon}, {"centers", found->mean != nullptr}});
}

Replacement fold_into_layer_norm(Node& node, Builder& builder) {
  const bool scales = is_binary(&node, Binary::mul);
  if (!scales && !is_binary(&node, Binary::add)) return {};
  for (const int side : {0, 1}) {
    const Node* norm = private_producer(node.input(side), node, op::layer_norm);
    if (!norm || norm->output()->type.shape[-1] <= 0) continue;
    const Shape& shape = norm->output()->type.shape;
    const std::optional<Channels> numbers = channel_constant(node.input(1 - side), shape);
    std::optional<Channels> scale = channel_constant(norm->input(1), shape);
    std::optional<Channels> offset = channel_constant(norm->input(2), shape);
    if (!numbers || !scale || !offset) continue;
    // A second term might be the one that takes away a huge first, which rounds.
    if (!scales && std::ranges::any_of(*offset, [](float number) { return number != 0; })) continue;
    for (size_t c = 0; c < numbers->size(); ++c) {
      if (scales) (*scale)[c] *= (*numbers)[c];
      (*offset)[c] = scales ? (*offset)[c] * (*numbers)[c] : (*numbers)[c];
    }
    return layer_norm(Val(builder, norm->input(0)), *scale, *offset, norm->attrs());
  }
  return {};
}

}  // namespace

Rules layer_norm_rules() {
  return {
      {"recognise_layer_norm", &op::binary, recognise_layer_norm},
      {"fold_into_layer_norm", &op::binary, fold_into_layer_norm},
  };
}

}  // namespace thaw::core
