// Ops that write a tensor at indices.
#pragma once

#include "ops/gather.h"

namespace thaw::core {

namespace op {
// (x, indices [..., depth], updates) {function, skip} -> x, with each update combined in turn into the slice
// that gather_nd would read. A scalar serves for every update. It works in place where nothing else reads x.
extern const OpDef scatter;
// (indices, depth, scalar on, scalar off) {axis} -> a new axis of that depth: `on` at each index that is in
// range, and `off` elsewhere.
extern const OpDef one_hot;
// (x, partitions) {count} -> for each partition, the slices of x that carry its number.
extern const OpDef partition;
// (n indices, n values) -> the tensor that has each slice of the values at its index; the last one counts.
extern const OpDef stitch;
}  // namespace op

// `min` and `max` pass over an update that is NaN, and the other two take it.
enum class Combine : uint8_t { replace, add, sub, mul, div, min, max, min_or_nan, max_or_nan };

Val scatter(Combine function, Val x, Val indices, Val updates, Skip skip = Skip::none);
// The same, where each index is one coordinate on the first axis.
Val scatter_rows(Combine function, Val x, Val rows, Val updates, Skip skip = Skip::none);
Val one_hot(Val indices, Val depth, Val on, Val off, int64_t axis = -1);
Vals partition(Val x, Val partitions, int64_t count);
Val stitch(const Vals& indices, const Vals& values);

// Combines slice i of `updates`, or its only element if it is a scalar, into slice numbers[i] of `target`,
// unless that is kSkipped. The numbers are not checked.
void combine_slices(Combine function, const Tensor& updates, std::span<const int64_t> numbers,
                    int64_t slice_size, Tensor& target);

}  // namespace thaw::core
