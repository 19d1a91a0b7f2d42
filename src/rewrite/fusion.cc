// Folds scaling, bias, a residual and an activation into the convolution or product before them. Batch norm
// is such a scale and bias. The scale stays an operand, and is applied when the weights are packed, so no
// second copy of them is made.
#include <cmath>
#include <limits>

#include "ops/fused.h"
#include "rewrite/match.h"
#include "rewrite/rules.h"

namespace thaw::core {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A convolution or product that `user` could join, perhaps through reshapes, as it would be with that user.
struct Candidate {
  const Node* node;
  const Fusion* fusion;
  std::vector<const Node*> views;  // from the user back
  std::vector<float> scale;
  std::vector<float> bias;
  Value* residual = nullptr;
  FusedActivation activation;

  bool is_linear() const { return activation.kind == FusedActivation::none; }

  Val rebuild(Builder& builder) const {
    Vals inputs = inputs_of(*node, builder);
    inputs.resize(fusion->core_operands);
    inputs.push_back(builder.constant(Tensor::of({std::ssize(scale)}, scale)));
    inputs.push_back(builder.constant(Tensor::of({std::ssize(bias)}, bias)));
    if (residual) inputs.emplace_back(builder, residual);
    Attrs attrs = node->attrs();
    activation.write_to(attrs);
    Val result = build(*fusion->fused, inputs, std::move(attrs));
    for (auto view = views.rbegin(); view != views.rend(); ++view) result = redo_on(**view, result);
    return result;
  }
};

std::vector<float> floats_of(const Value* constant) {
  const std::span<const float> elements = constant->type.value.elements<float>();
  return {elements.begin(), elements.end()};
}

std::optional<Candidate> find_candidate(const Value* value, const Node& user) {
  constexpr int64_t kMostChannels = 1 << 24;
  constexpr size_t kMostViews = 4;  // each fusion makes them anew
  const Node* node = value->producer();
  if (!node || value->type.dtype != DType::float32 || value->users().size() != 1 ||
      &node->graph() != &user.graph()) {
    return std::nullopt;
  }
  std::vector<const Node*> views;
  while (node && node->op().is_view && views.size() < kMostViews) {
    views.push_back(node);
    node = private_producer(node->input(0), user);
  }
  const Fusion* fusion = node ? Fusion::of(node->op()) : nullptr;
  if (!fusion || node->output()->type.dtype != DType::float32) return std::nullopt;
  const int64_t channels = node->output()->type.shape[-1];
  if (channels <= 0 || channels > kMostChannels) return std::nullopt;
  if (node->is(*fusion->core)) {
    return Candidate{node, fusion, views, std::vector<float>(channels, 1), std::vector<float>(channels, 0)};
  }
  Value* residual =
      std::ssize(node->inputs()) > fusion->residual() ? node->input(fusion->residual()) : nullptr;
  return Candidate{node,
                   fusion,
                   views,
                   floats_of(node->input(fusion->scale())),
                   floats_of(node->input(fusion->bias())),
                   residual,
                   FusedActivation::of(node->attrs())};
}

// The constant, if it is one number, or one for each channel, of a tensor of that shape.
const Tensor* channel_constant(const Value* value, const Shape& shape, int64_t channels) {
  const Tensor* constant = value->type.known_value();
  if (!constant || constant->rank() > shape.rank()) return nullptr;
  if (constant->size() == 1) return constant;
  return constant->size() == channels && constant->dim(-1) == channels && shape[-1] == channels ? constant
                                                                                                : nullptr;
}

// Whether it could: with a factor that is not finite, the sums would no longer give what the source does. Nor
// would they with a huge bias, such as the one that rounds a number by being added and then taken away.
bool apply_constant(Candidate& candidate, Binary function, const Tensor& constant, bool is_on_left) {
  constexpr float kLargestBias = 1 << 20;
  const bool shifts = function == Binary::add || (function == Binary::sub && !is_on_left);
  const bool scales = function == Binary::mul || (function == Binary::div && !is_on_left);
  if (!candidate.is_linear() || !(shifts || (scales && !candidate.residual))) return false;
  const std::span<const float> numbers = constant.elements<float>();
  for (size_t i = 0; i < candidate.bias.size(); ++i) {
    const float number = numbers[numbers.size() == 1 ? 0 : i];
    float& scale = candidate.scale[i];
    float& bias = candidate.bias[i];
    if (shifts) {
      bias += function == Binary::add ? number : -number;
    } else {
      scale = function == Binary::mul ? scale * number : scale / number;
      bias = function == Binary::mul ? bias * number : bias / number;
    }
    if (!std::isfinite(scale) || std::isnan(bias) || std::abs(bias) > kLargestBias) return false;
  }
  return true;
}

bool apply_activation(Candidate& candidate, const FusedActivation& next) {
  FusedActivation& current = candidate.activation;
  if (candidate.is_linear()) {
    current = next;
    return true;
  }
  if (current.kind != FusedActivation::clamp || next.kind != FusedActivation::clamp) return false;
  current.a = std::clamp(current.a, next.a, next.b);
  current.b = std::clamp(current.b, next.a, next.b);
  return true;
}

bool apply_binary(Candidate& candidate, const Node& node, int side) {
  const Binary function = binary_function(node.attrs());
  const Shape& shape = node.input(side)->type.shape;
  Value* other = node.input(1 - side);
  if (const std::optional<double> limit = known_scalar(other); limit && !std::isnan(*limit)) {
    if (function == Binary::maximum)
      return apply_activation(candidate, {FusedActivation::clamp, *limit, kInfinity});
    if (function == Binary::minimum)
      return apply_activation(candidate, {FusedActivation::clamp, -kInfinity, *limit});
  }
  if (const Tensor* constant = channel_constant(other, shape, std::ssize(candidate.bias))) {
    return apply_constant(candidate, function, *constant, side == 1);
  }
  // Shapes that are only partly known might turn out to broadcast.
  if (function != Binary::add || !candidate.is_linear() || candidate.residual || !candidate.views.empty() ||
      !shape.is_static() || shape != other->type.shape) {
    return false;
  }
  candidate.residual = other;
  return true;
}

Replacement fuse_binary(Node& node, Builder& builder) {
  for (const int side : {0, 1}) {
    std::optional<Candidate> candidate = find_candidate(node.input(side), node);
    if (candidate && apply_binary(*candidate, node, side)) return candidate->rebuild(builder);
  }
  return {};
}

Replacement fuse_activation(Node& node, Builder& builder) {
  const std::optional<FusedActivation> activation = activation_of(node);
  std::optional<Candidate> candidate = activation ? find_candidate(node.input(0), node) : std::nullopt;
  if (!candidate || !apply_activation(*candidate, *activation)) return {};
  return candidate->rebuild(builder);
}

}  // namespace

Rules fusion_rules() {
  return {
      {"fuse_binary", &op::binary, fuse_binary},
      {"fuse_activation", &op::activation, fuse_activation},
      {"fuse_activation", &op::unary, fuse_activation},
  };
}

}  // namespace thaw::core
