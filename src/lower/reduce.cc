// Reductions, softmax and the losses built on it, and checks.
#include "ops/reduce.h"

#include "lower/axes.h"
#include "lower/families.h"
#include "ops/assertion.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/layout.h"
#include "ops/range.h"
#include "ops/shape.h"

namespace thaw::core {
namespace {

template <Reduction kFunction>
constexpr auto kReduce = [](Call& c) { return reduce(kFunction, c[0], c[1], c.flag("keep_dims", false)); };

template <Reduction kFunction>
constexpr auto kArgReduce =
    [](Call& c) { return arg_reduce(kFunction, c[0], c[1], c.dtype("output_type", DType::int64)); };

template <Reduction kFunction>
constexpr auto kCumulative = [](Call& c) {
  return cumulative(kFunction, c[0], c[1], c.flag("exclusive", false), c.flag("reverse", false));
};

Val euclidean_norm(Call& c) {
  const Val squares = reduce(Reduction::sum, c[0] * conj(c[0]), c[1], c.flag("keep_dims", false));
  return is_integer(squares.dtype()) ? cast(sqrt(cast(squares, DType::float64)), squares.dtype())
                                     : sqrt(squares);
}

// The two losses also give their gradient.
Vals cross_entropy(Call& c) {
  const Val logits = broadcast_to(c[0], broadcast_shapes(shape_of(c[0]), shape_of(c[1])));
  return {reduce(Reduction::sum, c[1] * -log_softmax(logits), Ints{1}), softmax(logits) - c[1]};
}

Vals sparse_cross_entropy(Call& c) {
  const Val is_label = equal(range(dim(c[0], 1, c[1].dtype())), expand_dims(c[1], 1));
  return {-gather(log_softmax(c[0]), c[1], 1, 1), softmax(c[0]) - cast(is_label, c[0].dtype())};
}

Vals assertion(Call& c) {
  assert_that(c[0], "assertion failed", c.range(1, c.count()), c.integer("summarize", 3));
  return {};
}

Val check_numerics(Call& c) {
  assert_that(reduce_whole(Reduction::all, is_finite(c[0])),
              fmt::format("{}: the tensor has NaN or infinite values", c.text("message", "")));
  return c[0];
}

// A scalar is true unless it is zero or an empty string, and any other tensor unless it is empty.
Val to_bool(Call& c) {
  const Val is_nonzero = reduce_whole(Reduction::any, not_equal(c[0], zeros_like(c[0])));
  return select(equal(rank_of(c[0]), 0), is_nonzero, greater(size_of(c[0], DType::int64), 0));
}

constexpr Lowering kLowerings[] = {
    {"Sum", kReduce<Reduction::sum>},
    {"Mean", kReduce<Reduction::mean>},
    {"Prod", kReduce<Reduction::prod>},
    {"Min", kReduce<Reduction::min>},
    {"Max", kReduce<Reduction::max>},
    {"All", kReduce<Reduction::all>},
    {"Any", kReduce<Reduction::any>},
    {"EuclideanNorm", [](Call& c) { return euclidean_norm(c); }},
    {"L2Loss", [](Call& c) { return reduce_whole(Reduction::sum, square(c[0]) * 0.5); }},
    {"ArgMin", kArgReduce<Reduction::min>},
    {"ArgMax", kArgReduce<Reduction::max>},
    {"Cumsum", kCumulative<Reduction::sum>},
    {"Cumprod", kCumulative<Reduction::prod>},
    {"CumulativeLogsumexp", kCumulative<Reduction::logsumexp>},

    {"Softmax", [](Call& c) { return softmax(c[0]); }},
    {"LogSoftmax", [](Call& c) { return log_softmax(c[0]); }},
    {"SoftmaxCrossEntropyWithLogits", [](Call& c) { return cross_entropy(c); }, 1},
    {"SparseSoftmaxCrossEntropyWithLogits", [](Call& c) { return sparse_cross_entropy(c); }, 1},

    {"Assert", [](Call& c) { return assertion(c); }},
    {"CheckNumerics CheckNumericsV2", [](Call& c) { return check_numerics(c); }},
    {"ToBool", [](Call& c) { return to_bool(c); }},
    // A model does not write to the user's terminal.
    {"Print", [](Call& c) { return c[0]; }},
    {"PrintV2", [](Call&) { return Vals{}; }},
};

}  // namespace

Family reduce_lowerings() { return kLowerings; }

}  // namespace thaw::core
