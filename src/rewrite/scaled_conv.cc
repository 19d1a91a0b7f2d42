// Gives a 1x1 convolution the joining, scaling and clamping before it, so that their result is never stored.
#include "ops/scaled_conv.h"

#include <limits>

#include "ops/conv.h"
#include "ops/fused.h"
#include "ops/join.h"
#include "rewrite/match.h"
#include "rewrite/rules.h"

namespace thaw::core {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool is_plain_product(const Node& conv) {
  const Window window = Window::of(conv.attrs());
  const Shape& x = conv.input(0)->type.shape;
  const Tensor* filter = conv.input(1)->constant();
  if (!filter || filter->dtype() != DType::float32 || x.size() <= 0 || filter->size() == 0) return false;
  const Ints zeros(window.rank(), 0);
  return filter->size() == x[-1] * filter->dim(-1) && filter->dim(-2) == x[-1] &&
         window.pads_before == zeros && window.pads_after == zeros &&
         window.strides == Ints(window.rank(), 1);
}

// Whether `operand` has a number for each channel of `x`, or else, if that is allowed, for each image too.
bool is_by_channel(const Shape& operand, const Shape& x, bool may_differ_by_image) {
  if (!operand.is_static() || operand.rank() == 0 || operand[-1] != x[-1]) return false;
  return operand.size() == x[-1] || (may_differ_by_image && operand.rank() == x.rank() &&
                                     operand[0] == x[0] && operand.size() == x[0] * x[-1]);
}

// If `x` is made by that function, of a tensor like it and a vector of channels: steps back to the tensor,
// and gives the vector.
Value* take_operand(Value*& x, const Node& user, Binary function) {
  const Node* node = private_producer(x, user);
  if (!is_binary(node, function)) return nullptr;
  for (const int side : {0, 1}) {
    Value* operand = node->input(1 - side);
    if ((side == 0 || function != Binary::sub) && node->input(side)->type.shape == x->type.shape &&
        is_by_channel(operand->type.shape, x->type.shape, function == Binary::mul)) {
      x = node->input(side);
      return operand;
    }
  }
  return nullptr;
}

// What `x` is joined from, along its channels. DenseNet nests one join in the next.
std::vector<Value*> parts_of(Value* x, const Graph& graph) {
  constexpr size_t kMostParts = 64;
  std::vector<Value*> parts{x};
  const auto has_elements = [](const Value* part) { return part->type.shape.size() > 0; };
  for (size_t i = 0, steps = 0; i < parts.size() && steps < kMostParts;) {
    const Node* join = parts[i]->produced_by(op::concat);
    const int64_t axis = join ? join->attrs().integer("axis") : 0;
    if (!join || &join->graph() != &graph || (axis != -1 && axis != x->type.shape.rank() - 1) ||
        parts.size() + join->inputs().size() > kMostParts ||
        !std::ranges::all_of(join->inputs(), has_elements)) {
      ++i;
      continue;
    }
    parts.insert(parts.erase(parts.begin() + static_cast<int64_t>(i)), join->inputs().begin(),
                 join->inputs().end());
    ++steps;
  }
  return parts;
}

}  // namespace

Replacement fuse_scaled_conv(Node& node, Builder& builder) {
  if (!is_plain_product(node)) return {};
  Value* x = node.input(0);
  const Node* clamp = private_producer(x, node);
  const bool is_relu6 = is_unary(clamp, Unary::relu6);
  const bool is_clamped = is_relu6 || is_unary(clamp, Unary::relu);
  if (is_clamped) x = clamp->input(0);
  Value* shift = take_operand(x, node, Binary::add);
  Value* factor = take_operand(x, node, Binary::mul);
  if (!factor) return {};
  Value* mean = take_operand(x, node, Binary::sub);

  const auto filled = [&](int64_t count, float number) {
    return builder.constant(Tensor::of({count}, std::vector<float>(count, number)));
  };
  const Fusion& fusion = *Fusion::of(op::conv);
  const Vals own = inputs_of(node, builder);
  const bool is_fused = node.is(op::fused_conv);
  const int64_t columns = node.output()->type.shape[-1];
  Vals inputs{own[1],
              is_fused ? own[fusion.scale()] : filled(columns, 1),
              is_fused ? own[fusion.bias()] : filled(columns, 0),
              mean ? Val(builder, mean) : filled(x->type.shape[-1], 0),
              Val(builder, factor),
              shift ? Val(builder, shift) : filled(x->type.shape[-1], 0)};
  const std::vector<Value*> parts = parts_of(x, node.graph());
  for (Value* part : parts) inputs.emplace_back(builder, part);
  if (std::ssize(own) > fusion.residual()) inputs.push_back(own.back());
  Attrs attrs{{"parts", int64_t{std::ssize(parts)}},
              {"low", is_clamped ? 0 : -kInfinity},
              {"high", is_relu6 ? 6 : kInfinity}};
  FusedActivation::of(node.attrs()).write_to(attrs);
  return build(op::scaled_conv, inputs, std::move(attrs));
}

}  // namespace thaw::core
