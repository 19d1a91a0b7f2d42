// Sequences, which are the IR's lists.
#include "formats/onnx/reader/operation.h"
#include "lower/iteration.h"
#include "lower/loops.h"
#include "ops/assertion.h"
#include "ops/list.h"

namespace thaw::core::onnx {
namespace {

Val count_of(Val list) { return cast(list_length(list), DType::int64); }

Val item(Val list, Val index) {
  return list_get(list, index, element_type(list).dtype, element_shape(list.builder(), Shape::unranked()));
}

// The list of `make(i)` for each i below `count`.
Val collect(Val count, FunctionRef<Val(Val)> make) {
  return iterate(count.builder(), count, {}, {},
                 [&](Val i, const Vals&) { return LoopStep{.collected = {make(i)}}; })
      .lists[0];
}

Val position(const Operation& n, size_t input) {
  return wrap_negative(cast(as_scalar(n[input]), DType::int64), count_of(n[0]));
}

Val construct(const Operation& n) {
  Val list = empty_list(n.builder, n[0].dtype());
  for (const Val tensor : n.rest()) list = list_push(list, tensor);
  return list;
}

Val insert(const Operation& n) {
  const Val longer = list_push(n[0], n[1]);
  if (!n.optional(2)) return longer;
  const Val place = position(n, 2);
  const Val last = count_of(n[0]);
  assert_that(logical_and(greater_equal(place, 0), less_equal(place, last)),
              "the position is outside the sequence", {n[2]});
  return collect(last + 1, [&](Val i) {
    return item(longer, select(equal(i, place), last, i - cast(greater(i, place), DType::int64)));
  });
}

Val erase(const Operation& n) {
  const Val last = count_of(n[0]) - 1;
  const Val place = n.optional(1) ? position(n, 1) : last;
  assert_that(logical_and(greater_equal(place, 0), less_equal(place, last)),
              "the position is outside the sequence", {place});
  return collect(last, [&](Val i) { return item(n[0], i + cast(greater_equal(i, place), DType::int64)); });
}

Val split_up(const Operation& n) {
  const Val x = n[0];
  const int64_t axis = n.integer("axis", 0);
  const Val length = length_of(x, axis);
  if (!n.optional(1))
    return collect(length, [&](Val i) { return gather(x, n.flag("keepdims", true) ? stack({i}) : i, axis); });
  Val sizes = cast(n[1], DType::int64);
  if (known_rank(sizes) == 0) sizes = minimum(sizes, length - range(n.index(0), length, sizes));
  const Val ends = cumulative(Reduction::sum, sizes, n.index(0));
  assert_that(equal(reduce(Reduction::sum, sizes, Ints{0}), length), "the parts do not add up to the axis",
              {sizes});
  return collect(length_of(sizes, 0), [&](Val i) {
    const Val end = gather(ends, stack({i}));
    return slice_axes(x, end - gather(sizes, i), end, n.indices({axis}));
  });
}

Val join(const Operation& n) {
  const int64_t axis = n.attrs.integer("axis");
  const bool is_new = n.flag("new_axis");
  if (axis == 0) return is_new ? stack_all(n[0], count_of(n[0])) : concat_all(n[0]);
  // The rank of the tensors may not be known yet, so the axis trades places with the first at run time.
  const auto swapped = [&](Val x) {
    const Val axes = range(rank_of(x, DType::int64));
    const Val chosen = wrap_negative(n.index(axis), rank_of(x));
    return transpose(x, select(equal(axes, 0), chosen, select(equal(axes, chosen), 0, axes)));
  };
  return swapped(concat_all(collect(count_of(n[0]), [&](Val i) {
    return swapped(is_new ? expand_dims(item(n[0], i), axis) : item(n[0], i));
  })));
}

Vals map(const Operation& n) {
  return iterate(n.builder, count_of(n[0]), {}, {},
                 [&](Val i, const Vals&) {
                   Vals arguments = n.rest();
                   for (Val& argument : arguments) {
                     if (argument.dtype() == DType::list) argument = item(argument, i);
                   }
                   return LoopStep{.collected = n.call_graph("body", arguments)};
                 })
      .lists;
}

constexpr OpRule kRules[] = {
    {"SequenceEmpty", [](Operation& n) { return empty_list(n.builder, n.dtype("dtype", DType::float32)); }},
    {"SequenceConstruct", [](Operation& n) { return construct(n); }},
    {"SequenceLength", [](Operation& n) { return count_of(n[0]); }},
    {"SequenceAt", [](Operation& n) { return item(n[0], position(n, 1)); }},
    {"SequenceInsert", [](Operation& n) { return insert(n); }},
    {"SequenceErase", [](Operation& n) { return erase(n); }},
    {"SplitToSequence", [](Operation& n) { return split_up(n); }},
    {"ConcatFromSequence", [](Operation& n) { return join(n); }},
    {"SequenceMap", [](Operation& n) { return map(n); }},
};

}  // namespace

OpRules sequence_rules() { return kRules; }

}  // namespace thaw::core::onnx
