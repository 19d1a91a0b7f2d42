import numpy as np
import tensorflow as tf
from oracle import Case, bools, const, floats, ints, load, table

ARITHMETIC = ["Sum", "Mean", "Prod", "EuclideanNorm"]
NUMERIC = [*ARITHMETIC, "Min", "Max"]
NO_AXES = const([], np.int32)
UNUSUAL = np.float32([[1, np.nan, 3], [np.nan, 2, 1], [-np.inf] * 3, [2, np.inf, np.inf], [np.nan] * 3])


def random_reductions():
    for i in range(24):
        shape = ints(4, low=1, high=6)
        axes = np.flatnonzero(bools(4)).astype(np.int32) - 4 * (i % 2)
        yield Case(NUMERIC[i % 6], floats(*shape), const(axes) if i % 5 else axes, keep_dims=bool(bools()))


def asserting(condition, *data, **attrs):
    with tf.control_dependencies([tf.raw_ops.Assert(condition=condition, data=data, **attrs)]):
        return tf.identity(data[-1])


def printing(x):
    with tf.control_dependencies([tf.raw_ops.PrintV2(input="", end="")]):
        return tf.raw_ops.Print(input=x, data=[x], first_n=0)


REDUCTIONS = [
    *random_reductions(),
    *(Case(op, ints(3, 4, dtype=t), 1) for op in NUMERIC for t in [np.int32, np.int64, np.int8]),
    *(
        Case(op, floats(3, 4, dtype=t), 0)
        for op in ARITHMETIC
        for t in [np.float64, np.float16, np.complex64]
    ),
    *(Case(op, x, 0) for op in NUMERIC for x in [floats(0, 2), ints(0, 2), floats(2, 0)]),
    *(Case(op, UNUSUAL, axis) for op in NUMERIC for axis in [0, 1]),
    *(Case(op, floats(2, 3), NO_AXES) for op in ["Sum", "Mean", "Max"]),
    *(
        Case(op, bools(*shape), axes)
        for op in ["All", "Any"]
        for shape, axes in [((6, 2), 1), ((2, 0), [0, 1])]
    ),
    Case("Min", ints(0, dtype=np.uint8), 0),
    Case("Max", floats(0, dtype=np.float16), 0),
    Case("Sum", floats(), NO_AXES),
    Case("Sum", floats(2, 3), np.int64(-1)),
    Case("Mean", floats(3, 90, 200), [1]),
    Case("Mean", np.int32([2**31 - 1] * 3), 0),
    Case("Sum", floats(2, 3), [2]).fails("axis 2 is out of range"),
    *(Case("L2Loss", floats(*shape)) for shape in [(), (0,), (3, 4)]),
]

SEARCHES = [
    *(Case(op, ints(3, 9, 4, low=0, high=3), axis) for op in ["ArgMin", "ArgMax"] for axis in [0, 1, -1]),
    *(Case(op, UNUSUAL, 1) for op in ["ArgMin", "ArgMax"]),
    Case("ArgMax", floats(5), np.int64(0), output_type=tf.int32),
    Case("ArgMax", bools(4, 5), 1),
    Case("ArgMin", floats(0, 3), 1),
    Case("ArgMax", floats(3, 0), 1).fails("no elements"),
    Case("ArgMax", floats(3), np.int32(1)).fails("out of range"),
]

SCANS = [
    *(
        Case(op, floats(2, 4, 3), axis, exclusive=exclusive, reverse=reverse)
        for op in ["Cumsum", "Cumprod", "CumulativeLogsumexp"]
        for axis, exclusive, reverse in [
            (1, False, False),
            (-1, True, False),
            (0, False, True),
            (1, True, True),
        ]
    ),
    Case("Cumsum", ints(9), np.int64(0)),
    Case("Cumsum", floats(5000, low=0), 0).within(0),
    Case("Cumprod", floats(4, dtype=np.complex64), 0),
    Case("Cumsum", floats(0, 2), 0),
    Case("CumulativeLogsumexp", np.float32([-np.inf, -np.inf, 1, 200]), 0),
    Case("Cumsum", floats(2), 1).fails("out of range"),
]

SOFTMAX = [
    *(
        Case(op, x)
        for op in ["Softmax", "LogSoftmax"]
        for x in [
            floats(7),
            floats(2, 3, 1001),
            floats(4, 5, low=-500, high=500),
            floats(3, 4, dtype=np.float64),
            floats(3, 4, dtype=np.float16),
            floats(0, 3),
            floats(3, 0),
            UNUSUAL,
            np.float32([0, -np.inf, 1]),
        ]
    ),
    Case("Softmax", floats()).fails("scalar"),
    Case("SoftmaxCrossEntropyWithLogits", floats(3, 5), floats(3, 5, low=0)),
    Case("SoftmaxCrossEntropyWithLogits", floats(1, 5), floats(3, 5, low=0)),
    Case("SoftmaxCrossEntropyWithLogits", floats(3, 1), floats(1, 5, low=0)),
    Case("SparseSoftmaxCrossEntropyWithLogits", floats(3, 5), np.int32([4, 0, 2])),
    Case("SparseSoftmaxCrossEntropyWithLogits", floats(0, 5), ints(0, dtype=np.int64)),
    Case("SparseSoftmaxCrossEntropyWithLogits", floats(2, 5), np.int64([1, 5])).fails("5"),
]

CHECKS = [
    Case(asserting, np.True_, "never shown", floats(2)),
    Case(asserting, np.False_, "x is\n", np.float32([1.5, 2, 3, 4])).fails(
        r"failed: \[x is\\.*\] \[1.5 2 3...\]"
    ),
    Case(asserting, False, np.int64([1, 2, 3, 4]), summarize=-1).fails(r"\[1 2 3 4\]"),
    *(Case(op, floats(2, 3), message="") for op in ["CheckNumerics", "CheckNumericsV2"]),
    Case("CheckNumerics", UNUSUAL, message="the logits").fails("the logits: .*NaN"),
    *(Case("ToBool", x) for x in [np.float32(0), np.int32(2), np.False_, np.int32([0]), floats(0, 2)]),
    *(Case("ToBool", np.array(text, object)) for text in [b"", b"0"]),
    Case(printing, floats(2)),
]

test_op = table(REDUCTIONS + SEARCHES + SCANS + SOFTMAX + CHECKS)


def test_long_sums_are_exact_to_the_last_digit():
    x = floats(200_000, 2, low=0)
    for axes in [(0,), (0, 1)]:
        model, feed = load(Case("Sum", x, list(axes)))
        np.testing.assert_allclose(model.run(feed)["output0"], x.sum(axes, np.float64), rtol=1e-7)
