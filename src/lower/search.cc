// Ranking, searching and sets.
#include "lower/families.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/order.h"
#include "ops/positions.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core {
namespace {

// The first versions have k as an attribute.
Val count_k(const Call& c, size_t input) {
  return c.op.ends_with("V2") ? c[input] : c.builder.constant(Tensor::scalar(c.attrs.integer("k")));
}

Vals largest(Call& c) {
  return top_k(c[0], count_k(c, 1), c.flag("sorted", true), c.dtype("index_type", DType::int32));
}

Val nth_element(Call& c) {
  const Val k = c.flag("reverse", false) ? c[1] + 1 : dim(c[0], -1) - c[1];
  return index_axis(top_k(c[0], k)[0], -1, -1);
}

Val search(Call& c, bool after_equals) {
  return search_sorted(c[0], c[1], after_equals, c.dtype("out_type", DType::int32));
}

Val as_vector(Val x) { return ensure_shape(x, {kUnknown}); }

Vals distinct(Call& c, size_t outputs) {
  const Ints axes = c.op.ends_with("V2") ? c.known(1, "axis").to_ints() : Ints{};
  require(axes.size() <= 1, "it takes one axis, not {}", axes.size());
  const DType dtype = c.dtype("out_idx", DType::int32);
  Vals results = axes.empty() ? unique(as_vector(c[0]), 0, dtype) : unique(c[0], axes[0], dtype);
  results.resize(outputs);
  return results;
}

// Numbered by first appearance, the values that are not in y come after all of those that are.
Vals list_diff(Call& c) {
  const Val x = as_vector(c[0]), y = as_vector(c[1]);
  const Val numbers = slice(unique(concat({y, x}, 0))[1], shape_of(y), shape_of(x));
  const Val kept = squeeze(nonzero(greater_equal(numbers, dim(unique(y)[0], 0))), {1});
  return {gather(x, kept), cast(kept, c.dtype("out_idx", DType::int32))};
}

constexpr Lowering kLowerings[] = {
    {"TopK TopKV2", [](Call& c) { return largest(c); }},
    {"InTopK InTopKV2", [](Call& c) { return in_top_k(c[0], c[1], count_k(c, 2)); }},
    {"NthElement", [](Call& c) { return nth_element(c); }},
    {"LowerBound", [](Call& c) { return search(c, false); }},
    {"UpperBound", [](Call& c) { return search(c, true); }},
    {"Where", [](Call& c) { return nonzero(c[0]); }},
    {"Unique UniqueV2", [](Call& c) { return distinct(c, 2); }},
    {"UniqueWithCounts UniqueWithCountsV2", [](Call& c) { return distinct(c, 3); }},
    {"ListDiff", [](Call& c) { return list_diff(c); }},
    {"InvertPermutation", [](Call& c) { return invert_permutation(c[0]); }},
    {"UnravelIndex", [](Call& c) { return unravel_index(c[0], c[1]); }},
};

}  // namespace

Family search_lowerings() { return kLowerings; }

}  // namespace thaw::core
