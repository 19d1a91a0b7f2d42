#include "ops/rows.h"

#include <numeric>

#include "ops/gather.h"

namespace thaw::core {

Tensor string_vector(Strings values) {
  Tensor tensor = Tensor::allocate(DType::string, {std::ssize(values)});
  std::ranges::move(values, tensor.data<std::string>());
  return tensor;
}

std::string_view bytes_of(const Tensor& tensor, int64_t first, int64_t count) {
  const size_t width = element_size(tensor.dtype());
  return {reinterpret_cast<const char*>(tensor.bytes()) + first * width, count * width};
}

Tensor take_rows(const Tensor& values, std::span<const int64_t> rows) {
  Tensor taken = Tensor::allocate(values.dtype(), Shape{std::ssize(rows)} + values.shape().slice(1));
  copy_slices(values, rows, taken);
  return taken;
}

Ints checked_splits(const Tensor& splits, int64_t count) {
  Ints offsets = splits.to_ints();
  require(splits.rank() == 1 && !offsets.empty() && offsets.front() == 0 && std::ranges::is_sorted(offsets),
          "row splits should be a vector that starts at 0 and never falls");
  require(compatible(offsets.back(), count), "the row splits end at {}, and there are {} values",
          offsets.back(), count);
  return offsets;
}

Ints uniform_splits(int64_t rows, int64_t width) {
  Ints splits = splits_from_row_ids({}, rows);
  for (int64_t i = 0; i <= rows; ++i) splits[i] = i * width;
  return splits;
}

Ints splits_from_row_ids(std::span<const int64_t> row_ids, int64_t rows) {
  require(rows >= 0, "there cannot be {} rows", rows);
  // A tensor, as that checks a size from the model against the machine's memory.
  Tensor counts = Tensor::zeros(DType::int64, {rows});
  int64_t previous = 0;
  for (const int64_t row : row_ids) {
    require(row >= 0 && row < rows, "row {} is out of range for {} rows", row, rows);
    require(row >= previous, "the rows should be in order, and {} comes after {}", row, previous);
    ++counts.data<int64_t>()[previous = row];
  }
  Ints splits(rows + 1);
  std::partial_sum(counts.data<int64_t>(), counts.data<int64_t>() + rows, splits.begin() + 1);
  return splits;
}

int64_t longest_row(std::span<const int64_t> splits) {
  int64_t longest = 0;
  for (size_t i = 1; i < splits.size(); ++i) longest = std::max(longest, splits[i] - splits[i - 1]);
  return longest;
}

Tensor sparse_indices_of(std::span<const int64_t> splits) {
  Tensor indices = Tensor::allocate(DType::int64, {splits.back(), 2});
  int64_t* next = indices.data<int64_t>();
  for (int64_t row = 0; row + 1 < std::ssize(splits); ++row) {
    for (int64_t column = 0; column < splits[row + 1] - splits[row]; ++column) {
      *next++ = row;
      *next++ = column;
    }
  }
  return indices;
}

void require_dtype(const Infer& in, int operand, DType dtype) {
  require(in.dtype(operand) == dtype, "input {} should be {}, and is {}", operand, dtype, in.dtype(operand));
}

DType splits_type(const Attrs& attrs) {
  const DType dtype = attrs.dtype("splits_type");
  require(is_index(dtype), "row splits cannot be {}", dtype);
  return dtype;
}

void sparse_results(Infer& in, DType dtype, int64_t rank, int64_t count) {
  in.result(DType::int64, {count, rank});
  in.result(dtype, {count});
  in.result(DType::int64, {rank});
}

void set_sparse_matrix(KernelCall& k, std::span<const int64_t> splits, Tensor values) {
  k.set_output(0, sparse_indices_of(splits));
  k.set_output(1, std::move(values));
  k.set_output(2, Tensor::of_ints(Ints{std::ssize(splits) - 1, longest_row(splits)}));
}

}  // namespace thaw::core
