// Ops that sum up along axes, and the normalisations that are made of them.
#include "formats/onnx/reader/operation.h"
#include "lower/channels_first.h"
#include "lower/recipes.h"
#include "ops/control.h"
#include "ops/lrn.h"
#include "ops/scatter.h"

namespace thaw::core::onnx {
namespace {

using channels_first::per_channel;

Val reduced_axes(const Operation& n) {
  const Val axes = n.input_or_attribute(1, "axes");
  const int64_t count = axes ? axes.shape().size() : 0;
  if (count != 0 && count != kUnknown) return axes;
  if (n.flag("noop_with_empty_axes")) return axes ? axes : n.indices({});
  const Val every = range(rank_of(n[0], DType::int64));
  if (count == 0) return every;
  return if_else(equal(size_of(axes), 0), [&] { return Vals{every}; }, [&] { return Vals{axes}; })[0];
}

Val reduce_as(Reduction function, const Operation& n, Val x) {
  if (x.dtype() == DType::boolean) function = function == Reduction::max ? Reduction::any : Reduction::all;
  return reduce(function, x, reduced_axes(n), n.flag("keepdims", true));
}

// For the ops whose integers pass through fractions.
Val as_floats(Val x) { return is_float(x.dtype()) ? x : cast(x, DType::float64); }

Val log_sum_exp(const Operation& n) {
  const Val x = as_floats(n[0]);
  const Val axes = reduced_axes(n);
  const Val largest = reduce(Reduction::max, x, axes, true);
  const Val shift = select(is_finite(largest), largest, 0);
  const Val y = log(reduce(Reduction::sum, exp(x - shift), axes, true)) + shift;
  return cast(n.flag("keepdims", true) ? y : reduce(Reduction::sum, y, axes), n[0].dtype());
}

Val position_of(Reduction function, const Operation& n) {
  const int64_t axis = n.integer("axis", 0);
  const bool takes_last = n.flag("select_last_index");
  Val found = arg_reduce(function, takes_last ? reverse(n[0], Ints{axis}) : n[0], n.index(axis));
  if (takes_last) found = length_of(n[0], axis) - 1 - found;
  return n.flag("keepdims", true) ? expand_dims(found, axis) : found;
}

Val accumulate(Reduction function, const Operation& n) {
  return cumulative(function, n[0], as_scalar(n[1]), n.flag("exclusive"), n.flag("reverse"));
}

// Before opset 13, all the axes from the chosen one on count as one.
Val over_axis(const Operation& n, Val (*work)(Val)) {
  const Val x = n[0];
  const int64_t axis = n.integer("axis", n.opset < 13 ? 1 : -1);
  if (n.opset >= 13) return along_last_axis(x, axis, [&](Val rows) { return work(rows); });
  if (axis == -1 || (x.shape().has_rank() && positive_axis(x, axis) == x.shape().rank() - 1)) return work(x);
  return reshape(work(reshape(x, stack({length_between(x, 0, axis), length_between(x, axis, kToEnd)}))),
                 dims_of(x));
}

Val hardmax(Val x) {
  Builder& builder = x.builder();
  const Val best = arg_reduce(Reduction::max, x, builder.number(-1, DType::int32));
  return one_hot(best, length_of(x, -1), builder.number(1, x.dtype()), builder.number(0, x.dtype()));
}

Ints axes_from(Val x, int64_t axis) {
  return axis < 0 && axis >= -kMaxRank ? axes_between(axis, 0)
                                       : axes_between(positive_axis(x, axis), known_rank(x));
}

// The type that statistics are worked out in.
Val stashed(const Operation& n) {
  const bool is_double =
      n[0].dtype() == DType::float64 || n.dtype("stash_type", DType::float32) == DType::float64;
  return cast(n[0], is_double ? DType::float64 : DType::float32);
}

Vals batch_norm(const Operation& n) {
  const Val x = n[0];
  const bool is_training = n.opset >= 14 ? n.flag("training_mode") : n.wanted.size() > 1;
  const bool is_spatial = n.flag("spatial", true);
  const auto given = [&](Val vector) { return cast(vector, x.dtype()); };
  const auto spread = [&](Val vector) {
    return is_spatial && x.shape().rank() != 1 ? per_channel(given(vector), x) : given(vector);
  };
  Moments used{n[3], n[4]};
  if (is_training) {
    Ints axes = is_spatial ? axes_between(2, known_rank(x)) : Ints{};
    axes.push_back(0);
    used = moments(x, axes, false);
  }
  const Val y = standardize(x, {spread(used.mean), spread(used.variance)}, n.real("epsilon", 1e-5),
                            spread(n[1]), spread(n[2]));
  if (!is_training) return {y};
  const double momentum = n.real("momentum", 0.9);
  const auto running = [&](Val old, Val now) {
    return cast(given(old) * momentum + now * (1 - momentum), old.dtype());
  };
  return {y, running(n[3], used.mean), running(n[4], used.variance), used.mean, used.variance};
}

Val instance_norm(const Operation& n) {
  const int rank = known_rank(n[0]);
  const Val x = to_channels_last(n[0], rank);
  return to_channels_first(
      standardize(x, moments(x, axes_between(1, rank - 1), true), n.real("epsilon", 1e-5), n[1], n[2]), rank);
}

Vals layer_norm(const Operation& n) {
  const Val x = stashed(n);
  const Moments statistics = moments(x, axes_from(x, n.integer("axis", -1)), true);
  const double epsilon = n.real("epsilon", 1e-5);
  const Val y = standardize(x, statistics, epsilon, cast(n[1], x.dtype()),
                            n.optional(2) ? cast(n[2], x.dtype()) : Val{});
  const DType stash = n.dtype("stash_type", DType::float32);
  return {cast(y, n[0].dtype()), cast(statistics.mean, stash),
          cast(rsqrt(statistics.variance + epsilon), stash)};
}

Val rms_norm(const Operation& n) {
  const Val x = stashed(n);
  const Val power = reduce(Reduction::mean, square(x), axes_from(x, n.integer("axis", -1)), true);
  return cast(x * rsqrt(power + n.real("epsilon", 1e-5)), n[1].dtype()) * n[1];
}

// Scale and bias are for each group before opset 21, and then for each channel.
Val group_norm(const Operation& n) {
  const Val x = stashed(n);
  const Val groups = n.index(n.attrs.integer("num_groups"));
  const Val grouped = reshape(x, stack({length_of(x, 0), groups, length_between(x, 1, kToEnd) / groups}));
  const Val y = standardize(grouped, moments(grouped, {2}, true), n.real("epsilon", 1e-5), {}, {});
  const auto scaled = [&](Val z) {
    return z * per_channel(cast(n[1], z.dtype()), z) + per_channel(cast(n[2], z.dtype()), z);
  };
  return n.opset < 21 ? reshape(scaled(y), dims_of(x)) : scaled(reshape(y, dims_of(x)));
}

Val mean_variance_norm(const Operation& n) {
  Ints axes = n.attrs.get_or("axes", Ints{0, 2, 3});
  if (axes.empty()) axes = axes_between(0, known_rank(n[0]));
  const Moments statistics = moments(n[0], axes, true);
  return (n[0] - statistics.mean) / (sqrt(statistics.variance) + n.real("epsilon", 1e-9));
}

Val lp_norm(const Operation& n) {
  const int64_t p = n.integer("p", 2);
  require(p == 1 || p == 2, "p should be 1 or 2, not {}", p);
  const Val total =
      reduce(Reduction::sum, p == 1 ? abs(n[0]) : square(n[0]), Ints{n.integer("axis", -1)}, true);
  return select(equal(total, 0), 0, n[0] / (p == 1 ? total : sqrt(total)));
}

Val local_response_norm(const Operation& n) {
  const int64_t size = n.attrs.integer("size");
  require(size > 0, "its size cannot be {}", size);
  const double alpha = n.real("alpha", 1e-4);
  const double beta = n.real("beta", 0.75);
  const double bias = n.real("bias", 1);
  return along_last_axis(n[0], 1, [&](Val x) {
    if (size % 2 == 1 && x.shape().rank() == 4 && x.dtype() == DType::float32)
      return build(op::lrn, {x},
                   {{"radius", size / 2},
                    {"bias", bias},
                    {"alpha", alpha / static_cast<double>(size)},
                    {"beta", beta}});
    const Val rows = reshape(square(x), stack({n.index(-1), n.index(1), length_of(x, -1)}));
    const Val means = channels_first::pool_averages(
        rows, {size}, {.pads_before = {(size - 1) / 2}, .pads_after = {size / 2}}, true);
    return x / pow(bias + alpha * reshape(means, dims_of(x)), beta);
  });
}

constexpr OpRule kRules[] = {
    {"ReduceSum", [](Operation& n) { return reduce_as(Reduction::sum, n, n[0]); }},
    {"ReduceMean", [](Operation& n) { return reduce_as(Reduction::mean, n, n[0]); }},
    {"ReduceProd", [](Operation& n) { return reduce_as(Reduction::prod, n, n[0]); }},
    {"ReduceMin", [](Operation& n) { return reduce_as(Reduction::min, n, n[0]); }},
    {"ReduceMax", [](Operation& n) { return reduce_as(Reduction::max, n, n[0]); }},
    {"ReduceL1", [](Operation& n) { return reduce_as(Reduction::sum, n, abs(n[0])); }},
    {"ReduceSumSquare", [](Operation& n) { return reduce_as(Reduction::sum, n, square(n[0])); },
     OpRule::widened},
    {"ReduceL2",
     [](Operation& n) {
       return cast(sqrt(reduce_as(Reduction::sum, n, square(as_floats(n[0])))), n[0].dtype());
     },
     OpRule::widened},
    {"ReduceLogSum",
     [](Operation& n) { return cast(log(reduce_as(Reduction::sum, n, as_floats(n[0]))), n[0].dtype()); },
     OpRule::widened},
    {"ReduceLogSumExp", [](Operation& n) { return log_sum_exp(n); }, OpRule::widened},
    {"ArgMin", [](Operation& n) { return position_of(Reduction::min, n); }},
    {"ArgMax", [](Operation& n) { return position_of(Reduction::max, n); }},
    {"CumSum", [](Operation& n) { return accumulate(Reduction::sum, n); }, OpRule::widened},
    {"CumProd", [](Operation& n) { return accumulate(Reduction::prod, n); }, OpRule::widened},
    {"LogCumSumExp",
     [](Operation& n) { return cumulative(Reduction::logsumexp, n[0], n.index(n.integer("axis", 0))); },
     OpRule::widened},
    {"Softmax", [](Operation& n) { return over_axis(n, softmax); }},
    {"LogSoftmax", [](Operation& n) { return over_axis(n, log_softmax); }},
    {"Hardmax", [](Operation& n) { return over_axis(n, hardmax); }},
    {"BatchNormalization", [](Operation& n) { return batch_norm(n); }, OpRule::widened},
    {"InstanceNormalization", [](Operation& n) { return instance_norm(n); }, OpRule::widened},
    {"LayerNormalization", [](Operation& n) { return layer_norm(n); }},
    {"RMSNormalization", [](Operation& n) { return rms_norm(n); }},
    {"GroupNormalization", [](Operation& n) { return group_norm(n); }, OpRule::widened},
    {"MeanVarianceNormalization", [](Operation& n) { return mean_variance_norm(n); }, OpRule::widened},
    {"LpNormalization", [](Operation& n) { return lp_norm(n); }, OpRule::widened},
    {"LRN", [](Operation& n) { return local_response_norm(n); }, OpRule::widened},
};

}  // namespace

OpRules reduction_rules() { return kRules; }

}  // namespace thaw::core::onnx
