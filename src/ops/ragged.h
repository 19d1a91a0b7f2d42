// Ops on ragged tensors. One is several operands or results in a row: the row splits of each ragged
// dimension, the outermost first, and then the flat values.
#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (ragged, indices) {ragged_rank} -> those rows, as a ragged tensor of that ragged rank.
extern const OpDef ragged_gather;
// (starts, limits, deltas) {splits_type} -> a row with each range. Each operand is a vector or a scalar.
extern const OpDef ragged_range;
// (ragged) -> the sparse tensor.
extern const OpDef ragged_to_sparse;
// (shape, flat values, default, partitions...) -> the dense tensor, cut or padded to the shape, which may be
// -1 wholly or in part. "partitions" says what each is: "ROW_SPLITS", "VALUE_ROWIDS" or, before the latter at
// the top, "FIRST_DIM_SIZE".
extern const OpDef ragged_to_dense;

// TensorFlow packs a ragged tensor into a variant so that it can be handled as one element. Here that element
// is a string, so a tensor of them is an ordinary tensor.
// (ragged) {by_rows} -> a scalar, or a vector with each row.
extern const OpDef ragged_pack;
// (packed) {ragged_rank, dtype, splits_type} -> them stacked, as a ragged tensor of that ragged rank.
extern const OpDef ragged_unpack;
}  // namespace op

// What a kernel makes of one.
struct RaggedTensor {
  // From the first `ragged_rank + 1` operands, which it checks.
  static RaggedTensor of(const KernelCall& k, int ragged_rank);
  int64_t rows() const { return splits.empty() ? values.dim(0) : std::ssize(splits[0]) - 1; }
  // The indices are not checked.
  RaggedTensor take(Ints rows) const;
  // Makes it the outputs.
  void emit(KernelCall& k) const;

  std::vector<Ints> splits;
  Tensor values;
};

}  // namespace thaw::core
