#include "ops/sparse.h"

#include <numeric>

#include "base/convert.h"
#include "base/text.h"
#include "ops/known.h"
#include "ops/rows.h"
#include "ops/strided.h"

namespace thaw::core {
namespace {

int64_t merge_dims(int64_t a, int64_t b) { return merge(Shape{a}, Shape{b})[0]; }

Tensor index_matrix(const Ints& flat, int64_t count, int64_t rank) {
  return Tensor::of_ints(flat).reshaped({count, rank});
}

// The positions of the indices in row-major order; equal ones keep theirs.
Ints sorted_order(const SparseTensor& x) {
  Ints order(x.count());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](int64_t a, int64_t b) {
    if (std::ranges::equal(x.index(a), x.index(b))) return a < b;
    return std::ranges::lexicographical_compare(x.index(a), x.index(b));
  });
  return order;
}

void infer_to_dense(Infer& in) {
  require_integers(in, 0);
  const Shape& indices = in.shape(0);
  require(indices.rank() <= 2, "the indices cannot have the shape {}", indices);
  const int64_t rank = in.shape(1, 1)[0];
  if (indices.has_rank()) {
    require(compatible(indices.rank() == 2 ? indices[1] : 1, rank),
            "indices of shape {} do not fit a tensor of {} dimensions", indices, rank);
    require(in.shape(2).rank() == 0 || compatible(in.shape(2, 1)[0], indices.rank() > 0 ? indices[0] : 1),
            "indices of shape {} do not fit values of shape {}", indices, in.shape(2));
  }
  in.shape(3, 0);
  in.result(in.common_dtype(2, 4), in.shape_from(1));
}

void run_to_dense(KernelCall& k) {
  const Tensor indices =
      convert(k[0], DType::int64).reshaped({k[0].rank() > 0 ? k[0].dim(0) : 1, k[1].size()});
  const SparseTensor x(indices, k[1].to_ints());
  x.validate(k.attrs.flag("ordered"));
  Tensor& dense = k.output();
  fill_elements(dense, k[3]);
  const PerAxis strides = row_major_strides(dense.shape());
  for (int64_t i = 0; i < x.count(); ++i) {
    const auto index = x.index(i);
    const int64_t place = std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
    copy_elements(k[2], k[2].rank() == 0 ? 0 : i, dense, place, 1);
  }
}

void infer_reshape(Infer& in) {
  for (int i = 0; i < in.count(); ++i) require_dtype(in, i, DType::int64);
  const Shape indices = in.shape(0, 2);
  merge_dims(indices[1], in.shape(1, 1)[0]);
  const int64_t rank = in.shape(2, 1)[0];
  in.result(DType::int64, {indices[0], rank});
  in.result(DType::int64, {rank});
}

// Not by way of a Shape: a sparse tensor may be far larger than a dense one.
int64_t product_of(const Ints& dims) {
  int64_t product = 1;
  for (const int64_t dim : dims) {
    require(dim >= 0, "a dimension cannot be {}", dim);
    require(!__builtin_mul_overflow(product, dim, &product), "a sparse tensor has too many elements");
  }
  return product;
}

Ints completed_shape(Ints shape, int64_t size) {
  if (const auto open = std::ranges::find(shape, kUnknown); open != shape.end()) {
    *open = 1;
    const int64_t rest = product_of(shape);
    require(rest > 0, "a dimension of -1 beside one of 0 could be anything");
    *open = size / rest;
  }
  if (product_of(shape) != size)
    fail("a sparse tensor of {} elements cannot take the shape [{}]", size, join(shape));
  return shape;
}

void run_reshape(KernelCall& k) {
  const SparseTensor x(k[0], k[1].to_ints());
  const int64_t size = product_of(x.shape());
  const Ints shape = completed_shape(k[2].to_ints(), size);
  std::ranges::copy(shape, k.output(1).data<int64_t>());
  if (shape == x.shape()) return k.set_output(0, k[0]);
  require(size > 0 || x.count() == 0, "a sparse tensor of no elements cannot have values");
  int64_t* index = k.output(0).data<int64_t>();
  for (int64_t i = 0; i < x.count() && !shape.empty(); ++i, index += shape.size()) {
    int64_t place = 0;
    for (int64_t axis = 0; axis < x.rank(); ++axis) place = place * x.shape()[axis] + x.index(i)[axis];
    for (size_t axis = shape.size() - 1; axis > 0; --axis) {
      index[axis] = place % shape[axis];
      place /= shape[axis];
    }
    index[0] = place;
  }
}

void infer_fill_rows(Infer& in) {
  const auto [count, rank] = infer_sparse(in, 0);
  require(rank != 0, "a scalar has no rows");
  require_dtype(in, 3, in.dtype(1));
  in.shape(3, 0);
  in.result(DType::int64, {kUnknown, rank});
  in.result(in.dtype(1), {kUnknown});
  in.result(DType::boolean, {KnownInts(in, 2).count_at(0, "the number of rows")});
  in.result(DType::int64, {count});
}

void run_fill_rows(KernelCall& k) {
  const SparseTensor x(k, 0);
  Ints sorted_rows = x.row_ids();
  std::ranges::sort(sorted_rows);
  const Ints given = splits_from_row_ids(sorted_rows, x.shape()[0]);
  const std::span<bool> was_empty = k.output(2).elements<bool>();
  Ints next(given.size());  // the place of each row's next value
  for (size_t row = 0; row < was_empty.size(); ++row) {
    was_empty[row] = given[row + 1] == given[row];
    next[row + 1] = next[row] + std::max<int64_t>(given[row + 1] - given[row], 1);
  }
  Tensor& values = k.output(1, {next.back()});
  Tensor& indices = k.output(0, {next.back(), x.rank()});
  fill_with_zeros(indices);
  for (int64_t row = 0; row < std::ssize(was_empty); ++row) {
    if (!was_empty[row]) continue;
    indices.data<int64_t>()[next[row] * x.rank()] = row;
    copy_elements(k[3], 0, values, next[row], 1);
  }
  int64_t* places = k.output(3).data<int64_t>();
  for (int64_t i = 0; i < x.count(); ++i) {
    places[i] = next[x.index(i)[0]]++;
    std::ranges::copy(x.index(i), indices.data<int64_t>() + places[i] * x.rank());
    copy_elements(k[1], i, values, places[i], 1);
  }
}

void infer_reorder(Infer& in) {
  const auto [count, rank] = infer_sparse(in, 0);
  in.result(DType::int64, {count, rank});
  in.result(in.dtype(1), {count});
}

void run_reorder(KernelCall& k) {
  const Ints order = sorted_order({k, 0});
  k.set_output(0, take_rows(k[0], order));
  k.set_output(1, take_rows(k[1], order));
}

void infer_slice(Infer& in) {
  const int64_t rank = merge_dims(infer_sparse(in, 0).rank, merge(in.shape(3, 1), in.shape(4, 1))[0]);
  sparse_results(in, in.dtype(1), rank);
}

void run_slice(KernelCall& k) {
  const SparseTensor x(k, 0);
  const Ints start = k[3].to_ints();
  Ints size = k[4].to_ints();
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    require(start[axis] >= 0 && size[axis] >= 0, "a slice cannot start at {} and have the size {}",
            start[axis], size[axis]);
    size[axis] = std::clamp<int64_t>(x.shape()[axis] - start[axis], 0, size[axis]);
  }
  Ints kept;
  Ints indices;
  for (int64_t i = 0; i < x.count(); ++i) {
    int64_t axis = 0;
    for (; axis < x.rank(); ++axis) {
      const int64_t coordinate = x.index(i)[axis] - start[axis];
      if (coordinate < 0 || coordinate >= size[axis]) break;
      indices.push_back(coordinate);
    }
    if (axis == x.rank()) kept.push_back(i);
    indices.resize(kept.size() * x.rank());
  }
  k.set_output(0, index_matrix(indices, std::ssize(kept), x.rank()));
  k.set_output(1, take_rows(k[1], kept));
  k.set_output(2, Tensor::of_ints(size));
}

void infer_concat(Infer& in) {
  require(in.count() % 3 == 0, "a sparse tensor is three inputs");
  SparseSize whole{0, kUnknown};
  for (int first = 0; first < in.count(); first += 3) {
    const SparseSize part = infer_sparse(in, first);
    require_dtype(in, first + 1, in.dtype(1));
    whole = {add_dims(whole.count, part.count), merge_dims(whole.rank, part.rank)};
  }
  sparse_results(in, in.dtype(1), whole.rank, whole.count);
}

void run_concat(KernelCall& k) {
  Ints shape = k[2].to_ints();
  const int axis = Shape::of_rank(std::ssize(shape)).normalize_axis(k.attrs.integer("axis"));
  shape[axis] = 0;
  Tensor indices = Tensor::allocate(DType::int64, k.output_type(0).shape);
  Tensor values = Tensor::allocate(k[1].dtype(), k.output_type(1).shape);
  int64_t done = 0;
  for (int first = 0; first < k.count(); first += 3) {
    const SparseTensor part(k, first);
    copy_elements(k[first + 1], 0, values, done, part.count());
    copy_elements(k[first], 0, indices, done * part.rank(), k[first].size());
    for (int64_t i = 0; i < part.count(); ++i)
      indices.data<int64_t>()[done++ * part.rank() + axis] += shape[axis];
    Ints grown = part.shape();
    grown[axis] = shape[axis] = add_dims(shape[axis], grown[axis]);
    if (grown != shape) fail("a sparse tensor of shape [{}] does not fit the others", join(part.shape()));
  }
  const Ints order = sorted_order({indices, shape});
  k.set_output(0, take_rows(indices, order));
  k.set_output(1, take_rows(values, order));
  k.set_output(2, Tensor::of_ints(shape));
}

}  // namespace

SparseSize infer_sparse(const Infer& in, int first) {
  require(first + 3 <= in.count(), "a sparse tensor is three inputs");
  require_dtype(in, first, DType::int64);
  require_dtype(in, first + 2, DType::int64);
  const Shape indices = in.shape(first, 2);
  const Shape others = in.shape(first + 1, 1) + in.shape(first + 2, 1);
  require(compatible(indices, others), "indices of shape {} do not fit {} values in {} dimensions", indices,
          others[0], others[1]);
  const Shape both = merge(indices, others);
  return {both[0], both[1]};
}

SparseTensor::SparseTensor(const Tensor& indices, Ints shape)
    : indices_(indices.data<int64_t>()), count_(indices.dim(0)), shape_(std::move(shape)) {
  for (const int64_t dim : shape_) require(dim >= 0, "a dimension cannot be {}", dim);
}

Ints SparseTensor::row_ids() const {
  Ints rows(count_);
  for (int64_t i = 0; i < count_; ++i) rows[i] = index(i)[0];
  return rows;
}

void SparseTensor::validate(bool ordered) const {
  for (int64_t i = 0; i < count_; ++i) {
    if (!std::ranges::equal(index(i), shape_, [](int64_t at, int64_t dim) { return at >= 0 && at < dim; }))
      fail("the index [{}] is out of range for the shape [{}]", join(index(i)), join(shape_));
    if (ordered && i > 0 && !std::ranges::lexicographical_compare(index(i - 1), index(i)))
      fail("the index [{}] is repeated or out of order", join(index(i)));
  }
}

const OpDef op::sparse_to_dense{
    .name = "SparseToDense", .operands = {4}, .infer = infer_to_dense, .reference = run_to_dense};
const OpDef op::sparse_reshape{
    .name = "SparseReshape", .operands = {3}, .infer = infer_reshape, .reference = run_reshape};
const OpDef op::sparse_fill_rows{
    .name = "SparseFillRows", .operands = {4}, .infer = infer_fill_rows, .reference = run_fill_rows};
const OpDef op::sparse_reorder{
    .name = "SparseReorder", .operands = {3}, .infer = infer_reorder, .reference = run_reorder};
const OpDef op::sparse_slice{
    .name = "SparseSlice", .operands = {5}, .infer = infer_slice, .reference = run_slice};
const OpDef op::sparse_concat{
    .name = "SparseConcat", .operands = {3, Arity::kAny}, .infer = infer_concat, .reference = run_concat};

}  // namespace thaw::core
