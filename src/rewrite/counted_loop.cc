#include "rewrite/counted_loop.h"

#include <cmath>

#include "ir/infer.h"
#include "ops/class_nms.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/list.h"
#include "ops/matmul.h"
#include "ops/nms.h"
#include "ops/range.h"
#include "ops/shape.h"
#include "ops/slice.h"
#include "rewrite/match.h"

namespace thaw::core {
namespace {

constexpr size_t kMostNodes = 512;

[[noreturn]] void refuse_to_lift(const Node& node) {
  refuse("{} cannot be lifted out of its loop", node.describe());
}

bool is_int32(const Value* value, int32_t number) {
  const Tensor* known = value->type.known_value();
  return known && known->dtype() == DType::int32 && known->rank() == 0 && known->item<int32_t>() == number;
}

// With one open dimension at most, the other ones decide it.
bool has_dims(const Shape& shape, const Shape& dims) {
  return shape.has_rank() && shape == dims && std::ranges::count(shape, kUnknown) <= 1;
}

// Integer division may fail, which it must not for a loop that takes no step.
bool cannot_fail(const Node& node) {
  if (!node.is(op::binary) || is_float(node.input(0)->type.dtype)) return true;
  const Binary function = binary_function(node.attrs());
  return function < Binary::div || function > Binary::pow;
}

}  // namespace

bool keeps_shape(const Node& node) {
  return node.op().is_view && has_dims(node.output()->type.shape, node.input(0)->type.shape);
}

std::optional<int64_t> first_sliced_column(const Node& node) {
  if (!node.is(op::strided_slice) || node.input(0)->type.shape.rank() != 2) return std::nullopt;
  const SliceMasks masks = SliceMasks::of(node.attrs());
  const std::optional<Ints> begin = known_ints(node.input(1));
  const int64_t width = node.input(0)->type.shape[1];
  if ((masks.begin & masks.end & 1) == 0 || (masks.ellipsis | masks.new_axis | masks.shrink_axis) != 0 ||
      !begin || begin->size() != 2 || known_ints(node.input(3)) != Ints{1, 1} || width <= 0 ||
      node.output()->type.shape[1] <= 0) {
    return std::nullopt;
  }
  const int64_t first = (masks.begin & 2) != 0 ? 0 : begin->back();
  return first < 0 ? std::max<int64_t>(first + width, 0) : first;
}

bool CountedLoop::is_counter(const Node& loop, size_t variable) {
  const Graph& body = loop.region(1);
  const Node* next = body.results()[variable]->producer();
  return is_int32(loop.input(variable), 0) && is_binary(next, Binary::add) &&
         next->input(0) == body.parameter(variable) && is_int32(next->input(1), 1);
}

bool CountedLoop::is_suitable(const Node& loop) {
  const auto is_flat = [](const auto& region) {
    return region->nodes().size() <= kMostNodes &&
           std::ranges::all_of(region->nodes(), [](const Node& node) { return node.regions().empty(); });
  };
  return std::ranges::all_of(loop.regions(), is_flat) && loop.effects() == 0;
}

CountedLoop::CountedLoop(const Node& loop, Builder& builder) : loop_(loop), builder_(builder) {
  for (const auto& region : loop.regions()) classify(*region);
  count_ = maximum(limit_of(loop.region(0).results()[0]), 0);
  if (const Tensor* known = count_.known_value()) count_ = builder.constant(*known);
}

void CountedLoop::classify(const Graph& region) {
  for (size_t i = 0; i < region.parameters().size(); ++i)
    inside_[region.parameter(i)] = is_counter(loop_, i) ? Varies::with_count : Varies::with_state;
  for (const Node& node : region.nodes()) {
    Varies most = Varies::never;
    for (const Value* input : node.inputs()) most = std::max(most, varies(input));
    for (const auto& output : node.outputs()) inside_[output.get()] = most;
  }
}

CountedLoop::Varies CountedLoop::varies(const Value* value) const {
  const auto found = inside_.find(value);
  return found == inside_.end() || value->type.known_value() ? Varies::never : found->second;
}

Val CountedLoop::limit_of(const Value* goes_on) {
  // A part that is shared could be visited without end.
  const Node* node =
      inside_.contains(goes_on) && goes_on->users().size() == 1 ? goes_on->producer() : nullptr;
  if (is_binary(node, Binary::logical_and)) {
    const Val first = limit_of(node->input(0));
    return minimum(first, limit_of(node->input(1)));
  }
  if (!is_binary(node, Binary::less) || !is_count(node->input(0)) ||
      varies(node->input(1)) != Varies::never || node->input(1)->type.shape.rank() != 0) {
    refuse("the loop's count is not known before it");
  }
  return lifted(node->input(1));
}

Val CountedLoop::lifted(Value* value) {
  if (!inside_.contains(value)) return {builder_, value};
  if (const auto found = lifted_.find(value); found != lifted_.end()) return found->second;
  if (varies(value) == Varies::with_state || !value->type.shape.has_rank()) refuse_to_lift(loop_);
  const Tensor* known = value->type.known_value();
  const Val result = known             ? builder_.constant(*known)
                     : is_count(value) ? range(count_)
                                       : lift(*value->producer(), value);
  return lifted_[value] = result;
}

Val CountedLoop::lifted(Value* value, int rank) {
  Val result = lifted(value);
  if (!value->type.shape.has_rank()) refuse_to_lift(loop_);
  if (varies(value) == Varies::never) return result;
  for (int axes = value->type.shape.rank(); axes < rank; ++axes) result = expand_dims(result, 1);
  return result;
}

Val CountedLoop::lift(const Node& node, const Value* value) {
  const auto is_fixed = [&](size_t i) { return varies(node.input(i)) == Varies::never; };
  const Shape& shape = value->type.shape;
  const Shape& from = node.input(0)->type.shape;
  if (node.is(op::unary) || node.is(op::binary) || node.is(op::select) || node.is(op::cast))
    return lift_elementwise(node);
  if (node.is(op::list_get) && is_fixed(0) && is_fixed(1) && !is_fixed(2) && !is_object(value->type.dtype) &&
      node.input(0)->produced_by(op::list_scatter) &&
      node.input(0)->producer()->input(0)->produced_by(op::list_new)) {
    return lift_read(list_stack(lifted(node.input(0)), value->type.dtype, lifted(node.input(1))),
                     node.input(2));
  }
  if (node.is(op::gather) && is_fixed(0) && node.attrs().integer("axis") == 0 &&
      node.attrs().integer("batch_dims") == 0)
    return lift_read(lifted(node.input(0)), node.input(1));
  if (node.is(op::nms) && is_fixed(0) && !is_fixed(1)) return lift_suppression(node, value);
  if (const auto results = node.outputs().size() == 1 ? try_evaluate(node) : std::nullopt)
    return builder_.constant(results->front());
  if (is_fixed(0) || !from.has_rank()) refuse_to_lift(node);

  const Val x = lifted(node.input(0));
  if (keeps_shape(node)) return x;
  if (node.op().is_view && has_dims(shape, from + Shape{1})) return expand_dims(x, -1);
  if (node.is(op::matmul) && is_fixed(1) && node.input(1)->type.shape.rank() == 2)
    return build(op::matmul, {x, lifted(node.input(1))}, node.attrs());
  if (const std::optional<int64_t> first = first_sliced_column(node))
    return slice_axis(x, 2, *first, *first + shape[1]);
  if (node.is(op::tile) && known_ints(node.input(1))) {
    Ints multiples = *known_ints(node.input(1));
    multiples.insert(multiples.begin(), 1);
    return tile(x, builder_.ints(multiples, DType::int64));
  }
  if (!node.is(op::split) || node.inputs().size() != 1) refuse_to_lift(node);
  const Vals parts =
      split(x, from.normalize_axis(node.attrs().integer("axis")) + 1, std::ssize(node.outputs()));
  for (size_t i = 0; i < parts.size(); ++i) lifted_[node.output(i)] = parts[i];
  return lifted_.at(value);
}

Val CountedLoop::lift_read(Val sequence, Value* index) {
  const int rank = sequence.shape().rank();
  if (rank < 1) refuse_to_lift(loop_);
  if (varies(index) == Varies::with_count) reads_sequence_ = true;
  if (!is_count(index)) return gather(sequence, lifted(index));
  Vals sizes(rank, builder_.number(-1, DType::int32));
  sizes[0] = count_;
  return slice(sequence, builder_.ints(Ints(rank, 0)), stack(sizes));
}

Val CountedLoop::lift_suppression(const Node& node, const Value* value) {
  const std::optional<Attrs> attrs = class_nms_attrs(node, -INFINITY);
  if (!attrs || !node.attrs().flag("pad")) refuse_to_lift(node);
  const Vals kept = builder_.add_all(
      op::class_nms, {lifted(node.input(0)), transpose(lifted(node.input(1)), {1, 0})}, *attrs);
  for (size_t i = 0; i < kept.size(); ++i) lifted_[node.output(i)] = kept[i];
  return lifted_.at(value);
}

Val CountedLoop::lift_elementwise(const Node& node) {
  if (!cannot_fail(node)) refuse_to_lift(node);
  Vals inputs;
  for (Value* input : node.inputs()) inputs.push_back(lifted(input, node.output()->type.shape.rank()));
  return build(node.op(), inputs, node.attrs());
}

}  // namespace thaw::core
