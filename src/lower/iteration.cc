#include "lower/iteration.h"

#include "lower/arrays.h"
#include "lower/loops.h"
#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/list.h"
#include "ops/shape.h"

namespace thaw::core {
namespace {

// What the body may count on: its dtype and its rank. Inference finds the dimensions that it keeps, too.
Type carried_type(const Type& initial) {
  if (initial.dtype == DType::list)
    return {.dtype = DType::list,
            .shape = {},
            .element = initial.element ? std::make_shared<Type>(Type{initial.element->dtype}) : nullptr};
  return {initial.dtype, initial.shape.has_rank() ? Shape::of_rank(initial.shape.rank()) : initial.shape};
}

// The loop's values are the index, the condition, the carried ones, and a list for each collected one.
class LoopBuilder {
 public:
  LoopBuilder(Builder& builder, const Vals& initial) : builder_(builder), carried_count_(initial.size()) {
    for (const Val value : initial) types_.push_back(carried_type(value.type()));
  }

  std::unique_ptr<Graph> body(FunctionRef<LoopStep(Val, const Vals&)> step) {
    while (true) {
      has_lost_rank_ = false;
      auto region = builder_.region(types_, [&](const Vals& now) { return advance(now, step); });
      if (!has_lost_rank_) return region;
    }
  }

  std::unique_ptr<Graph> condition(Val count) {
    std::vector<Type> types = types_;
    types.resize(types.size() + collected.size(), {DType::list, {}});
    return builder_.region(types, [&](const Vals& now) {
      return Vals{count ? logical_and(now[1], less(now[0], count)) : now[1]};
    });
  }

  std::vector<DType> collected;
  bool may_stop = false;

 private:
  Vals advance(const Vals& now, FunctionRef<LoopStep(Val, const Vals&)> step) {
    const LoopStep done = step(now[0], {now.begin() + 2, now.end()});
    require(done.carried.size() == carried_count_, "the loop carries {} values, and its body gives {}",
            carried_count_, done.carried.size());
    const Tensor* answer = done.goes_on ? done.goes_on.known_value() : nullptr;
    may_stop = done.goes_on && !(answer && answer->item<bool>());
    Vals next{now[0] + 1, may_stop ? as_scalar(done.goes_on) : now[1]};
    for (const Val value : done.carried) {
      Shape& assumed = types_[next.size()].shape;
      if (value.shape().has_rank() && !compatible(value.shape(), assumed)) {
        assumed = Shape::unranked();
        has_lost_rank_ = true;
      }
      next.push_back(value.shape().has_rank() ? value : ensure_shape(value, assumed));
    }
    collected.clear();
    for (const Val value : done.collected) {
      collected.push_back(value.dtype());
      next.push_back(list_push(builder_.parameter({DType::list, {}}), value));
    }
    return next;
  }

  Builder& builder_;
  size_t carried_count_;
  std::vector<Type> types_{{DType::int64, {}}, {DType::boolean, {}}};
  bool has_lost_rank_ = false;
};

}  // namespace

Iterated iterate(Builder& builder, Val count, Val starts, const Vals& initial,
                 FunctionRef<LoopStep(Val, const Vals&)> step) {
  if (count) count = cast(as_scalar(count), DType::int64);
  starts = starts ? as_scalar(starts) : builder.number(1, DType::boolean);
  LoopBuilder loop(builder, initial);
  Regions regions(2);
  regions[1] = loop.body(step);
  regions[0] = loop.condition(count);
  Vals values{builder.number(0, DType::int64), starts};
  values.insert(values.end(), initial.begin(), initial.end());
  for (const DType dtype : loop.collected) values.push_back(empty_list(builder, dtype));
  values = builder.add_all(op::while_loop, values, {}, std::move(regions));
  const auto lists = values.begin() + 2 + std::ssize(initial);
  const bool runs_through =
      count && !loop.may_stop && starts.known_value() && starts.known_value()->item<bool>();
  return {{values.begin() + 2, lists}, {lists, values.end()}, runs_through ? maximum(count, 0) : values[0]};
}

const Type& element_type(Val list) {
  require(list.dtype() == DType::list, "it needs a sequence, not {}", list.type());
  if (!list.type().element) refuse("the type of the sequence's tensors must be known before the run");
  return *list.type().element;
}

Val stack_all(Val list, Val length) {
  Builder& builder = list.builder();
  const Type element = element_type(list);
  const int64_t count = length.known_value() ? length.known_value()->to_int() : kUnknown;
  const Val open = element_shape(builder, element.shape);
  if (count > 0 || element.shape.is_static()) return list_stack(list, element.dtype, open, count);
  if (element.shape.has_rank())
    return list_stack(list, element.dtype, select(equal(length, 0), maximum(open, 0), open), count);
  return if_else(
      equal(length, 0), [&] { return Vals{builder.constant(Tensor::zeros(element.dtype, {0}))}; },
      [&] { return Vals{list_stack(list, element.dtype, open)}; })[0];
}

Val concat_all(Val list) {
  Builder& builder = list.builder();
  return build(op::list_concat,
               {list, element_shape(builder, Shape::unranked()), builder.ints({}, DType::int64)},
               {{"dtype", element_type(list).dtype}});
}

}  // namespace thaw::core
