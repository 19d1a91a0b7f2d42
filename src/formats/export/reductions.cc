// Reductions, scans and searches.
#include "formats/export/recipes.h"
#include "ops/control.h"
#include "ops/order.h"
#include "ops/segment.h"
#include "rewrite/match.h"

namespace thaw::core::exporting {
namespace {

Val count_along(Val x, Val axes) {
  const Val all = flat(as_long(axes));
  return reduce(Reduction::prod, gather(dims(x), floor_mod(all, maximum(rank_of(x, DType::int64), 1))),
                Ints{0});
}

bool is_plain_axes(Val x, const Ints& axes) {
  return std::ranges::adjacent_find(axes, std::greater_equal()) == axes.end() &&
         (axes.front() >= 0 || !x.shape().has_rank());
}

Replacement expand_reduce(const Site& s) {
  const Val x = s[0], axes = s[1];
  const Reduction function = reduction_function(s.attrs);
  const bool keeps = s.attrs.flag("keep_dims");
  if (axes.shape().size() == 0) return x;
  if (std::optional<Ints> known = known_ints(axes.value()); known && x.shape().has_rank()) {
    if (!is_plain_axes(x, *known)) {
      for (int64_t& axis : *known) axis = positive_axis(x, axis);
      std::ranges::sort(*known);
      known->erase(std::unique(known->begin(), known->end()), known->end());
      return reduce(function, x, *known, keeps);
    }
  }
  const auto count = [&](Val flags) {
    return reduce(Reduction::sum, cast(flags, DType::int32), axes, keeps);
  };
  if (function == Reduction::any) return greater(count(x), 0);
  if (function == Reduction::all) return equal(count(logical_not(x)), 0);
  if (function == Reduction::mean && is_integer(x.dtype())) {
    return cast(reduce(Reduction::sum, as_long(x), axes, keeps) / maximum(count_along(x, axes), 1),
                x.dtype());
  }
  if (function != Reduction::logsumexp) return {};
  const Val peak = reduce(Reduction::max, x, axes, true);
  const Val shift = select(is_finite(peak), peak, 0);
  const Val total = log(reduce(Reduction::sum, exp(x - shift), axes, true)) + shift;
  return keeps ? total : reduce(Reduction::sum, total, axes);
}

Replacement check_arg_reduce(const Site& s) {
  fixed_ints(s[1], "the axis");
  return {};
}

Val log_add(Val a, Val b) {
  const Val high = maximum(a, b);
  return select(is_finite(high), high + log1p(exp(minimum(a, b) - high)), high);
}

// Each step combines every element with the one at twice the last distance.
Replacement expand_cumulative(const Site& s) {
  const Reduction function = reduction_function(s.attrs);
  if (function == Reduction::sum) return {};
  const int axis = positive_axis(s[0], fixed_ints(s[1], "the axis").at(0));
  const bool is_reversed = s.attrs.flag("reverse");
  const Val neutral = s.builder.number(function == Reduction::prod ? 1 : -kInfinity, s[0].dtype());
  const Val size = length(s[0], axis);
  const auto shifted = [&](Val x, Val distance) {
    const Val moved = is_reversed ? cut_axis(pad_axis(x, axis, 0, distance, neutral), axis, distance, kToEnd)
                                  : cut_axis(pad_axis(x, axis, distance, 0, neutral), axis, 0, size);
    return with_shape(moved, s[0].shape());
  };
  const auto step = [&](const Vals& state) {
    const Val other = shifted(state[0], state[1]);
    return Vals{function == Reduction::prod ? state[0] * other : log_add(state[0], other), state[1] * 2};
  };
  const Val one = s.builder.number(1, DType::int64);
  Vals state{s.attrs.flag("exclusive") ? shifted(s[0], one) : s[0], one};
  if (s[0].shape()[axis] == kUnknown) {
    return while_loop(s.builder, state, [&](const Vals& now) { return less(now[1], size); }, step,
                      {s[0].type().without_value(), one.type().without_value()})[0];
  }
  for (int64_t distance = 1; distance < s[0].shape()[axis]; distance *= 2) state = step(state);
  return state[0];
}

// The order of unsorted results is that of TensorFlow's heap, which no other engine has.
Replacement sort_top_k(const Site& s) {
  if (s.attrs.flag("sorted")) return {};
  const auto ignores_order = [&](const Node* user) {
    const std::optional<Ints> axes = user->is(op::reduce) ? known_ints(user->input(1)) : std::nullopt;
    return axes &&
           (std::ranges::count(*axes, -1) > 0 || std::ranges::count(*axes, s[0].shape().rank() - 1) > 0);
  };
  for (const auto& output : s.node.outputs()) {
    if (output->type.shape[-1] != 1 && !std::ranges::all_of(output->users(), ignores_order)) {
      refuse("with sorted=False, the order of its results is TensorFlow's own");
    }
  }
  return top_k(s[0], s[1], true, s.result(1).dtype);
}

Replacement expand_in_top_k(const Site& s) {
  const Val scores = with_shape(s[0], Shape::of_rank(2)),
            targets = with_shape(as_long(s[1]), Shape::of_rank(1));
  const Val is_target = equal(expand_dims(targets, 1), positions(scores, 1));
  const Val score = reduce(Reduction::sum, select(is_target, scores, 0), Ints{1}, true);
  const Val better = reduce(Reduction::sum, as_long(greater(scores, score)), Ints{1});
  const Val is_valid = logical_and(reduce(Reduction::any, is_target, Ints{1}),
                                   reduce(Reduction::all, is_finite(scores), Ints{1}));
  return logical_and(is_valid, less(better, as_long(s[2])));
}

Replacement expand_search_sorted(const Site& s) {
  const Shape matrix = Shape::of_rank(2);
  return cast(count_before(with_shape(s[0], matrix), with_shape(s[1], matrix), s.attrs.flag("after_equals")),
              s.result().dtype);
}

Replacement expand_segment_reduce(const Site& s) {
  const Val x = s[0], ids = with_shape(as_long(s[1]), Shape::of_rank(1));
  const std::string& function = s.attrs.text("function");
  const Val count = s.count() > 2 ? s[2] : reduce(Reduction::max, pad_axis(ids + 1, 0, 1, 0), Ints{0});
  const auto combine = [&](Combine how, Val initial) {
    return scatter_rows(how, filled(initial, {count, dims(x, 1)}), ids, x);
  };
  const auto number = [&](double value) { return s.builder.number(value, x.dtype()); };
  if (function == "sum") return combine(Combine::add, number(0));
  if (function == "prod") return combine(Combine::mul, number(1));
  const Val one = s.builder.number(1, DType::int64);
  const Val sizes =
      with_trailing_axes(scatter_rows(Combine::add, zeros(longs(s.builder, {count}), DType::int64), ids, one),
                         known_rank(x) - 1);
  if (function == "min" || function == "max") {
    return select(equal(sizes, 0), number(0),
                  function == "min" ? combine(Combine::min_or_nan, highest(s.builder, x.dtype()))
                                    : combine(Combine::max_or_nan, lowest(s.builder, x.dtype())));
  }
  const Val divisor = cast(maximum(sizes, 1), x.dtype());
  return combine(Combine::add, number(0)) / (function == "mean" ? divisor : sqrt(divisor));
}

Replacement expand_bincount(const Site& s) {
  const DType dtype = s.result().dtype;
  const bool has_rows = known_rank(s[0]) == 2;
  const Val values = as_long(has_rows ? s[0] : expand_dims(s[0], 0)), size = as_long(s[1]);
  const Val one = s.builder.number(1, dtype);
  // Either there are no weights, or as many as values.
  const Val weights = s.attrs.flag("binary")
                          ? one
                          : cut_axis(pad_axis(flat(s[2]), 0, 0, size_of(values), one), 0, 0, size_of(values));
  const Val bins = select(less(values, size), values + expand_dims(positions(values) * size, 1), -1);
  const Val sums = scatter_rows(s.attrs.flag("binary") ? Combine::replace : Combine::add,
                                zeros(longs(s.builder, {length(values) * size}), dtype), flat(bins), weights,
                                Skip::negative);
  return has_rows ? reshaped(sums, {length(values), size}) : sums;
}

}  // namespace

Rules reduction_rules() {
  return {
      {"expand_reduce", &op::reduce, expanding<expand_reduce>},
      {"check_arg_reduce", &op::arg_reduce, expanding<check_arg_reduce>},
      {"expand_cumulative", &op::cumulative, expanding<expand_cumulative>},
      {"sort_top_k", &op::top_k, expanding<sort_top_k>},
      {"expand_in_top_k", &op::in_top_k, expanding<expand_in_top_k>},
      {"expand_search_sorted", &op::search_sorted, expanding<expand_search_sorted>},
      {"expand_segment_reduce", &op::segment_reduce, expanding<expand_segment_reduce>},
      {"expand_bincount", &op::bincount, expanding<expand_bincount>},
  };
}

}  // namespace thaw::core::exporting
