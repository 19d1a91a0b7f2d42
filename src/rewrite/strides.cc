// A 1x1 convolution with a stride skips most pixels. Where nothing else reads them, they are not computed.
#include "ops/fused.h"
#include "ops/narrow.h"
#include "ops/slice.h"
#include "ops/window.h"
#include "rewrite/match.h"
#include "rewrite/rules.h"

namespace thaw::core {
namespace {

bool are_all(std::span<const int64_t> numbers, int64_t value) {
  return std::ranges::all_of(numbers, [&](int64_t number) { return number == value; });
}

// These have their operands in the same places.
bool is_fused_conv(const Node* node) {
  return node && (node->is(op::fused_conv) || node->is(op::int8_conv) || node->is(op::half_conv));
}

// Whether all that `user` does with `x` is to read single pixels, that far apart.
bool samples(const Node& user, const Value* x, const Ints& strides) {
  if (!is_fused_conv(&user) || user.input(0) != x || std::ranges::count(user.inputs(), x) != 1) return false;
  const Window window = Window::of(user.attrs());
  const Shape& filter = user.input(1)->type.shape;
  return window.strides == strides && filter.is_static() && are_all(filter.dims().first(strides.size()), 1) &&
         are_all(window.pads_before, 0) && are_all(window.pads_after, 0);
}

Val subsample(Val x, const Ints& strides) {
  Builder& builder = x.builder();
  Ints steps{1};
  steps.insert(steps.end(), strides.begin(), strides.end());
  const Val unused = builder.ints(Ints(steps.size(), 0));
  const int64_t whole_axes = (int64_t{1} << steps.size()) - 1;
  return strided_slice(x, unused, unused, builder.ints(steps), {.begin = whole_axes, .end = whole_axes});
}

Val with_window(const Node& conv, const Vals& inputs, const Window& window) {
  Attrs attrs = conv.attrs();
  const Attrs changed = window.attrs();
  for (const auto& [name, value] : changed.entries()) attrs.set(name, value);
  return build(conv.op(), inputs, std::move(attrs));
}

}  // namespace

// Each reader makes its own copy of the producer, and the driver merges them.
Replacement move_stride_into_producer(Node& node, Builder& builder) {
  const Value* x = node.input(0);
  const Node* producer = x->producer();
  if (!is_fused_conv(producer) || &producer->graph() != &node.graph()) return {};
  const Ints& strides = node.attrs().ints("strides");
  if (are_all(strides, 1)) return {};
  Window window = Window::of(producer->attrs());
  const Shape& filter = producer->input(1)->type.shape;
  const auto only_samples = [&](const Node* user) {
    return &user->graph() == &node.graph() && samples(*user, x, strides);
  };
  if (window.strides != Ints(strides.size(), 1) || !filter.is_static() ||
      !std::ranges::all_of(x->users(), only_samples)) {
    return {};
  }

  // With a stride of one, SAME pads alike whatever the input's size.
  for (int axis = 0; window.is_same && axis < window.rank(); ++axis) {
    const WindowAxis resolved = window.resolve(axis, 1, filter[axis]);
    window.pads_before[axis] = resolved.before;
    window.pads_after[axis] = resolved.after;
  }
  window.is_same = false;
  window.strides = strides;
  Vals operands = inputs_of(*producer, builder);
  if (std::ssize(operands) > Fusion::of(op::fused_conv)->residual()) {
    operands.back() = subsample(operands.back(), strides);
  }
  Vals inputs = inputs_of(node, builder);
  inputs.front() = with_window(*producer, operands, window);
  return with_window(node, inputs, Window::dense(window.rank()));
}

}  // namespace thaw::core
