// Reductions by segment, and counting.
#include "ops/segment.h"

#include "lower/families.h"
#include "ops/elementwise.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/scatter.h"
#include "ops/shape.h"
#include "ops/slice.h"
#include "ops/widen.h"

namespace thaw::core {
namespace {

Tensor neutral_element(Combine function, DType dtype) {
  if (function == Combine::min_or_nan) return highest_finite(dtype);
  if (function == Combine::max_or_nan) return lowest_finite(dtype);
  return Tensor::of_number(function == Combine::mul ? 1 : 0, dtype);
}

Val unsorted(Call& c, Combine function) {
  const Val first_axis = expand_dims(rank_of(c[1]), 0);
  const Val row = slice(shape_of(c[0], DType::int64), first_axis, c.builder.ints({-1}));
  const Val shape = concat({reshape(cast(c[2], DType::int64), {1}), row}, 0);
  const Val empty = broadcast_to(c.builder.constant(neutral_element(function, c[0].dtype())), shape);
  return scatter_rows(function, empty, c[1], c[0], Skip::negative);
}

Val sparse(Call& c, SegmentFunction function) {
  const Val count = c.op.ends_with("WithNumSegments") ? c[3] : Val{};
  return segment_reduce(function, gather(c[0], ensure_shape(c[1], {kUnknown})), c[2], count);
}

using enum SegmentFunction;

constexpr Lowering kLowerings[] = {
    {"SegmentSum", [](Call& c) { return segment_reduce(sum, c[0], c[1]); }},
    {"SegmentMean", [](Call& c) { return segment_reduce(mean, c[0], c[1]); }},
    {"SegmentProd", [](Call& c) { return segment_reduce(prod, c[0], c[1]); }},
    {"SegmentMin", [](Call& c) { return segment_reduce(min, c[0], c[1]); }},
    {"SegmentMax", [](Call& c) { return segment_reduce(max, c[0], c[1]); }},
    {"UnsortedSegmentSum", [](Call& c) { return unsorted(c, Combine::add); }},
    {"UnsortedSegmentProd", [](Call& c) { return unsorted(c, Combine::mul); }},
    {"UnsortedSegmentMin", [](Call& c) { return unsorted(c, Combine::min_or_nan); }},
    {"UnsortedSegmentMax", [](Call& c) { return unsorted(c, Combine::max_or_nan); }},
    {"SparseSegmentSum SparseSegmentSumWithNumSegments", [](Call& c) { return sparse(c, sum); }},
    {"SparseSegmentMean SparseSegmentMeanWithNumSegments", [](Call& c) { return sparse(c, mean); }},
    {"SparseSegmentSqrtN SparseSegmentSqrtNWithNumSegments",
     [](Call& c) { return sparse(c, sum_over_root); }},

    {"Bincount", [](Call& c) { return bincount(reshape(c[0], {-1}), c[1], reshape(c[2], {-1})); }},
    {"DenseBincount", [](Call& c) { return bincount(c[0], c[1], c[2], c.flag("binary_output", false)); }},
    {"HistogramFixedWidth",
     [](Call& c) { return histogram(c[0], c[1], c[2], c.dtype("dtype", DType::int32)); }},
};

}  // namespace

Family segment_lowerings() { return kLowerings; }

}  // namespace thaw::core
