// Fuses quantisation and narrow weights into the layers around them.
#include "rewrite/precision.h"

#include "base/mapped_tensor.h"
#include "ir/infer.h"
#include "ops/blocks.h"
#include "ops/conv.h"
#include "ops/fused.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/matmul.h"
#include "ops/narrow.h"
#include "ops/pad.h"
#include "ops/pool.h"
#include "ops/quantize.h"
#include "ops/resize.h"
#include "ops/slice.h"
#include "rewrite/match.h"
#include "rewrite/rules.h"

namespace thaw::core {
namespace {

using Operands = NarrowOperands;
using Floats = std::vector<float>;

// Fewer weights stay in a core's cache as floats, and the other fusions want them as constants.
constexpr int64_t kLeastHalfWeights = 1 << 16;
// The longest sum of products of bytes that always fits in an int32.
constexpr int64_t kMostInt8Depth = 1 << 16;

Floats floats_of(const Value* constant) {
  const std::span<const float> elements = constant->type.value.elements<float>();
  return {elements.begin(), elements.end()};
}

Val constant_of(Builder& builder, const Floats& numbers) {
  return builder.constant(Tensor::of({std::ssize(numbers)}, numbers));
}

bool is_conv(const Node& node) { return node.is(op::conv) || node.is(op::fused_conv); }
bool is_product(const Node& node) { return node.is(op::matmul) || node.is(op::fused_matmul); }

// A convolution whose weights others share is likely a detector's head, which has fusions of its own.
bool gains_from_halves(const Node& layer, const Value* weights) {
  const Shape& filter = weights->type.shape;
  return filter.size() >= kLeastHalfWeights &&
         (is_product(layer) || (filter[-2] > 1 && weights->users().size() == 1));
}

// Whether `user` can read the weights that `widening` widens as they are stored.
bool takes_narrow(const Node& user, const Node& widening) {
  const Value* wide = widening.output();
  const Shape& shape = wide->type.shape;
  const bool is_half = widening.inputs().size() == 1;
  if (!std::ranges::all_of(widening.inputs(), &Value::constant) || shape.size() == 0) return false;
  if (user.is(op::gather)) return is_half;
  if ((!is_conv(user) && !is_product(user)) || user.input(1) != wide ||
      std::ranges::count(user.inputs(), wide) > 1) {
    return false;
  }
  if (is_product(user) && (shape.rank() != 2 || user.attrs().flag("transpose_a") ||
                           (!is_half && user.attrs().flag("transpose_b")))) {
    return false;
  }
  if (is_half) return gains_from_halves(user, wide);
  return user.input(0)->produced_by(op::dequantize) && shape.size() / shape[-1] <= kMostInt8Depth;
}

Replacement widen_at_load(Node& node, Builder& builder) {
  const auto takes = [&](const Node* user) { return takes_narrow(*user, node); };
  if (std::ranges::all_of(node.output()->users(), takes)) return {};
  const std::optional<std::vector<Tensor>> wide = try_evaluate(node);
  if (!wide) return {};
  release_if_mapped(node.input(0)->type.value);
  return builder.constant(wide->front());
}

Replacement gather_halves(Node& node, Builder& builder) {
  const Node* widening = node.input(0)->produced_by(op::widen_weights);
  if (!widening || !takes_narrow(node, *widening)) return {};
  return build(op::widen_weights, {redo_on(node, Val(builder, widening->input(0)))});
}

// An Int8Conv with a float result.
struct Int8Layer {
  Val build(Builder& builder) {
    const Levels levels = Levels::of(source->attrs());
    for (float& factor : scale) factor *= levels.scale;
    attrs.set("zero_point", int64_t{levels.zero_point});
    attrs.set("dtype", DType::float32);
    if (const Node* other = residual ? residual->produced_by(op::dequantize) : nullptr) {
      const Levels other_levels = Levels::of(other->attrs());
      for (float& term : bias) term += other_levels.value_of(0);
      attrs.set("residual_scale", double{other_levels.scale});
      residual = other->input(0);
    }
    Vals inputs{Val(builder, source->input(0)), filter, constant_of(builder, scale),
                constant_of(builder, bias)};
    if (residual) inputs.emplace_back(builder, residual);
    return builder.add(op::int8_conv, inputs, attrs);
  }

  const Node* source;  // a Dequantize
  Val filter;
  Floats scale;  // without the source's
  Floats bias;
  Value* residual;
  Attrs attrs;
};

Replacement fuse_narrow_weights(Node& node, Builder& builder) {
  const Node* widening = node.input(1)->produced_by(op::widen_weights);
  if (!widening || !takes_narrow(node, *widening)) return {};
  if (awaits_shapes(node.graph())) return {};  // only then are residuals fused
  const Fusion& fusion = *Fusion::of(node.op());
  const bool is_fused = node.is(*fusion.fused);
  const bool is_transposed = is_product(node) && node.attrs().flag("transpose_b");
  const Val filter(builder, widening->input(0));
  const int64_t channels = filter.shape()[is_transposed ? 0 : -1];
  Floats scale = is_fused ? floats_of(node.input(fusion.scale())) : Floats(channels, 1);
  const Floats bias = is_fused ? floats_of(node.input(fusion.bias())) : Floats(channels, 0);
  Value* residual = std::ssize(node.inputs()) > fusion.residual() ? node.input(fusion.residual()) : nullptr;
  Attrs attrs = (is_conv(node) ? Window::of(node.attrs()) : Window::dense(0)).attrs();
  FusedActivation::of(node.attrs()).write_to(attrs);

  if (filter.dtype() == DType::int8) {
    std::ranges::transform(scale, floats_of(widening->input(1)), scale.begin(), std::multiplies());
    return Int8Layer{node.input(0)->producer(), filter, scale, bias, residual, attrs}.build(builder);
  }
  attrs.set("transposed", is_transposed);
  Vals inputs{Val(builder, node.input(0)), filter, constant_of(builder, scale), constant_of(builder, bias)};
  if (residual) inputs.emplace_back(builder, residual);
  return build(op::half_conv, inputs, attrs);
}

// The bounds of a node that only clamps its first operand.
std::optional<std::pair<double, double>> clamp_bounds(const Node& node) {
  if (is_unary(&node, Unary::relu)) return {{0, INFINITY}};
  if (is_unary(&node, Unary::relu6)) return {{0, 6}};
  const std::optional<double> limit = node.is(op::binary) ? known_scalar(node.input(1)) : std::nullopt;
  if (!limit || std::isnan(*limit)) return std::nullopt;
  if (is_binary(&node, Binary::maximum)) return {{*limit, INFINITY}};
  if (is_binary(&node, Binary::minimum)) return {{-INFINITY, *limit}};
  return std::nullopt;
}

// A sum of two 8-bit tensors that no convolution has taken in is a depthwise one with weights of 1.
Replacement quantize_sum(Node& node, Builder& builder) {
  FusedActivation activation{FusedActivation::clamp, -INFINITY, INFINITY};
  const Node* sum = private_producer(node.input(0), node);
  for (; sum; sum = private_producer(sum->input(0), node)) {
    const auto bounds = clamp_bounds(*sum);
    if (!bounds) break;
    activation = {FusedActivation::clamp, std::clamp(bounds->first, activation.a, activation.b),
                  std::clamp(bounds->second, activation.a, activation.b)};
  }
  const auto is_levels = [](const Value* value) { return value->produced_by(op::dequantize) != nullptr; };
  if (!is_binary(sum, Binary::add) || !std::ranges::all_of(sum->inputs(), is_levels)) return {};
  const Shape& shape = sum->input(0)->type.shape;
  if (shape.size() <= 0 || shape.rank() == 0 || shape != sum->input(1)->type.shape) return {};
  const int64_t channels = shape[-1];
  Attrs attrs = Window::dense(0).attrs();
  activation.write_to(attrs);
  const Val ones = builder.constant(Tensor::of({1, channels}, std::vector<int8_t>(channels, 1)));
  Int8Layer layer{sum->input(0)->producer(), ones,          Floats(channels, 1),
                  Floats(channels, 0),       sum->input(1), attrs};
  return redo_on(node, layer.build(builder));
}

Replacement quantize_in_epilogue(Node& node, Builder& builder) {
  const Node* layer = private_producer(node.input(0), node, op::int8_conv);
  if (!layer) return {};
  const FusedActivation activation = FusedActivation::of(layer->attrs());
  Vals inputs = inputs_of(*layer, builder);
  const bool has_float_residual =
      inputs.size() > Operands::kResidual && inputs[Operands::kResidual].dtype() == DType::float32;
  if (activation.kind > FusedActivation::clamp || has_float_residual) return {};

  const Levels levels = Levels::of(node.attrs());
  Floats scale = floats_of(layer->input(Operands::kScale));
  Floats bias = floats_of(layer->input(Operands::kBias));
  for (float& factor : scale) factor /= levels.scale;
  for (float& term : bias) term = term / levels.scale + static_cast<float>(levels.zero_point);
  inputs[Operands::kScale] = constant_of(builder, scale);
  inputs[Operands::kBias] = constant_of(builder, bias);
  Attrs attrs = layer->attrs();
  attrs.set("dtype", DType::uint8);
  if (attrs.has("residual_scale")) attrs.set("residual_scale", attrs.real("residual_scale") / levels.scale);
  const auto bound = [&](double given, float otherwise) -> double {
    return levels.level_of(activation.kind == FusedActivation::clamp ? static_cast<float>(given) : otherwise);
  };
  FusedActivation{FusedActivation::clamp, bound(activation.a, -INFINITY), bound(activation.b, INFINITY)}
      .write_to(attrs);
  return build(op::int8_conv, inputs, attrs);
}

// The levels that `value` was made of, if they are these.
Value* levels_behind(const Value* value, const Levels& levels) {
  const Node* source = value->produced_by(op::dequantize);
  return source && Levels::of(source->attrs()) == levels ? source->input(0) : nullptr;
}

Replacement move_levels(Node& node, Builder& builder) {
  const Levels levels = Levels::of(node.attrs());
  if (Value* same = levels_behind(node.input(0), levels)) return Val(builder, same);
  const Node* mover = private_producer(node.input(0), node);
  const size_t count = mover ? count_moved_operands(*mover) : 0;
  if (count == 0) return {};
  Vals inputs = inputs_of(*mover, builder);
  if (mover->op().is_view) return redo_on(*mover, redo_on(node, inputs[0]));
  for (size_t i = 0; i < count; ++i) {
    Value* moved = levels_behind(mover->input(i), levels);
    if (!moved) return {};
    inputs[i] = Val(builder, moved);
  }
  if (mover->is(op::pad)) inputs[2] = builder.number(levels.zero_point, DType::uint8);
  return build(mover->is(op::pool) ? op::int8_pool : mover->op(), inputs, mover->attrs());
}

}  // namespace

size_t count_moved_operands(const Node& node) {
  if (node.inputs().empty() || node.input(0)->type.dtype != DType::float32) return 0;
  if (node.is(op::concat)) return node.inputs().size();
  if (node.is(op::pad)) return known_scalar(node.input(2)) == 0.0;
  if (node.is(op::resize)) return node.attrs().text("method") == "nearest";
  if (node.op().is_view) return node.output()->type.dtype == DType::float32;
  return node.is(op::pool) || node.is(op::transpose) || node.is(op::slice) || node.is(op::strided_slice) ||
         node.is(op::depth_to_space) || node.is(op::space_to_depth);
}

Rules widening_rules() { return {{"widen_at_load", &op::widen_weights, widen_at_load}}; }

Rules narrow_rules() {
  return {
      widening_rules().front(),
      {"gather_halves", &op::gather, gather_halves},
      {"fuse_narrow_weights", &op::conv, fuse_narrow_weights},
      {"fuse_narrow_weights", &op::fused_conv, fuse_narrow_weights},
      {"fuse_narrow_weights", &op::matmul, fuse_narrow_weights},
      {"fuse_narrow_weights", &op::fused_matmul, fuse_narrow_weights},
      {"quantize_in_epilogue", &op::quantize, quantize_in_epilogue},
      {"quantize_sum", &op::quantize, quantize_sum},
      {"move_levels", &op::quantize, move_levels},
      {"fold_padding_into_pool", &op::int8_pool, fold_padding_into_pool},
      {"move_stride_into_producer", &op::int8_conv, move_stride_into_producer},
      {"move_stride_into_producer", &op::half_conv, move_stride_into_producer},
  };
}

}  // namespace thaw::core
