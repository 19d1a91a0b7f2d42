#pragma once

#include "ir/op.h"

// What the ops on strings, sparse tensors and ragged tensors share. Rows of different lengths are a flat list
// of values with its `splits`: row i is the values from splits[i] up to splits[i + 1].

namespace thaw::core {

Tensor string_vector(Strings values);
// The bytes of `count` plain elements, from the element `first` on.
std::string_view bytes_of(const Tensor& tensor, int64_t first, int64_t count);

// The given rows of `values`, along its first axis. The indices are not checked.
Tensor take_rows(const Tensor& values, std::span<const int64_t> rows);

// Fails unless they start at 0, never fall, and end at `count`, if that is known.
Ints checked_splits(const Tensor& splits, int64_t count);
Ints uniform_splits(int64_t rows, int64_t width);
// The splits of rows, from the row of each value. Fails unless those are sorted and below `rows`.
Ints splits_from_row_ids(std::span<const int64_t> row_ids, int64_t rows);
int64_t longest_row(std::span<const int64_t> splits);
// The (row, column) of each value: its indices in a sparse matrix.
Tensor sparse_indices_of(std::span<const int64_t> splits);

// Fails unless the operand has that type.
void require_dtype(const Infer& in, int operand, DType dtype);
// The attribute "splits_type", which must be int32 or int64.
DType splits_type(const Attrs& attrs);
// The number of splits for that many rows, which may be kUnknown.
constexpr int64_t splits_count(int64_t rows) { return rows == kUnknown ? kUnknown : rows + 1; }
// Adds the three results of a sparse tensor: its indices, values and dense shape.
void sparse_results(Infer& in, DType dtype, int64_t rank, int64_t count = kUnknown);
// Sets them, for a matrix with rows of different lengths.
void set_sparse_matrix(KernelCall& k, std::span<const int64_t> splits, Tensor values);

}  // namespace thaw::core
