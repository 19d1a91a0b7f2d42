"""Gathers and scatters."""

import numpy as np
import pytest
import tensorflow as tf
from graphs import add_node, load, new_graph
from oracle import Case, assert_same, bools, const, floats, ints, table
from samples import index, one_of_each_width, strings

REPEATED = np.int32([[2], [0], [2]])
NAN_FIRST = np.float32([np.nan, 1, 2])


def picks(*shape, below, dtype=np.int32):
    return ints(*shape, dtype=dtype, low=0, high=below)


def update_and_keep(x, rows):
    """The update must not show in the tensor that it started from."""
    doubled = x * 2
    return tf.tensor_scatter_nd_add(doubled, REPEATED, rows), doubled + 1, x


GATHERS = [
    *(Case("GatherV2", x, picks(2, 2, below=4), 1) for x in one_of_each_width(2, 4, 3)),
    Case("Gather", floats(4, 3), np.int64(2)),
    Case("GatherV2", floats(2, 3, 4), picks(5, below=4, dtype=np.int16), -1),
    Case("GatherV2", floats(2, 3, 4, 2), picks(2, 5, below=4), 2, batch_dims=1),
    Case("GatherV2", floats(2, 3, 4), picks(2, 3, 2, below=4), -1, batch_dims=-1),
    Case("GatherV2", floats(2, 3), picks(2, below=3), 1, batch_dims=1),
    Case("GatherV2", floats(3, 7, 50, 9), picks(3, 101, below=50), 2, batch_dims=1),
    Case("GatherV2", floats(2, 3), index(2, 0), np.int32(1)),
    Case("GatherV2", floats(0, 3), index(), 0),
    Case("GatherV2", floats(2, 0), index(1), 0),
    Case("GatherV2", floats(4), index(4), 0).fails("index 4 is out of range"),
    Case("GatherV2", floats(4), index(-1), 0).fails("index -1 is out of range"),
    Case("GatherV2", floats(2, 3), picks(3, 1, below=3), 1, batch_dims=1).fails("should be equal"),
    Case("GatherV2", floats(2, 3), index(0), 2).fails("axis 2"),
    *(Case("GatherNd", floats(3, 4, 5), picks(2, 3, depth, below=3)) for depth in range(4)),
    Case("GatherNd", strings(3, 2), np.int64([2, 1])),
    Case("GatherNd", floats(3, 2), picks(0, 2, below=1)),
    Case("GatherNd", floats(3, 2), np.int32([[1], [3], [-1]]), bad_indices_policy="IGNORE"),
    Case("GatherNd", floats(3, 2), np.int32([[0, 2]])).fails(r"index \[0, 2\]"),
    Case("GatherNd", floats(3), np.int32([[0, 0]])).fails("too long"),
]

SCATTERS = [
    *(Case("ScatterNd", REPEATED, x, [4, 2]) for x in (*one_of_each_width(3, 2), bools(3, 2))),
    Case("ScatterNd", picks(2, 3, 2, below=3, dtype=np.int64), floats(2, 3), np.int64([3, 4])),
    Case("ScatterNd", picks(0, 1, below=1), floats(0, 2), index(3, 2)),
    Case("ScatterNd", REPEATED, floats(3), [2], bad_indices_policy="IGNORE"),
    Case("ScatterNd", REPEATED, floats(3), [2]).fails(r"index \[2\]"),
    Case("ScatterNd", REPEATED, floats(3, 3), [4, 2]).fails("updates should have"),
    *(
        Case(f"TensorScatter{name}", x, REPEATED, updates)
        for name in ("Update", "Add", "Sub", "Min", "Max")
        for x, updates in ((floats(3, 2), floats(3, 2)), (ints(3), ints(3)), (NAN_FIRST, NAN_FIRST[::-1]))
    ),
    Case("TensorScatterUpdate", strings(2, 3), np.int64([[1, 2], [0, 0]]), strings(2)),
    Case("TensorScatterAdd", floats(3), np.int32([[-1]]), floats(1)).fails(r"index \[-1\]"),
    Case("ScatterNdNonAliasingAdd", floats(3, 2), REPEATED, floats(3, 2)).like(tf.tensor_scatter_nd_add),
    Case(update_and_keep, floats(3, 2), floats(3, 2)),
    *(
        Case(
            lambda x, i, v, op=op: op(x=tf.raw_ops.DeepCopy(x=x), i=i, v=v),
            floats(4, 2),
            index(-1, 5),
            floats(2, 2),
        )
        for op in (tf.raw_ops.InplaceUpdate, tf.raw_ops.InplaceAdd, tf.raw_ops.InplaceSub)
    ),
    *(Case("OneHot", ints(2, 3, low=-1, high=5), 4, 1.0, 0.5, axis=axis) for axis in (-1, 0, 1)),
    Case("OneHot", np.uint8(2), np.int32(3), "on", "off"),
    Case("OneHot", np.int64([1]), 0, 1, 0),
    Case("OneHot", index(1), -1, 1, 0).fails("depth cannot be -1"),
    Case("DynamicPartition", floats(2, 3, 2), picks(2, 3, below=3), num_partitions=4),
    Case("DynamicPartition", strings(2), np.int32(1), num_partitions=2),
    Case("DynamicPartition", floats(2), index(0, 2), num_partitions=2).fails("no partition 2"),
    Case("DynamicPartition", floats(2), index(0), num_partitions=2).fails("should start with"),
    Case("DynamicStitch", [np.int32(1), np.int32([[0, 3], [2, 1]])], [floats(2), floats(2, 2, 2)]),
    Case("DynamicStitch", [index()], [floats(0, 2)]),
    Case("DynamicStitch", [index(0, -1)], [floats(2)]).fails("cannot be -1"),
    Case("ParallelDynamicStitch", [const([2, 0]), const([1])], [strings(2), strings(1)]),
]

test_op = table(GATHERS + SCATTERS)


@pytest.mark.parametrize("op", ["GatherTree", "Addons>GatherTree"])
def test_gather_tree(op):
    """The answer is that of TensorFlow 1.15's tf.contrib.seq2seq.gather_tree."""
    tokens = [
        [[5, 8], [5, 0], [0, 1]],
        [[7, 6], [2, 4], [5, 2]],
        [[4, 2], [4, 7], [7, 1]],
        [[7, 0], [6, 7], [6, 1]],
    ]
    parents = [
        [[0, 0], [1, 0], [0, 1]],
        [[1, 1], [0, 1], [0, 0]],
        [[1, 1], [0, 1], [1, 1]],
        [[1, 0], [0, 1], [1, 0]],
    ]
    beams = [
        [[8, 8], [5, 0], [0, 0]],
        [[6, 6], [5, 4], [2, 2]],
        [[2, 4], [5, 5], [1, 7]],
        [[7, 0], [5, 5], [6, 1]],
    ]
    with new_graph() as graph:
        inputs = [tf.constant(value).op.name for value in (tokens, parents, [4, 2, 9], 5)]
    graph_def = graph.as_graph_def()
    add_node(graph_def, "y", op, *inputs)
    assert_same(load(graph_def, outputs=["y"]).run({})["y"], np.int32(beams))
