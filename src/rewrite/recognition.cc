// Finds ops that the source spelled out in several nodes.
#include "ops/blocks.h"
#include "ops/conv.h"
#include "ops/narrow.h"
#include "ops/pad.h"
#include "ops/padded_pool.h"
#include "rewrite/match.h"
#include "rewrite/rules.h"

namespace thaw::core {
namespace {

// max(x, slope * x), as TensorFlow before 1.13 wrote it.
Replacement recognise_leaky_relu(Node& node, Builder& builder) {
  if (!is_binary(&node, Binary::maximum) || node.output()->type.dtype != DType::float32) return {};
  for (const int side : {0, 1}) {
    Value* x = node.input(side);
    const Node* product = node.input(1 - side)->producer();
    if (!is_binary(product, Binary::mul) || (product->input(0) != x && product->input(1) != x)) continue;
    const std::optional<double> slope = known_scalar(product->input(product->input(0) == x ? 1 : 0));
    if (slope && *slope > 0 && *slope <= 1) return leaky_relu(Val(builder, x), *slope);
  }
  return {};
}

bool are_zero(std::span<const int64_t> margins) {
  return std::ranges::all_of(margins, [](int64_t margin) { return margin == 0; });
}

// Adds `margins`, which has a pair for each spatial axis, to the window's padding; false if any is negative.
bool add_padding(Window& window, std::span<const int64_t> margins) {
  if (std::ssize(margins) != int64_t{2} * window.rank()) return false;
  for (size_t axis = 0; axis < margins.size() / 2; ++axis) {
    window.pads_before[axis] += margins[2 * axis];
    window.pads_after[axis] += margins[2 * axis + 1];
  }
  return std::ranges::all_of(margins, [](int64_t margin) { return margin >= 0; });
}

// The window of `node` with the zeros that a Pad puts around its input as padding of its own.
std::optional<Window> window_with_zeros(const Node& node) {
  const Node* padding = node.input(0)->produced_by(op::pad);
  if (!padding || padding->attrs().text("mode") != "constant" ||
      (known_scalar(padding->input(2)) != 0.0 && known_ints(padding->input(2)) != Ints{0})) {
    return {};
  }
  const std::optional<Ints> margins = known_ints(padding->input(1));
  Window window = Window::of(node.attrs());
  if (!margins || margins->size() < 4 || window.is_same) return {};
  const std::span<const int64_t> all = *margins;
  if (!are_zero(all.first(2)) || !are_zero(all.last(2)) ||
      !add_padding(window, all.subspan(2, all.size() - 4))) {
    return {};
  }
  return window;
}

// The input of the Pad before `node`. What is built next is known by the node's name, not by the Pad's.
Val unpadded_input(const Node& node, Builder& builder) {
  const Node& padding = *node.input(0)->producer();
  builder.sources = node.sources;
  builder.sources.insert(builder.sources.end(), padding.sources.begin(), padding.sources.end());
  return {builder, padding.input(0)};
}

Replacement fold_padding_into_conv(Node& node, Builder& builder) {
  const std::optional<Window> window = window_with_zeros(node);
  if (!window) return {};
  return conv(unpadded_input(node, builder), Val(builder, node.input(1)), *window);
}

// SpaceToBatch, a plain convolution, BatchToSpace: TensorFlow's own way to dilate.
Replacement recognise_dilated_conv(Node& node, Builder& builder) {
  const Node* core = private_producer(node.input(0), node, op::conv);
  const Node* spread = core ? core->input(0)->produced_by(op::space_to_batch) : nullptr;
  if (!spread || !spread->output()->type.shape.has_rank()) return {};
  const std::optional<Ints> block = known_ints(node.input(1));
  const std::optional<Ints> crops = known_ints(node.input(2));
  std::optional<Ints> margins = known_ints(spread->input(2));
  if (!block || !crops || !margins || known_ints(spread->input(1)) != block ||
      margins->size() != crops->size())
    return {};
  Window window = Window::dense(static_cast<int>(block->size()));
  if (Window::of(core->attrs()).attrs() != window.attrs()) return {};
  for (size_t i = 0; i < crops->size(); ++i) (*margins)[i] -= (*crops)[i];
  window.dilations = *block;
  if (!add_padding(window, *margins)) return {};
  return conv(Val(builder, spread->input(0)), Val(builder, core->input(1)), window);
}

}  // namespace

Replacement fold_padding_into_pool(Node& node, Builder& builder) {
  const std::optional<Window> window = window_with_zeros(node);
  const Attrs& own = node.attrs();
  // No level is below 0, so for the largest, to pad with it is to leave the padding out.
  const bool is_largest_level = node.is(op::int8_pool) && own.text("function") == "max";
  if (!window || (node.output()->type.dtype != DType::float32 && !is_largest_level) ||
      !are_zero(own.ints("pads_before")) || !are_zero(own.ints("pads_after"))) {
    return {};
  }
  Attrs attrs = own;
  attrs.set("pads_before", window->pads_before);
  attrs.set("pads_after", window->pads_after);
  return build(is_largest_level ? op::int8_pool : op::padded_pool, {unpadded_input(node, builder)},
               std::move(attrs));
}

Rules recognition_rules() {
  return {
      {"recognise_leaky_relu", &op::binary, recognise_leaky_relu},
      {"fold_padding_into_conv", &op::conv, fold_padding_into_conv},
      {"recognise_dilated_conv", &op::batch_to_space, recognise_dilated_conv},
  };
}

}  // namespace thaw::core
