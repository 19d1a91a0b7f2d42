"""Ranking, searching and sets."""

import numpy as np
import tensorflow as tf
from oracle import Case, bools, const, floats, ints, table
from samples import index, strings

SPECIAL = np.float32([0, np.nan, 1, -0.0, np.inf, np.nan, 1, -np.inf, 2])
SCORES = np.float32([[1, 3, 3, 2], [4, 3, 2, 1], [1, np.nan, 0, 0], [0, 1, 2, 3], [0, 1, 2, np.inf]])
NO_AXIS = const([], np.int32)

RANKINGS = [
    *(
        Case("TopKV2", ints(3, 40, low=0, high=20).astype(np.float32), np.int32(k), sorted=is_sorted)
        for k in (0, 1, 2, 7, 39, 40)
        for is_sorted in (True, False)
    ),
    *(Case("TopKV2", ints(2, 2, 9, dtype=dtype), 3) for dtype in (np.uint8, np.int64, np.uint64, np.float16)),
    Case("TopKV2", floats(8, 5000), 300),
    Case("TopKV2", np.arange(100.0), 10, index_type=tf.int64),
    Case("TopKV2", SPECIAL, 4),
    Case("TopKV2", floats(0, 3), 2),
    Case("TopKV2", floats(3), np.int32(4)).fails("no 4 values"),
    Case("TopKV2", floats(3), -1).fails("cannot be -1"),
    Case("TopK", floats(2, 5), k=2).like(lambda x: tf.math.top_k(x, 2)),
    Case("InTopK", SCORES, index(2, 1, 0, 4, 2), k=1),
    *(Case("InTopKV2", SCORES, np.int64([3, 1, 0, -1, 3]), np.int64(k)) for k in (0, 2, 3)),
    *(Case("NthElement", ints(2, 3, 7), n, reverse=reverse) for n in (0, 6) for reverse in (False, True)),
    Case("NthElement", floats(7), np.int32(2)),
    *(
        Case("NthElement", floats(7), n, reverse=reverse).fails()
        for n in (-1, 7)
        for reverse in (False, True)
    ),
    *(
        Case(
            op,
            np.sort(ints(2, 12, dtype=dtype)),
            ints(2, 9, low=-11, high=12, dtype=dtype),
            out_type=out_type,
        )
        for op in ("LowerBound", "UpperBound")
        for dtype, out_type in ((np.float32, tf.int32), (np.int32, tf.int64))
    ),
    *(Case(op, np.float32([[-1, 0, 1, 1]]), SPECIAL[None]) for op in ("LowerBound", "UpperBound")),
    Case("LowerBound", floats(2, 0), floats(2, 3)),
    Case("LowerBound", floats(2, 3), floats(1, 3)).fails("should be equal"),
]

POSITIONS = [
    *(Case("Where", x) for x in (bools(3, 4, 5), floats(3, 50, 2) > 1.9, bools(2, 0), SPECIAL)),
    Case("Where", ints(3, 3, low=-1, high=2, dtype=np.int64)),
    Case("InvertPermutation", index(3, 0, 2, 1)),
    Case("InvertPermutation", np.int64([])),
    Case("InvertPermutation", index(1, 1)).fails("twice"),
    Case("InvertPermutation", index(0, 2)).fails("cannot hold 2"),
    Case("UnravelIndex", index(0, 7, 23), index(2, 3, 4)),
    Case("UnravelIndex", np.int64(5), np.int64([2, 3])),
    Case("UnravelIndex", index(6), index(2, 3)).fails("position 6"),
    Case("UnravelIndex", index(0), index(2, 0)).fails("cannot be 0"),
]

SETS = [
    *(
        Case("UniqueWithCounts", x)
        for x in (ints(300, low=-99, high=99), strings(20), SPECIAL, bools(5), floats(0))
    ),
    Case("Unique", ints(20, dtype=np.float16), out_idx=tf.int64),
    Case("Unique", ints(2, 2)).fails(),
    Case("UniqueV2", ints(20), NO_AXIS),
    *(Case("UniqueV2", ints(2, 9, 2, low=0, high=2), [axis]) for axis in (0, 1, -1)),
    Case("UniqueWithCountsV2", strings(40, 2), const([0], np.int64)),
    Case("ListDiff", ints(20), ints(8)),
    Case("ListDiff", strings(9), strings(3), out_idx=tf.int64),
    Case("ListDiff", SPECIAL, SPECIAL[:3]),
    Case("ListDiff", ints(3), index()),
]

test_op = table(RANKINGS + POSITIONS + SETS)
