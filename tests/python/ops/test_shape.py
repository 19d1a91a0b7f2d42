"""Ops that read or change a shape, repeat or reorder elements, join, split and pad."""

import numpy as np
import tensorflow as tf
from oracle import Case, bools, const, floats, ints, table
from samples import index, one_of_each_width, strings

PAIRS = np.zeros((0, 2), np.int32)


def flatten(x):
    return tf.reshape(x, [tf.shape(x)[0], -1])


def merge_heads(x):
    return tf.reshape(x, tf.concat([tf.shape(x)[:2], [-1]], 0))


def swap_leading_dims(x):
    first, second, _ = tf.unstack(tf.shape(x), 3)
    return tf.reshape(x, [second, -1, first])


# TensorFlow builds these two only where it knows how many axes a block has.
def to_batch(x, block, paddings, axes=1):
    return tf.space_to_batch(x, tf.ensure_shape(block, [axes]), paddings)


def to_space(x, block, crops, axes=1):
    return tf.batch_to_space(x, tf.ensure_shape(block, [axes]), crops)


def parallel_concat(*parts):
    return tf.raw_ops.ParallelConcat(values=parts, shape=[2, 3])


SHAPES = [
    Case("Shape", floats(2, 0, 3)),
    Case("Shape", floats(), out_type=tf.int64),
    Case("ShapeN", [strings(2, 3), strings(4)], out_type=tf.int64),
    Case("Size", floats(2, 3, 4)),
    Case("Size", floats(2, 0), out_type=tf.int64),
    Case("Size", floats()),
    Case("Rank", floats(2, 0, 4)),
    Case("Rank", floats()),
    Case("BroadcastArgs", index(2, 1, 0), index(5, 1)),
    Case("BroadcastArgs", np.int64([]), np.int64([3])),
    Case("BroadcastArgs", index(2), index(3)).fails("cannot be broadcast"),
    Case("EnsureShape", floats(2, 3), shape=[None, 3]),
    Case("EnsureShape", floats(2, 3), shape=tf.TensorShape(None)),
    Case("EnsureShape", floats(2, 3), shape=[None, 4]).fails("expects the shape"),
    Case("DataFormatVecPermute", ints(4)),
    Case("DataFormatVecPermute", ints(4, 2), src_format="NCHW", dst_format="HWNC"),
    Case("DataFormatVecPermute", ints(2), src_format="NHWC", dst_format="NCWH"),
    Case("DataFormatVecPermute", ints(3, 2, dtype=np.int64), src_format="NDHWC", dst_format="NCWDH"),
    Case("DataFormatVecPermute", ints(3)).fails(),
    Case("DataFormatDimMap", ints(2, 6, low=-4, high=4)),
    Case("DataFormatDimMap", np.int64(-2), src_format="NDHWC", dst_format="NCDHW"),
]

RESHAPES = [
    Case("Reshape", floats(2, 3, 4), [4, -1]),
    Case("Reshape", strings(2, 3), np.int64([-1, 1, 2])),
    Case("Reshape", floats(1, 1), index()),
    Case("Reshape", floats(), [-1]),
    Case("Reshape", floats(0, 6), [-1, 3]),
    Case("Reshape", floats(0, 2, 6), [0, -1, 3]),
    Case("Reshape", floats(2, 3), [4, -1]).fails("cannot take the shape"),
    Case("Reshape", floats(2, 3), index(5)).fails("cannot take the shape"),
    Case("Reshape", floats(2, 3), [0, -1]).fails("cannot take the shape"),
    Case("Reshape", floats(2, 3), [-1, -1]).fails("only one"),
    Case("Reshape", floats(2, 3), [-2, -3]).fails("cannot be -2"),
    Case("Reshape", floats(0), np.int64([2**40, 2**40, -1])).fails("too"),
    *(
        Case(function, x)
        for function in (flatten, merge_heads, swap_leading_dims)
        for x in (floats(2, 3, 4), floats(0, 3, 4))
    ),
    *(Case("ExpandDims", floats(2, 3), axis) for axis in (0, 2, -1, -3, [1], np.int64(1))),
    Case("ExpandDims", floats(2, 3), 3).fails("new axis"),
    Case("Squeeze", floats(1, 2, 1, 0)),
    Case("Squeeze", floats(1, 2, 1, 1), squeeze_dims=[0, -1, 3]),
    Case("Squeeze", floats(1, 2), squeeze_dims=[1]).fails("cannot be squeezed"),
]

LAYOUTS = [
    *(Case("Transpose", x, [2, 0, 1]) for x in one_of_each_width(3, 5, 6)),
    Case("Transpose", floats(2, 0, 3), np.int64([1, 2, 0])),
    Case("Transpose", floats(), index()),
    Case("Transpose", floats(2, 3), [0, 0]).fails("twice"),
    Case("Transpose", floats(2, 3), index(0, 2)).fails("out of range"),
    Case("Transpose", floats(2, 3), [0]).fails("one for each axis"),
    Case("ConjugateTranspose", floats(2, 3, dtype=np.complex64), [1, 0]),
    Case("ConjugateTranspose", floats(2, 3), [1, 0]),
    Case("Reverse", floats(2, 3, 4), [True, False, True]),
    Case("Reverse", floats(2, 3), np.array([False, True])),
    Case("Reverse", floats(2, 3), [True]).fails().ranked(),
    Case("ReverseV2", strings(2, 3, 4), np.int64([-1, 0])),
    Case("ReverseV2", floats(2, 3), index()),
    Case("ReverseV2", floats(0, 3), [0]),
    Case("ReverseV2", floats(2, 3), [1, -1]).fails("twice"),
    Case("ReverseSequence", floats(3, 4, 2), index(0, 4, 3), seq_dim=1),
    Case("ReverseSequence", ints(2, 4, 3, 2), np.int64([1, 2, 0]), seq_dim=0, batch_dim=2),
    Case("ReverseSequence", floats(2, 3), index(1, 4), seq_dim=1).fails("the length 4"),
    Case("ReverseSequence", floats(2, 3), index(1), seq_dim=1).fails("1 lengths"),
    Case("Roll", floats(5), 2, 0),
    Case("Roll", ints(3, 4, 5), index(-7, 2, 1, 3), index(1, -1, 2, 0)),
    Case("Roll", floats(2, 0), [1], [1]),
    Case("Roll", floats(2), [1], [1]).fails("out of range"),
    *(Case("BroadcastTo", x, index(2, 3, 4)) for x in one_of_each_width(3, 1)),
    Case("BroadcastTo", floats(1, 3), np.int64([0, 3])),
    Case("BroadcastTo", floats(3), [1, 3]),
    Case("BroadcastTo", floats(2), index(2, 1)).fails("cannot be broadcast"),
    Case("BroadcastTo", floats(1, 2), index(2)).fails("cannot be broadcast"),
    Case("Tile", strings(2, 3), np.int64([2, 3])),
    Case("Tile", floats(2, 3), [0, 1]),
    Case("Tile", floats(), index()),
    Case("Tile", floats(2), [-1]).fails("cannot be -1"),
    *(Case("Fill", index(3, 5000), x) for x in one_of_each_width()),
    Case("Fill", np.int64([2, 0]), 1.0),
    Case("Fill", index(), True),
    Case("Fill", index(2, -1), 1).fails("cannot be -1"),
    Case("Empty", index(2, 3), dtype=tf.float32, init=True),
    *(Case("ZerosLike", x) for x in (floats(2, 3), strings(2), bools())),
    *(Case("OnesLike", x) for x in (ints(2, 0), bools(2), floats(2, dtype=np.complex64))),
]

JOINS = [
    *(Case("ConcatV2", [x, x[:, :1], x[:, :0]], 1) for x in one_of_each_width(2, 3, 2)),
    Case("ConcatV2", [floats(2, 3), const(floats(2, 1))], const(-1, np.int64)),
    Case("ConcatV2", [floats(0, 2), floats(0, 3)], 1),
    Case("ConcatV2", [floats(2, 3), floats(3, 3)], 1).fails("may differ"),
    Case("ConcatV2", [floats(2), floats(3)], 1).fails("out of range"),
    Case("ConcatV2", [floats(2), floats(3)], np.int32(0)),
    Case("Concat", 0, [floats(2, 3), floats(1, 3)]),
    Case(parallel_concat, floats(1, 3), floats(1, 3)),
    *(Case("Pack", [floats(2, 3), floats(2, 3)], axis=axis) for axis in (0, 1, -1)),
    Case("Pack", [strings()]),
    Case("Pack", [floats(2), floats(3)]).fails("should be equal"),
    *(Case("Unpack", floats(3, 3, 3), num=3, axis=axis) for axis in (0, 1, -1)),
    Case("Unpack", strings(2, 0), num=2),
    Case("Unpack", floats(4), num=2).fails(),
    *(Case("Split", axis, floats(4, 2, 6), num_split=2) for axis in (0, 1, -1, np.int32(2))),
    Case("Split", 0, floats(0, 2), num_split=3),
    Case("Split", 0, floats(5), num_split=2).fails("not a multiple"),
    Case("SplitV", strings(2, 6), np.int64([1, -1, 0, 2]), 1, num_split=4),
    Case("SplitV", floats(6, 2), [4, 2], np.int32(-2), num_split=2),
    Case("SplitV", floats(6), index(4, 3), 0, num_split=2).fails("add up to 7"),
    Case("SplitV", floats(6), index(7, -1), 0, num_split=2).fails("add up to 7"),
]

PADS = [
    *(Case("Pad", x, [[1, 0], [2, 3]]) for x in one_of_each_width(2, 3)),
    Case("Pad", floats(0, 2), np.int64([[1, 1], [0, 1]])),
    Case("Pad", floats(2), [[0, 0]]),
    Case("Pad", floats(), PAIRS),
    Case("Pad", floats(2), [[-1, 0]]).fails("cannot be -1"),
    Case("Pad", floats(2, 2), [[1, 0]]).fails("one for each axis"),
    Case("PadV2", floats(2, 3, 2), [[0, 1], [0, 0], [2, 1]], np.float32(np.nan)),
    Case("PadV2", strings(2), [[1, 2]], "margin"),
    Case("MirrorPad", floats(3, 4), [[2, 1], [0, 3]], mode="REFLECT"),
    Case("MirrorPad", strings(3, 4), np.int32([[3, 1], [2, 4]]), mode="SYMMETRIC"),
    Case("MirrorPad", floats(3), [[3, 0]], mode="REFLECT").fails("too short"),
    Case("MirrorPad", floats(3), [[0, 4]], mode="SYMMETRIC").fails("too short"),
]

BLOCKS = [
    Case("SpaceToBatch", floats(2, 3, 4, 2), [[1, 0], [0, 2]], block_size=2),
    Case("BatchToSpace", floats(8, 2, 3, 2), [[1, 0], [0, 2]], block_size=2),
    Case(to_batch, floats(2, 5, 4, 3), index(3, 2), np.int32([[4, 0], [1, 1]]), axes=2),
    Case(to_batch, ints(2, 1), [4], [[2, 1]]),
    Case(to_batch, floats(1, 0, 2), [2], [[1, 1]]),
    Case(to_batch, floats(1, 5, 2), [2], [[0, 0]]).fails("not a multiple"),
    Case(to_batch, floats(1, 4, 2), [0], [[0, 0]]).fails("side of 0"),
    Case(to_space, floats(12, 3, 3, 2, 2), np.int64([3, 2]), np.int32([[4, 0], [1, 1]]), axes=2),
    Case(to_space, floats(2, 1, 2), [2], [[1, 1]]),
    Case(to_space, floats(3, 1, 2), [2], [[0, 0]]).fails("not a multiple"),
    Case(to_space, floats(2, 1, 2), [2], [[2, 1]]).fails("cropped"),
    Case("SpaceToDepth", floats(2, 6, 9, 2), block_size=3),
    Case("SpaceToDepth", floats(2, 4, 6, 3), block_size=2).channels_first(),
    Case("SpaceToDepth", floats(1, 3, 4, 1), block_size=2).fails("height"),
    Case("DepthToSpace", ints(2, 2, 3, 18), block_size=3),
    Case("DepthToSpace", floats(0, 2, 3, 4), block_size=2),
    Case("DepthToSpace", floats(2, 2, 3, 8), block_size=2).channels_first(),
    Case("DepthToSpace", floats(1, 2, 2, 6), block_size=2).fails("channels"),
]


def large_cases(random):
    """Large enough for tiles with ragged edges, and for threads."""
    dims = random.permutation([random.randint(30, 70), random.randint(30, 70), *random.randint(1, 6, 2)])
    x = ints(*dims, dtype=random.choice([np.int32, np.int32, np.uint8, np.int64]), low=0, high=1 << 30)
    margins = np.int32([random.randint(0, dim, 2) for dim in np.minimum(dims, 4)])
    return [
        Case("Transpose", x, index(*random.permutation(4))),
        Case("ReverseV2", x, index(*random.permutation(4)[:2])),
        Case("Tile", x[:, :1], index(1, random.choice([2, 7]), 1, 2)),
        Case("ConcatV2", [x, x], int(random.randint(4))),
        Case("MirrorPad", x, margins, mode="REFLECT"),
        Case("Pad", x, margins),
    ]


LARGE = [case for seed in range(4) for case in large_cases(np.random.RandomState(seed))]

test_op = table(SHAPES + RESHAPES + LAYOUTS + JOINS + PADS + BLOCKS + LARGE)
