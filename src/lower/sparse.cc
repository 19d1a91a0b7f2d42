// Sparse tensors, sets and ragged tensors.
#include "ops/sparse.h"

#include "lower/families.h"
#include "lower/loops.h"
#include "ops/assertion.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/positions.h"
#include "ops/ragged.h"
#include "ops/range.h"
#include "ops/reduce.h"
#include "ops/scatter.h"
#include "ops/segment.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core {
namespace {

Vals all_inputs(Call& c, const OpDef& op, Attrs attrs = {}) {
  return c.builder.add_all(op, c.inputs, std::move(attrs));
}

Attrs order_check(const Call& c) { return {{"ordered", c.flag("validate_indices", true)}}; }

void assert_same_dims(Val a, Val b, std::string message) {
  assert_that(reduce(Reduction::all, equal(a, b), Ints{0}), std::move(message), {a, b}, kMaxRank);
}

Vals join_sparse(Call& c) {
  const size_t count = c.count() / 3;
  Vals by_tensor;
  for (size_t i = 0; i < 3 * count; ++i) by_tensor.push_back(c[i / 3 + i % 3 * count]);
  return c.builder.add_all(op::sparse_concat, by_tensor, {{"axis", c.attrs.integer("concat_dim")}});
}

Val add_to_dense(Call& c) {
  assert_same_dims(c[2], shape_of(c[3], c[2].dtype()), "the sparse and the dense tensor differ in shape");
  return scatter(Combine::add, c[3], c[0], c[1]);
}

// Each value scales a row of the dense matrix, which is added to a row of the product.
Val multiply_by_dense(Call& c) {
  const bool adjoint_a = c.flag("adjoint_a", false);
  const int row_axis = adjoint_a ? 1 : 0;
  const Val indices = ensure_shape(c[0], {kUnknown, 2});
  const Val shape = ensure_shape(c[2], {2});
  const Val b =
      c.flag("adjoint_b", false) ? conj(transpose(c[3], {1, 0})) : ensure_shape(c[3], Shape::of_rank(2));
  assert_that(equal(index_axis(shape, 0, 1 - row_axis), dim(b, 0, DType::int64)),
              "the inner dimensions of the matrices differ", {shape, shape_of(b)});
  const Val values = ensure_shape(adjoint_a ? conj(c[1]) : c[1], {kUnknown});
  const Val terms = gather(b, index_axis(indices, 1, 1 - row_axis)) * expand_dims(values, 1);
  const Val product_shape = stack({index_axis(shape, 0, row_axis), dim(b, 1, DType::int64)});
  return scatter_rows(Combine::add, zeros(product_shape, b.dtype()), index_axis(indices, 1, row_axis), terms);
}

// The elements of the dense operand, broadcast to the sparse one's shape, at the sparse one's indices.
Val dense_at_indices(Call& c) {
  const Val ones =
      broadcast_to(c.builder.number(1, DType::int64), expand_dims(dim(c[2], 0) - rank_of(c[3]), 0));
  const Val dims = concat({ones, shape_of(c[3], DType::int64)}, 0);
  const Val repeats = equal(dims, 1);
  assert_same_dims(select(repeats, c[2], dims), c[2],
                   "the dense tensor does not broadcast to the sparse one");
  return gather_nd(reshape(c[3], dims), select(repeats, 0, c[0]));
}

// Only the values that are there count, and a result with none is zero.
Val reduce_to_dense(Call& c, Combine function) {
  const Val axes = select(less(c[3], 0), c[3] + dim(c[2], 0), c[3]);
  const Val keeps = scatter_rows(Combine::replace, full_like(cast(c[2], DType::int32), 1), axes,
                                 c.builder.number(0, DType::int32));
  const Val is_kept = equal(keeps, 1);
  const Val shape = select(is_kept, c[2], 1);
  const Val indices = select(is_kept, c[0], 0);
  Val dense = zeros(shape, c[1].dtype());
  if (function != Combine::add) dense = scatter(Combine::replace, dense, indices, c[1]);
  dense = scatter(function, dense, indices, c[1]);
  return c.flag("keep_dims", false) ? dense : reshape(dense, partition(shape, keeps, 2)[1]);
}

// Both tensors' values at the indices that either has, in row-major order; and whether both have the index.
struct Aligned {
  Val indices;
  Val a;
  Val b;
  Val is_shared;
};

Aligned align(Call& c) {
  assert_same_dims(c[2], c[5], "the sparse tensors differ in shape");
  const Val all = concat({c[0], c[3]}, 0);
  const Val from_a = concat({c[1], zeros_like(c[4])}, 0);
  const Val from_b = concat({zeros_like(c[1]), c[4]}, 0);
  const Vals sorted = c.builder.add_all(op::sparse_reorder, {all, range(dim(all, 0)), c[2]});
  const Vals distinct = unique(sorted[0]);
  const auto spread = [&](Val values) {
    return segment_reduce(SegmentFunction::sum, gather(values, sorted[1]), distinct[1]);
  };
  return {distinct[0], spread(from_a), spread(from_b), greater(distinct[2], 1)};
}

// A sum of two values is left out if it is below the threshold.
Vals add_sparse(Call& c) {
  const Aligned both = align(c);
  const Val sum = both.a + both.b;
  const Val is_kept = logical_or(logical_not(both.is_shared), greater_equal(abs(sum), c[6]));
  const Val kept = squeeze(nonzero(is_kept), {1});
  return {gather(both.indices, kept), gather(sum, kept), c[2]};
}

Vals combine_sparse(Call& c, Binary function) {
  const Aligned both = align(c);
  return {both.indices, binary(function, both.a, both.b)};
}

Val sparse_softmax(Call& c) {
  const Vals sorted = all_inputs(c, op::sparse_reorder);
  const Val row = unique(slice_axis(sorted[0], 1, 0, -1))[1];
  const auto per_row = [&](SegmentFunction function, Val x) {
    return gather(segment_reduce(function, x, row), row);
  };
  const Val powers = exp(sorted[1] - per_row(SegmentFunction::max, sorted[1]));
  return powers / per_row(SegmentFunction::sum, powers);
}

// The first parts are one longer, where the length does not divide.
Vals split_sparse(Call& c) {
  const int64_t count = checked_part_count({{"count", c.attrs.integer("num_split")}});
  const Val axis = select(less(c[0], 0), c[0] + dim(c[3], 0, DType::int64), c[0]);
  const Val length = gather(c[3], axis);
  assert_that(greater_equal(length, count), "there are more parts than the dimension is long", {length});
  const auto start = [&](int64_t i) { return length / count * i + minimum(floor_mod(length, count), i); };
  Vals outputs(3 * count);
  for (int64_t i = 0; i < count; ++i) {
    const Val first = scatter_rows(Combine::replace, zeros_like(c[3]), axis, start(i));
    const Val size = scatter_rows(Combine::replace, c[3], axis, start(i + 1) - start(i));
    const Vals part = c.builder.add_all(op::sparse_slice, {c[1], c[2], c[3], first, size});
    for (int j = 0; j < 3; ++j) outputs[j * count + i] = part[j];
  }
  return outputs;
}

// Of the indices or the shape of a sparse matrix, that of the row; of a vector, nothing.
Val row_part(Val x) { return slice_axis(slice_axis(x, -1, 0, -1), -1, 0, 1); }

// Like count_by_row, but the result is sparse too.
Vals count_to_sparse(Call& c, const Vals& sparse, Val weights) {
  const Val values = cast(sparse[1], DType::int64);
  assert_that(reduce(Reduction::all, greater_equal(values, 0), Ints{0}), "a value is negative");
  assert_that(logical_or(equal(size_of(weights), 0), equal(size_of(weights), size_of(values))),
              "there must be no weights, or one for each value");
  const int64_t limit = c.integer("maxlength", -1);
  const Val seen = maximum(reduce(Reduction::max, values, Ints{0}), 0) + 1;
  const Val width =
      limit < 0 ? maximum(seen, c.integer("minlength", -1)) : c.builder.constant(Tensor::scalar(limit));
  const Val shape = concat({row_part(sparse[2]), expand_dims(width, 0)}, 0);
  const Val kept = squeeze(nonzero(less(values, width)), {1});
  const Val bins = gather(concat({row_part(sparse[0]), expand_dims(values, 1)}, 1), kept);
  const Vals sorted = c.builder.add_all(op::sparse_reorder, {bins, kept, shape});
  const Vals distinct = unique(sorted[0]);
  const Val weights_or_ones =
      concat({reshape(weights, {-1}), cast(full_like(values, 1), weights.dtype())}, 0);
  const Val counts = segment_reduce(SegmentFunction::sum, gather(weights_or_ones, sorted[1]), distinct[1]);
  return {distinct[0], c.attrs.flag("binary_output") ? full_like(counts, 1) : counts, shape};
}

// A bincount for each row of a sparse matrix, or one for a vector.
Val count_by_row(Call& c, const Vals& sparse, Val size, Val weights) {
  const Val rows = row_part(sparse[2]);
  const Val width = reshape(cast(size, DType::int64), Ints{});
  const Val bins = reduce(Reduction::prod, rows, Ints{0}) * width;
  const Val values = cast(sparse[1], DType::int64);
  const Val row = reduce(Reduction::sum, row_part(sparse[0]), Ints{1});
  // Bincount rejects a negative value, and leaves out one past its last bin.
  const Val bin = select(less(values, 0), values, select(less(values, width), row * width + values, bins));
  const Val counts = bincount(bin, bins, reshape(weights, {-1}), c.flag("binary_output", false));
  return reshape(counts, concat({rows, expand_dims(width, 0)}, 0));
}

Vals set_operation(Call& c) {
  Attrs attrs = order_check(c);
  attrs.set("function", c.attrs.text("set_operation"));
  attrs.set("a_is_sparse", c.op.starts_with("Sparse"));
  attrs.set("b_is_sparse", c.op.ends_with("ToSparseSetOperation"));
  return all_inputs(c, op::set_operation, std::move(attrs));
}

// The row of each value is its index in a sparse vector.
Vals fill_ragged_rows(Call& c) {
  Vals filled =
      c.builder.add_all(op::sparse_fill_rows, {expand_dims(c[0], 1), c[1], expand_dims(c[2], 0), c[3]});
  filled[0] = squeeze(filled[0], {1});
  return filled;
}

Vals from_variant(Call& c) {
  // One that was an element of a list comes in a box.
  const Val packed = c[0].dtype() == DType::list ? unboxed(c[0], DType::string) : c[0];
  return c.builder.add_all(op::ragged_unpack, {packed},
                           {{"ragged_rank", c.attrs.integer("output_ragged_rank")},
                            {"dtype", c.attrs.dtype("Tvalues")},
                            {"splits_type", c.dtype("Tsplits", DType::int64)}});
}

constexpr Lowering kLowerings[] = {
    {"SparseToDense", [](Call& c) { return all_inputs(c, op::sparse_to_dense, order_check(c)); }},
    {"SparseReshape", [](Call& c) { return all_inputs(c, op::sparse_reshape); }},
    {"SparseFillEmptyRows", [](Call& c) { return all_inputs(c, op::sparse_fill_rows); }},
    {"SparseReorder", [](Call& c) { return all_inputs(c, op::sparse_reorder); }},
    {"SparseSlice", [](Call& c) { return all_inputs(c, op::sparse_slice); }},
    {"SparseConcat", [](Call& c) { return join_sparse(c); }},
    {"SparseTensorDenseAdd", [](Call& c) { return add_to_dense(c); }},
    {"SparseTensorDenseMatMul", [](Call& c) { return multiply_by_dense(c); }},
    {"SparseReduceSum", [](Call& c) { return reduce_to_dense(c, Combine::add); }},
    {"SparseReduceMax", [](Call& c) { return reduce_to_dense(c, Combine::max); }},
    {"SparseBincount", [](Call& c) { return count_by_row(c, c.range(0, 3), c[3], c[4]); }},
    {"SparseCountSparseOutput", [](Call& c) { return count_to_sparse(c, c.range(0, 3), c[3]); }},
    {"DenseCountSparseOutput",
     [](Call& c) {
       return count_to_sparse(
           c, {nonzero(full_like(c[0], 1)), reshape(c[0], {-1}), shape_of(c[0], DType::int64)}, c[1]);
     }},
    {"SparseAdd", [](Call& c) { return add_sparse(c); }},
    {"SparseSparseMaximum", [](Call& c) { return combine_sparse(c, Binary::maximum); }},
    {"SparseSparseMinimum", [](Call& c) { return combine_sparse(c, Binary::minimum); }},
    {"SparseSoftmax", [](Call& c) { return sparse_softmax(c); }},
    {"SparseSplit", [](Call& c) { return split_sparse(c); }},
    {"SparseDenseCwiseAdd", [](Call& c) { return c[1] + dense_at_indices(c); }},
    {"SparseDenseCwiseMul", [](Call& c) { return c[1] * dense_at_indices(c); }},
    {"SparseDenseCwiseDiv", [](Call& c) { return c[1] / dense_at_indices(c); }},

    {"DenseToDenseSetOperation DenseToSparseSetOperation SparseToSparseSetOperation",
     [](Call& c) { return set_operation(c); }},
    {"SetSize", [](Call& c) { return all_inputs(c, op::set_size, order_check(c)); }},

    {"RaggedBincount",
     [](Call& c) {
       return count_by_row(c, c.builder.add_all(op::ragged_to_sparse, {c[0], reshape(c[1], {-1})}), c[2],
                           c[3]);
     }},
    {"RaggedCountSparseOutput",
     [](Call& c) { return count_to_sparse(c, c.builder.add_all(op::ragged_to_sparse, {c[0], c[1]}), c[2]); }},
    {"RaggedFillEmptyRows", [](Call& c) { return fill_ragged_rows(c); }},
    {"RaggedGather",
     [](Call& c) {
       return all_inputs(c, op::ragged_gather, {{"ragged_rank", c.attrs.integer("OUTPUT_RAGGED_RANK")}});
     }},
    {"RaggedRange",
     [](Call& c) {
       return all_inputs(c, op::ragged_range, {{"splits_type", c.dtype("Tsplits", DType::int64)}});
     }},
    {"RaggedTensorToSparse", [](Call& c) { return all_inputs(c, op::ragged_to_sparse); }},
    {"RaggedTensorToTensor",
     [](Call& c) {
       return all_inputs(c, op::ragged_to_dense,
                         {{"partitions", c.attrs.get<Strings>("row_partition_types")}});
     }},
    {"RaggedTensorToVariant",
     [](Call& c) { return all_inputs(c, op::ragged_pack, {{"by_rows", c.attrs.flag("batched_input")}}); }},
    {"RaggedTensorFromVariant", [](Call& c) { return from_variant(c); }},
};

}  // namespace

Family sparse_lowerings() { return kLowerings; }

}  // namespace thaw::core
