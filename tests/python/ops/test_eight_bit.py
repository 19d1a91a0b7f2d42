"""The ops of TensorFlow 1's eight-bit graphs. Their integers must be TensorFlow's exactly."""

import numpy as np
import tensorflow as tf
from oracle import Case, const, ints, table

BOUNDS = [np.float32(pair) for pair in [(-3.1, 2.7), (0, 6), (-0.4, 11.3), (0.5, 4)]]
PAIRS = list(zip(BOUNDS, BOUNDS[1:] + BOUNDS[:1], strict=True))
WIDE = np.float32([-7e4, 7e4])


def levels(*shape):
    return ints(*shape, dtype=np.uint8, low=0, high=256).view(tf.quint8.as_numpy_dtype)


def sums(*shape):
    return ints(*shape, low=-90000, high=150000).view(tf.qint32.as_numpy_dtype)


def conv(a, b, stride, padding):
    strides = [1, stride, stride, 1]
    return Case(
        "QuantizedConv2D", levels(2, 7, 6, 3), levels(3, 2, 3, 4), *a, *b, strides=strides, padding=padding
    )


def concat(*bounds):
    lows, highs = map(list, zip(*bounds, strict=True))
    return Case("QuantizedConcat", 1, [levels(40, 3) for _ in bounds], lows, highs)


CASES = [
    *(conv(a, b, *window) for a, b in PAIRS for window in [(1, "SAME"), (2, "VALID")]),
    *(Case("QuantizedMatMul", levels(3, 50), levels(50, 4), *a, *b) for a, b in PAIRS),
    Case(
        "QuantizedMatMul",
        levels(5, 3),
        levels(4, 5),
        *BOUNDS[0],
        *BOUNDS[1],
        transpose_a=True,
        transpose_b=True,
    ),
    *(
        Case(op, levels(*x), levels(*y), *a, *b)
        for op in ["QuantizedAdd", "QuantizedMul"]
        for (a, b), (x, y) in zip(
            PAIRS, [([9, 8], [9, 8]), ([9, 8], [8]), ([9, 8], [1]), ([1], [70])], strict=True
        )
    ),
    *(Case("QuantizedBiasAdd", levels(30, 8), levels(8), *a, *b, out_type=tf.qint32) for a, b in PAIRS),
    *(Case(op, levels(99), *a) for op in ["QuantizedRelu", "QuantizedRelu6"] for a in BOUNDS),
    *(
        Case(op, levels(2, 7, 6, 3), *BOUNDS[0], ksize=[1, 3, 3, 1], strides=[1, 2, 1, 1], padding=padding)
        for op in ["QuantizedMaxPool", "QuantizedAvgPool"]
        for padding in ["SAME", "VALID"]
    ),
    concat(*BOUNDS),
    concat(BOUNDS[1], BOUNDS[3]),
    Case("QuantizedReshape", levels(2, 3), const([-1]), *BOUNDS[0]),
    Case("RequantizationRange", sums(99), *WIDE),
    *(Case("Requantize", sums(999), *WIDE, *a, out_type=tf.quint8) for a in BOUNDS[:3]),
    Case("Requantize", sums(9), *WIDE, *BOUNDS[3], out_type=tf.quint8).fails("at most zero"),
    Case("QuantizeDownAndShrinkRange", sums(999), *WIDE, out_type=tf.quint8),
]

test_op = table(CASES)
