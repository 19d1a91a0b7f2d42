#include "ops/ragged.h"

#include <cmath>

#include "base/text.h"
#include "ops/known.h"
#include "ops/rows.h"
#include "ops/strided.h"
#include "ops/widen.h"

namespace thaw::core {
namespace {

void require_splits(const Infer& in, int count) {
  require(is_index(in.common_dtype(0, count)), "row splits cannot be {}", in.dtype(0));
  for (int i = 0; i < count; ++i) in.shape(i, 1);
}

void infer_gather(Infer& in) {
  const int levels = in.count() - 2;
  require_splits(in, levels);
  require_integers(in, levels + 1);
  const int64_t ragged_rank = in.attrs.integer("ragged_rank");
  const Shape& indices = in.shape(levels + 1);
  require(ragged_rank >= 0 && ragged_rank <= kMaxRank &&
              (!indices.has_rank() || ragged_rank == indices.rank() + levels - 1),
          "indices of shape {} cannot give {} ragged dimensions", indices, ragged_rank);
  for (int64_t i = 0; i < ragged_rank; ++i) in.result(in.dtype(0), {kUnknown});
  in.result(in.dtype(levels), Shape{kUnknown} + in.shape(levels).slice(1));
}

void run_gather(KernelCall& k) {
  const RaggedTensor source = RaggedTensor::of(k, k.count() - 2);
  const Tensor& indices = k[k.count() - 1];
  Ints rows = indices.to_ints();
  for (const int64_t row : rows)
    require(row >= 0 && row < source.rows(), "index {} is out of range for {} rows", row, source.rows());
  RaggedTensor taken = source.take(std::move(rows));
  if (indices.rank() == 0) taken.splits.erase(taken.splits.begin());
  for (int axis = indices.rank() - 1; axis > 0; --axis) {
    taken.splits.insert(taken.splits.begin(),
                        uniform_splits(indices.shape().slice(0, axis).size(), indices.dim(axis)));
  }
  taken.emit(k);
}

void infer_range(Infer& in) {
  const DType dtype = in.common_dtype(0, 3);
  Shape rows = Shape::unranked();
  bool all_are_scalars = true;
  for (int i = 0; i < in.count(); ++i) {
    if (in.shape(i).rank() == 0) continue;
    all_are_scalars = false;
    if (in.shape(i).has_rank()) rows = merge(rows, in.shape(i, 1));
  }
  in.result(splits_type(in.attrs), {all_are_scalars ? 2 : splits_count(rows[0])});
  in.result(dtype, {kUnknown});
}

template <typename T>
int64_t checked_length(T length) {
  require(length < T{1U << 31}, "a range would have {} elements", length);
  return static_cast<int64_t>(length);
}

template <typename T>
int64_t range_length(T start, T limit, T delta) {
  require(delta != 0, "a range cannot have a step of 0");
  if (delta > 0 ? limit < start : limit > start) return 0;
  if constexpr (std::is_integral_v<T>) {
    const auto distance = static_cast<uint64_t>(delta > 0 ? limit - start : start - limit);
    const auto step = static_cast<uint64_t>(delta > 0 ? delta : -delta);
    return checked_length(distance / step + (distance % step != 0));
  } else {
    return checked_length(std::ceil(std::abs((limit - start) / delta)));
  }
}

void run_range(KernelCall& k) {
  const Tensor operands[] = {widened(k[0]), widened(k[1]), widened(k[2])};
  dispatch<float, double, int64_t>(operands[0].dtype(), [&]<typename T>() {
    const auto at = [&](int operand, size_t row) {
      return operands[operand].data<T>()[operands[operand].rank() == 0 ? 0 : row];
    };
    Ints splits(k.output_type(0).shape[0]);
    for (size_t row = 0; row + 1 < splits.size(); ++row)
      splits[row + 1] = splits[row] + range_length(at(0, row), at(1, row), at(2, row));
    write_as(kDTypeOf<T>, k.output(1, {splits.back()}), [&](Tensor& values) {
      for (size_t row = 0; row + 1 < splits.size(); ++row) {
        T value = at(0, row);
        for (int64_t i = splits[row]; i < splits[row + 1]; ++i, value += at(2, row))
          values.data<T>()[i] = value;
      }
    });
    k.set_output(0, Tensor::of_ints(splits, k.output_type(0).dtype));
  });
}

void infer_to_sparse(Infer& in) {
  const int levels = in.count() - 1;
  require_splits(in, levels);
  const Shape& values = in.shape(levels);
  sparse_results(in, in.dtype(levels), values.has_rank() ? levels + values.rank() : kUnknown, values.size());
}

// The shape that holds all the rows.
Shape bounding_shape(const RaggedTensor& x) {
  Shape shape{x.rows()};
  for (const Ints& splits : x.splits) shape.push_back(longest_row(splits));
  return shape + x.values.shape().slice(1);
}

void run_to_sparse(KernelCall& k) {
  const int levels = k.count() - 1;
  const RaggedTensor x = RaggedTensor::of(k, levels);
  const Shape inner = x.values.shape().slice(1);
  int64_t* index = k.output(0).data<int64_t>();
  Ints rows(levels + 1);  // that the value is in at each level, and then the value itself
  for (int64_t& value = rows.back(); value < x.values.dim(0) && inner.size() > 0; ++value) {
    for (int level = levels - 1; level >= 0; --level) {
      while (x.splits[level][rows[level] + 1] <= rows[level + 1]) ++rows[level];
    }
    Coordinates at(inner);
    do {
      *index++ = rows[0];
      for (int level = 0; level < levels; ++level) *index++ = rows[level + 1] - x.splits[level][rows[level]];
      for (int axis = 0; axis < inner.rank(); ++axis) *index++ = at[axis];
    } while (at.advance());
  }
  k.set_output(1, x.values.reshaped({x.values.size()}));
  k.set_output(2, Tensor::of_ints(bounding_shape(x).dims()));
}

constexpr int kFirstPartition = 3;

void infer_to_dense(Infer& in) {
  const Strings& kinds = in.attrs.get<Strings>("partitions");
  require(std::ssize(kinds) == in.count() - kFirstPartition,
          "the partitions and their kinds differ in number");
  const int64_t levels = std::ssize(kinds) - (kinds[0] == "FIRST_DIM_SIZE" ? 1 : 0);
  require(levels > 0 && kinds[0] != "VALUE_ROWIDS", "row numbers need the number of rows before them");
  const Shape inner = in.shape(1).slice(1);
  require(!inner.has_rank() ||
              (in.shape(2).rank() <= inner.rank() && compatible(broadcast(in.shape(2), inner), inner)),
          "a default of shape {} does not fit values of shape {}", in.shape(2), inner);
  Shape shape = Shape::of_rank(levels + 1) + inner;
  if (std::optional<Ints> dims = in.partial_ints(0); dims && in.shape(0).rank() != 0) {
    std::ranges::replace(*dims, kUnknownElement, kUnknown);
    shape = merge(shape, Shape(*dims));
  }
  in.result(in.common_dtype(1, 3), shape);
}

RaggedTensor from_partitions(const KernelCall& k) {
  const Strings& kinds = k.attrs.get<Strings>("partitions");
  RaggedTensor x{.values = k[1]};
  int64_t rows = kUnknown;
  for (size_t i = 0; i < kinds.size(); ++i) {
    const Tensor& partition = k[kFirstPartition + static_cast<int>(i)];
    if (i == 0 && kinds[i] == "FIRST_DIM_SIZE") {
      rows = partition.to_int();
      continue;
    }
    if (kinds[i] == "ROW_SPLITS") {
      x.splits.push_back(checked_splits(partition, kUnknown));
    } else if (kinds[i] == "VALUE_ROWIDS") {
      x.splits.push_back(splits_from_row_ids(partition.to_ints(), rows));
    } else {
      fail("{} is not a kind of row partition", quote(kinds[i]));
    }
    require(compatible(rows, std::ssize(x.splits.back()) - 1), "partition {} should have {} rows", i, rows);
    rows = x.splits.back().back();
  }
  require(rows == x.values.dim(0), "the rows hold {} values, and there are {}", rows, x.values.dim(0));
  return x;
}

// Copies the part of a row of `level` that fits into its place among those of the dense tensor.
void place_row(const RaggedTensor& x, int level, int64_t row, int64_t place, Tensor& dense) {
  const int64_t first = x.splits[level][row];
  const int64_t width = dense.dim(level + 1);
  const int64_t count = std::min(x.splits[level][row + 1] - first, width);
  if (level + 1 < std::ssize(x.splits)) {
    for (int64_t i = 0; i < count; ++i) place_row(x, level + 1, first + i, place * width + i, dense);
  } else {
    const int64_t size = size_between(x.values.shape(), 1, x.values.rank());
    copy_elements(x.values, first * size, dense, place * width * size, count * size);
  }
}

void run_to_dense(KernelCall& k) {
  const RaggedTensor x = from_partitions(k);
  Shape shape = bounding_shape(x);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (const int64_t given = k.output_type().shape[axis]; given != kUnknown) shape.set(axis, given);
  }
  Tensor& dense = k.output(0, shape);
  const PerAxis from = broadcast_strides(k[2].shape(), shape.rank());
  const PerAxis to = row_major_strides(shape);
  StridedCopy fill;
  for (int axis = 0; axis < shape.rank(); ++axis) fill.loop(shape[axis], from[axis], to[axis]);
  fill.run(k[2], dense);
  for (int64_t row = 0; row < std::min(x.rows(), shape[0]); ++row) place_row(x, 0, row, row, dense);
}

}  // namespace

RaggedTensor RaggedTensor::of(const KernelCall& k, int ragged_rank) {
  RaggedTensor x{std::vector<Ints>(ragged_rank), k[ragged_rank]};
  for (int level = ragged_rank - 1; level >= 0; --level) {
    const int64_t count = level + 1 == ragged_rank ? x.values.dim(0) : k[level + 1].size() - 1;
    x.splits[level] = checked_splits(k[level], count);
  }
  return x;
}

RaggedTensor RaggedTensor::take(Ints rows) const {
  RaggedTensor taken;
  for (const Ints& level : splits) {
    Ints& new_splits = taken.splits.emplace_back(1);
    Ints inner;
    for (const int64_t row : rows) {
      for (int64_t i = level[row]; i < level[row + 1]; ++i) inner.push_back(i);
      new_splits.push_back(std::ssize(inner));
    }
    rows = std::move(inner);
  }
  taken.values = take_rows(values, rows);
  return taken;
}

void RaggedTensor::emit(KernelCall& k) const {
  int output = 0;
  for (const Ints& level : splits) k.set_output(output++, Tensor::of_ints(level, k.output_type(0).dtype));
  k.set_output(output, values);
}

const OpDef op::ragged_gather{
    .name = "RaggedGather", .operands = {3, kMaxRank}, .infer = infer_gather, .reference = run_gather};
const OpDef op::ragged_range{
    .name = "RaggedRange", .operands = {3}, .infer = infer_range, .reference = run_range};
const OpDef op::ragged_to_sparse{.name = "RaggedToSparse",
                                 .operands = {2, kMaxRank},
                                 .infer = infer_to_sparse,
                                 .reference = run_to_sparse};
const OpDef op::ragged_to_dense{.name = "RaggedToDense",
                                .operands = {kFirstPartition + 1, kFirstPartition + kMaxRank},
                                .infer = infer_to_dense,
                                .reference = run_to_dense};

}  // namespace thaw::core
