// Ops on sparse tensors. One is three operands or results in a row: int64 indices [count, rank], values
// [count] and an int64 dense shape [rank].
#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (indices, shape, values, default) {ordered} -> the dense tensor. The indices may be a scalar or a vector
// for one dimension, and one value may serve for all. With "ordered" they must strictly ascend.
extern const OpDef sparse_to_dense;
// (indices, shape, new shape with at most one -1) -> the new indices and shape.
extern const OpDef sparse_reshape;
// (sparse, default) -> indices and values by rows, with the default first in each row that had none; whether
// each row was empty; where each of the given values went.
extern const OpDef sparse_fill_rows;
// (sparse) -> its indices and values in row-major order.
extern const OpDef sparse_reorder;
// (sparse, start, size) -> the sparse block there, cut to the shape.
extern const OpDef sparse_slice;
// (sparse, ...) {axis} -> them joined, in row-major order.
extern const OpDef sparse_concat;

// In these two the last axis holds sets of integers or strings. "ordered" is as for sparse_to_dense.
// (a, b) {function, a_is_sparse, b_is_sparse, ordered} -> the sparse "a-b", "b-a", "intersection" or "union".
extern const OpDef set_operation;
// (sparse) {ordered} -> the int32 number of distinct values in each set.
extern const OpDef set_size;
}  // namespace op

struct SparseSize {
  int64_t count;
  int64_t rank;
};

// Checks the three operands from `first` on.
SparseSize infer_sparse(const Infer& in, int first);

// A kernel's view of operands that infer_sparse has checked.
class SparseTensor {
 public:
  SparseTensor(const KernelCall& k, int first) : SparseTensor(k[first], k[first + 2].to_ints()) {}
  // The indices are an int64 matrix with a column for each dimension, and must outlive this.
  SparseTensor(const Tensor& indices, Ints shape);

  int64_t count() const { return count_; }
  int64_t rank() const { return std::ssize(shape_); }
  const Ints& shape() const { return shape_; }
  std::span<const int64_t> index(int64_t i) const { return {indices_ + i * rank(), shape_.size()}; }
  Ints row_ids() const;  // the first coordinate of each
  // Fails unless every index is inside the shape and, if `ordered`, after the one before it.
  void validate(bool ordered) const;

 private:
  const int64_t* indices_;
  int64_t count_;
  Ints shape_;
};

}  // namespace thaw::core
