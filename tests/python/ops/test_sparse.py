import numpy as np
import tensorflow as tf
from oracle import Case, as_array, bools, const, floats, ints, table


def longs(*values):
    return np.int64(values)


def words(*shape):
    return as_array(ints(*shape, low=0).astype(str))


def sparse(*shape, values=floats, shuffled=False, **options):
    """The indices, values and shape of a random sparse tensor."""
    indices = np.argwhere(bools(*shape) & bools(*shape))
    if shuffled:
        indices = indices[np.argsort(floats(len(indices)))]
    return indices, values(len(indices), **options), longs(*shape)


def to_dense(x, default, **attrs):
    indices, values, shape = x
    return Case("SparseToDense", indices, shape, values, default, **attrs)


def reshape(x, *shape):
    return Case("SparseReshape", x[0], x[2], longs(*shape))


def concat(*tensors, axis):
    return Case("SparseConcat", *map(list, zip(*tensors, strict=True)), concat_dim=axis)


def sets():
    return sparse(3, 2, 20, values=ints, dtype=np.int8, low=0)


OUTSIDE = longs([0, 1], [2, 0]), floats(2), longs(2, 2)
REPEATED = longs([1, 1], [0, 0], [1, 1]), floats(3), longs(2, 2)
NOTHING = np.zeros((0, 2), np.int64), floats(0), longs(3, 2)
ZERO = np.float32(0)

SPARSE = [
    to_dense(sparse(3, 4, 2), np.float32(7)),
    to_dense(sparse(5, 4, values=words), as_array("-")),
    to_dense(NOTHING, ZERO),
    to_dense(REPEATED, ZERO, validate_indices=False),
    to_dense(REPEATED, ZERO).fails("out of order"),
    to_dense(OUTSIDE, ZERO, validate_indices=False).fails("out of range"),
    Case("SparseToDense", np.int32([1, 3]), [5], True, False),
    Case("SparseToDense", np.int32(2), [4], 1, 0),
    *(reshape(sparse(4, 3, 2), *shape) for shape in [(24,), (-1, 4), (2, -1, 2, 1), (4, 3, 2)]),
    reshape(NOTHING, -1),
    reshape((longs([3, 2**58]), None, longs(4, 2**60)), 2**31, -1),
    reshape(sparse(4, 3), 5, -1).fails("cannot take the shape"),
    reshape(sparse(4, 3), -1, -1).fails("cannot be -1"),
    Case("SparseFillEmptyRows", *sparse(9, 2), ZERO),
    Case("SparseFillEmptyRows", *sparse(12, 2, 2, values=words, shuffled=True), as_array("-")),
    Case("SparseFillEmptyRows", *NOTHING, ZERO),
    Case("SparseFillEmptyRows", *NOTHING[:2], longs(0, 2), ZERO),
    Case("SparseFillEmptyRows", *OUTSIDE, ZERO).fails("out of range"),
    Case("SparseReorder", *sparse(4, 3, 3, values=words, shuffled=True)),
    Case("SparseReorder", *NOTHING),
    Case("SparseReorder", *OUTSIDE[:2], longs(2)).fails("do not fit"),
    *(
        Case("SparseSlice", *sparse(6, 7), longs(*start), longs(*size))
        for start, size in [((1, 2), (3, 4)), ((4, 0), (9, 9)), ((7, 0), (2, 2)), ((0, 0), (0, 3))]
    ),
    concat(sparse(3, 4), sparse(2, 4), sparse(5, 4), axis=0),
    concat(sparse(4, 2, 3, values=words), sparse(4, 3, 3, values=words), axis=-2),
    concat(NOTHING, sparse(3, 5), axis=1),
    concat(sparse(3, 4), sparse(2, 5), axis=0).fails("does not fit"),
    Case("SparseTensorDenseAdd", *sparse(3, 4, 2), floats(3, 4, 2)),
    Case("SparseTensorDenseAdd", np.int32([[1], [1]]), ints(2), np.int32([3]), ints(3)),
    Case("SparseTensorDenseAdd", *OUTSIDE, floats(2, 2)).fails("out of range"),
    Case("SparseTensorDenseAdd", *REPEATED, floats(2, 3)).fails("differ in shape"),
    *(
        Case(
            "SparseTensorDenseMatMul",
            *sparse(5, 5, dtype=dtype),
            floats(5, 5, dtype=dtype),
            adjoint_a=a,
            adjoint_b=b,
        )
        for dtype, a, b in [(np.float64, True, False), (np.float32, False, True), (np.complex64, True, True)]
    ),
    Case("SparseTensorDenseMatMul", *sparse(6, 4, shuffled=True), floats(4, 3)),
    Case("SparseTensorDenseMatMul", *NOTHING, floats(2, 3)),
    Case("SparseTensorDenseMatMul", *OUTSIDE, floats(2, 3)).fails("out of range"),
    Case("SparseTensorDenseMatMul", *REPEATED, floats(3, 3)).fails("inner dimensions"),
    *(
        Case(f"SparseDenseCwise{name}", *sparse(4, 3, 5), floats(*shape))
        for name, shape in [("Add", (4, 3, 5)), ("Mul", (3, 1)), ("Mul", ()), ("Div", (5,))]
    ),
    Case("SparseDenseCwiseMul", *REPEATED, floats(3)).fails("does not broadcast"),
    *(
        Case(op, *sparse(4, 3, 5), const(axes, np.int32), keep_dims=keep)
        for op in ("SparseReduceSum", "SparseReduceMax")
        for axes, keep in [([-1], False), ([0, 2], True), ([0, 1, 2], False), (1, False)]
    ),
    Case("SparseBincount", *sparse(4, 20, values=ints, low=0), 7, floats(0)),
    Case("SparseBincount", *sparse(30, values=ints, low=0), 7, ints(0), binary_output=True),
    Case("SparseBincount", REPEATED[0], np.int32([1, 0, 1]), REPEATED[2], np.int32(2), floats(3)),
]

SETS = [
    *(
        Case("DenseToDenseSetOperation", ints(2, 3, 5, low=0), ints(2, 3, 4, low=0), set_operation=name)
        for name in ("a-b", "b-a", "intersection", "union")
    ),
    Case("DenseToDenseSetOperation", words(3, 6), words(3, 0), set_operation="union"),
    Case("DenseToDenseSetOperation", ints(2, 3), ints(3, 3), set_operation="union").fails("sets on one side"),
    Case("DenseToSparseSetOperation", words(3, 4), *sparse(3, 9, values=words), set_operation="b-a"),
    *(
        Case("SparseToSparseSetOperation", *sets(), *sets(), set_operation=name)
        for name in ("a-b", "intersection")
    ),
    Case("SetSize", *sets()),
    Case("SetSize", REPEATED[0], ints(3), REPEATED[2]).fails("out of order"),
]

OUTER, INNER = longs(0, 2, 2, 5), longs(0, 3, 3, 4, 6, 7)


def gather(splits, values, indices):
    rank = len(splits) + np.ndim(indices) - 1
    return Case("RaggedGather", splits, values, indices, OUTPUT_RAGGED_RANK=rank)


def to_tensor(shape, values, default, *partitions, kinds=None):
    kinds = kinds or ["ROW_SPLITS"] * len(partitions)
    return Case("RaggedTensorToTensor", shape, values, default, list(partitions), row_partition_types=kinds)


def repacked(splits, values, by_rows, picks=None):
    packed = tf.raw_ops.RaggedTensorToVariant(
        rt_nested_splits=splits, rt_dense_values=values, batched_input=by_rows
    )
    return tf.raw_ops.RaggedTensorFromVariant(
        encoded_ragged=packed if picks is None else tf.gather(packed, picks),
        input_ragged_rank=-1,
        output_ragged_rank=len(splits) + max(np.ndim(picks) - 1, 0),
        Tvalues=values.dtype,
    )


def map_rows(splits, values):
    rows = tf.RaggedTensor.from_row_splits(values, splits, validate=False)
    spec = tf.RaggedTensorSpec([None], values.dtype, ragged_rank=0)
    mapped = tf.map_fn(lambda row: tf.concat([row, row[:1] * 2], 0), rows, fn_output_signature=spec)
    return mapped.row_splits, mapped.values


ROW_IDS = ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]

RAGGED = [
    gather([INNER], floats(7, 2), np.int32([4, 0, 1, 0])),
    gather([OUTER, INNER], words(7), longs([2, 0], [1, 2])),
    gather([OUTER.astype(np.int32)], floats(5), np.int32([])),
    gather([OUTER], floats(5), np.int32([3])).fails("out of range"),
    gather([OUTER], floats(4), np.int32([2])).fails("row splits"),
    Case("RaggedRange", ints(9), ints(9), np.int32([1, 2, 3, -1, -2, -3, 1, -1, 7])),
    Case("RaggedRange", np.float32(0.1), floats(6), np.float32(0.3), Tsplits=tf.int32),
    Case("RaggedRange", *map(np.int64, (2, 5, 1))),
    Case("RaggedRange", ints(0), 3, 1),
    Case("RaggedRange", ints(2), 3, 0).fails("step of 0"),
    Case("RaggedRange", ints(2), ints(3), 1).fails("should be equal"),
    Case("RaggedFillEmptyRows", longs(1, 1, 3), words(3), np.int64(5), as_array("-")),
    Case("RaggedBincount", INNER, ints(7, low=0, high=5), 4, floats(7)),
    Case("RaggedBincount", INNER, longs(1, 1, 1, 0, 2, 2, 9), np.int64(3), floats(0), binary_output=True),
    Case("RaggedBincount", OUTER, np.int32([0, 0, 0, -1, 0]), 4, floats(0)).fails("-1"),
    Case("RaggedTensorToSparse", [INNER], words(7)),
    Case("RaggedTensorToSparse", [OUTER, INNER], floats(7, 2, 3)),
    Case("RaggedTensorToSparse", [longs(0)], floats(0)),
    Case("RaggedTensorToSparse", [longs(0, 3, 2)], floats(2)).fails("row splits"),
    to_tensor(-1, words(7), as_array("-"), INNER),
    to_tensor(-1, floats(7, 2), floats(2), OUTER, INNER),
    to_tensor([2, -1, 2], floats(7), ZERO, OUTER, INNER),
    to_tensor(longs(6, 4, -1, 2), floats(7, 3, 2), floats(3, 1), INNER),
    to_tensor(const(-1, np.int64), floats(4), ZERO, np.int64(5), longs(0, 0, 2, 3), kinds=ROW_IDS),
    to_tensor(-1, floats(3), ZERO, OUTER, longs(0, 3, 3), kinds=["ROW_SPLITS", "VALUE_ROWIDS"]),
    to_tensor(-1, floats(0), ZERO, longs(0, 0, 0)),
    to_tensor(-1, floats(7, 2), floats(3), INNER).fails("broadcast"),
    Case(repacked, [OUTER, INNER], floats(7, 2), by_rows=False),
    Case(repacked, [OUTER, INNER], words(7), by_rows=True),
    Case(repacked, [INNER], ints(7), by_rows=True, picks=[[4, 0], [1, 1], [2, 3]]),
    Case(repacked, [], floats(3, 2), by_rows=True),
    Case(map_rows, INNER, floats(7)),
]

SAME = sparse(4, 9)
COUNTING = [
    {"binary_output": False},
    {"binary_output": True, "minlength": 12},
    {"binary_output": False, "maxlength": 4},
]
SMALL = {"values": ints, "low": 0, "high": 6}

COMBINED = [
    *(Case("SparseAdd", *sparse(6, 9), *sparse(6, 9), np.float32(least)) for least in [0, 1.5]),
    Case("SparseAdd", *SAME, SAME[0], -SAME[1], SAME[2], np.float32(0.1)),
    Case("SparseAdd", *NOTHING, *NOTHING, ZERO),
    Case("SparseAdd", *sparse(6, 9), *sparse(6, 8), ZERO).fails("differ in shape"),
    Case("SparseSparseMaximum", *sparse(3, 4, 5), *sparse(3, 4, 5)),
    Case("SparseSparseMinimum", *sparse(30, values=ints), *sparse(30, values=ints)),
    Case("SparseSoftmax", *sparse(3, 2, 9, shuffled=True)),
    *(Case("SparseSplit", np.int64(axis), *sparse(5, 8), num_split=3) for axis in [0, -1]),
    Case("SparseSplit", np.int64(0), *sparse(2, 8), num_split=3).fails("more parts"),
    *(Case("DenseCountSparseOutput", ints(3, 7, low=0), floats(0), **attrs) for attrs in COUNTING),
    Case("DenseCountSparseOutput", ints(20, low=0), floats(20), binary_output=False),
    Case("DenseCountSparseOutput", np.int32([-1]), floats(0), binary_output=False).fails("negative"),
    *(Case("SparseCountSparseOutput", *sparse(4, 20, **SMALL), ints(0), **attrs) for attrs in COUNTING),
    *(
        Case("RaggedCountSparseOutput", longs(0, 5, 5, 9), ints(9, low=0), floats(9), **attrs)
        for attrs in COUNTING
    ),
]

test_op = table([*SPARSE, *COMBINED, *SETS, *RAGGED])
