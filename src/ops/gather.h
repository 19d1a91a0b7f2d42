// Ops that read a tensor at indices. An index that is negative or too large is an error.
#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (x, indices) {axis, batch_dims} -> x with that axis replaced by those of the indices. The first
// `batch_dims` axes are shared: each index picks from its own batch.
extern const OpDef gather;
// (x, indices [..., depth]) -> for each vector of indices, the slice of x whose first coordinates it gives.
extern const OpDef gather_nd;
}  // namespace op

Val gather(Val x, Val indices, int64_t axis = 0, int64_t batch_dims = 0);
Val gather_nd(Val x, Val indices);

// The shape of the slices that `indices` of the shape [..., depth] pick from `x`, as gather_nd lays them out.
Shape indexed_shape(const Shape& x, const Shape& indices);
// For each vector of indices, the number of its slice among those of `x`.
Ints slice_numbers(const Shape& x, const Tensor& indices);

}  // namespace thaw::core
