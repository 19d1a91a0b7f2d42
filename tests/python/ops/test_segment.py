"""Reductions by segment, and counting."""

import numpy as np
import tensorflow as tf
from oracle import Case, floats, ints, table
from samples import index

IDS = index(1, 1, 1, 3, 4, 4)
UNSORTED = index(4, 1, -1, 1, 4, 0)
ROWS = index(2, 0, 2, 1, 3, 3)
SPECIAL = np.float32([np.nan, 1, 2, -np.inf, 3, np.nan])
NO_WEIGHTS = np.float32([])

SORTED = [
    *(
        Case(f"Segment{name}", x, IDS)
        for name in ("Sum", "Mean", "Prod", "Min", "Max")
        for x in (floats(6, 2, 2), ints(6), SPECIAL, floats(6, 2, dtype=np.float16))
    ),
    Case("SegmentMean", floats(6, dtype=np.complex64), IDS.astype(np.int64)),
    Case("SegmentSum", floats(0, 2), index()),
    Case("SegmentSum", floats(3), index(1, 0, 1)).fails("not sorted"),
    Case("SegmentSum", floats(2), index(-1, 1)).fails("id -1"),
    Case("SegmentSum", floats(1), index(-1)).fails("id -1"),
    Case("SegmentSum", floats(3), index(0, 1)).fails("2 segment ids"),
]

SCATTERED = [
    *(
        Case(f"UnsortedSegment{name}", x, UNSORTED, 6)
        for name in ("Sum", "Prod", "Min", "Max")
        for x in (floats(6, 2), ints(6, dtype=np.int8), SPECIAL)
    ),
    Case("UnsortedSegmentSum", floats(2, 3, 2), UNSORTED.reshape(2, 3), np.int64(5)),
    Case("UnsortedSegmentSum", floats(2), np.int64(1), 2),
    Case("UnsortedSegmentMax", floats(0, 2), index(), 2),
    Case("UnsortedSegmentSum", floats(6), UNSORTED, 4).fails(r"index \[4\]"),
    Case("UnsortedSegmentSum", floats(5), UNSORTED, 5).fails("should have the shape"),
]

SPARSE = [
    *(Case(f"SparseSegment{name}", floats(4, 3), ROWS, IDS) for name in ("Sum", "Mean", "SqrtN")),
    *(
        Case(f"SparseSegment{name}WithNumSegments", floats(4, 3), ROWS.astype(np.int64), IDS, np.int32(7))
        for name in ("Sum", "Mean", "SqrtN")
    ),
    Case("SparseSegmentMean", floats(4, 3), index(), index()),
    Case("SparseSegmentSumWithNumSegments", floats(4, 3), index(), index(), 2),
    Case("SparseSegmentSumWithNumSegments", floats(4, 3), ROWS, IDS, 4).fails("id 4"),
    Case("SparseSegmentSum", floats(3, 3), ROWS, IDS).fails("index 3"),
]

COUNTS = [
    Case("Bincount", ints(3, 4, low=0), 6, NO_WEIGHTS),
    Case("Bincount", ints(3, 4, low=0), np.int32(12), ints(3, 4, dtype=np.int64)),
    Case("Bincount", index(1), 0, NO_WEIGHTS),
    Case("Bincount", index(-1), 2, NO_WEIGHTS).fails("cannot be -1"),
    Case("Bincount", index(1, 1), 2, floats(3)).fails("weights"),
    Case("DenseBincount", ints(3, 8, low=0), 5, floats(3, 8)),
    Case("DenseBincount", ints(3, 8, low=0), 5, NO_WEIGHTS, binary_output=True),
    Case("DenseBincount", ints(8, low=0, dtype=np.int64), np.int64(5), index()),
    Case("DenseBincount", ints(2, 0), 3, NO_WEIGHTS),
    Case("HistogramFixedWidth", floats(5, 9), [-1.0, 1.5], 7),
    Case("HistogramFixedWidth", np.arange(-2, 13, dtype=np.int32), index(0, 10), np.int32(5), dtype=tf.int64),
    *(
        Case("HistogramFixedWidth", np.linspace(0.1, 0.8, 71, dtype=dtype), dtype([0.1, 0.8]), 70)
        for dtype in (np.float32, np.float64)
    ),
    Case("HistogramFixedWidth", np.float32([np.inf, -np.inf]), [0.0, 1.0], 3),
    Case("HistogramFixedWidth", SPECIAL, [0.0, 1.0], 3).fails("NaN"),
    Case("HistogramFixedWidth", floats(2), [1.0, 1.0], 3).fails("range"),
]

test_op = table(SORTED + SCATTERED + SPARSE + COUNTS)
