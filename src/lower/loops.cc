#include "lower/loops.h"

#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/list.h"

namespace thaw::core {

Vals for_range(Val first, Val last, Vals values, FunctionRef<Vals(Val, const Vals&)> step) {
  values.push_back(first);
  std::vector<Type> types;
  for (const Val value : values) types.push_back({value.dtype(), value.shape()});
  values = while_loop(
      first.builder(), values, [&](const Vals& now) { return less(now.back(), last); },
      [&](const Vals& now) {
        Vals next = step(now.back(), {now.begin(), now.end() - 1});
        next.push_back(now.back() + 1);
        return next;
      },
      types);
  values.pop_back();
  return values;
}

Val empty_list(Builder& builder, DType dtype) {
  return list_new(dtype, builder.number(0, DType::int32), element_shape(builder, Shape::unranked()));
}

Val boxed(Val tensor) { return list_push(empty_list(tensor.builder(), tensor.dtype()), tensor); }

Val unboxed(Val box, DType dtype) {
  Builder& builder = box.builder();
  return list_get(box, builder.number(0, DType::int32), dtype, element_shape(builder, Shape::unranked()));
}

}  // namespace thaw::core
