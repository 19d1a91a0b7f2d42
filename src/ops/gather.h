// Ops that read a tensor at indices. An index that is negative or too large is an error.
#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (x, indices) {axis, batch_dims} -> x with that axis replaced by those of the indices. The first
// `batch_dims` axes are shared: each index picks from its own batch.
extern const OpDef gather;
// (x, indices [..., depth]) {skip} -> for each vector of indices, the slice of x whose first coordinates it
// gives; zeros for one that is skipped.
extern const OpDef gather_nd;
}  // namespace op

// The indices that are passed over, where they would otherwise be an error.
enum class Skip : uint8_t { none, negative, out_of_range };
// The attribute "skip" as an enumerator, and back.
Skip skipped_indices(const Attrs& attrs);
std::string to_string(Skip skip);

Val gather(Val x, Val indices, int64_t axis = 0, int64_t batch_dims = 0);
Val gather_nd(Val x, Val indices, Skip skip = Skip::none);

// The shape of the slices that `indices` of the shape [..., depth] pick from `x`, as gather_nd lays them out.
Shape indexed_shape(const Shape& x, const Shape& indices);
// Fills `to` with these slices of `from`, which are as large as that needs. The numbers are not checked.
void copy_slices(const Tensor& from, std::span<const int64_t> numbers, Tensor& to);

constexpr int64_t kSkipped = -1;
// For each vector of indices, the number of its slice among those of `x`, or kSkipped.
Ints slice_numbers(const Shape& x, const Tensor& indices, Skip skip);

}  // namespace thaw::core
