import numpy as np
import tensorflow as tf
from oracle import Case, bfloat16, const, floats, ints, table


def window(size, strides, padding="SAME", name="ksize"):
    return {name: [1, *size, 1], "strides": [1, *strides, 1], "padding": padding}


IMAGE, VOLUME = floats(2, 7, 8, 11), floats(1, 5, 6, 4, 2)
WINDOWS = [
    window((3, 2), (2, 1)),
    window((2, 3), (2, 3), "VALID"),
    window((1, 1), (3, 2)),
    window((9, 20), (1, 2)),
]
ACROSS = {"ksize": [1, 1, 1, 3], "strides": [1, 1, 1, 3], "padding": "VALID"}

CASES = [
    *(Case(op, IMAGE, **attrs) for op in ("MaxPool", "AvgPool") for attrs in WINDOWS),
    *(Case(op, IMAGE, **WINDOWS[0]).channels_first() for op in ("MaxPool", "AvgPool")),
    *(Case(op, floats(0, 4, 4, 2), **WINDOWS[0]) for op in ("MaxPool", "AvgPool")),
    *(
        Case(op, floats(1, 4, 5, 2, dtype=dtype), **WINDOWS[0])
        for op in ("MaxPool", "AvgPool")
        for dtype in (np.float64, np.float16, bfloat16)
    ),
    *(
        Case("MaxPool", ints(1, 4, 5, 2, dtype=dtype), **WINDOWS[0])
        for dtype in (np.int8, np.uint8, np.int64)
    ),
    Case(
        "MaxPool",
        np.float32([np.nan, 1, 2, np.nan, -np.inf, -np.inf]).reshape(1, 1, 6, 1),
        **window((1, 2), (1, 2)),
    ),
    Case(
        "MaxPool",
        floats(1, 5, 5, 2, high=-1),
        **window((3, 3), (2, 2), "EXPLICIT"),
        explicit_paddings=[0, 0, 1, 2, 0, 1, 0, 0],
    ).like(
        lambda x: tf.nn.max_pool2d(
            tf.pad(x, [[0, 0], [1, 2], [0, 1], [0, 0]], constant_values=-9), 3, 2, "VALID"
        )
    ),
    Case("MaxPool", floats(2, 3, 2, 6), **ACROSS),
    Case("MaxPool", IMAGE, **window((0, 2), (1, 1))).fails("size"),
    Case("AvgPool", IMAGE, **window((9, 2), (1, 1), "VALID")).fails("does not fit"),
    Case("MaxPoolV2", IMAGE, [1, 3, 2, 1], [1, 2, 2, 1], padding="SAME"),
    Case("MaxPoolV2", IMAGE, np.int32([1, 3, 2, 1]), [1, 2, 2, 1], padding="SAME").refused("ksize"),
    *(
        case
        for op in ("MaxPool3D", "AvgPool3D")
        for case in (
            Case(op, VOLUME, **window((2, 3, 3), (2, 1, 2))),
            Case(op, VOLUME, **window((2, 3, 2), (1, 2, 2), "VALID")).channels_first(),
        )
    ),
    Case("MaxPoolWithArgmax", IMAGE, **WINDOWS[0]),
    Case("MaxPoolWithArgmax", ints(2, 5, 6, 2, low=0, high=3), **WINDOWS[1], include_batch_in_index=True),
    Case("ExtractImagePatches", IMAGE, **window((3, 2), (2, 1), name="ksizes"), rates=[1, 1, 1, 1]),
    Case(
        "ExtractImagePatches", ints(1, 8, 8, 2), **window((2, 3), (1, 2), name="ksizes"), rates=[1, 3, 2, 1]
    ),
    Case("ExtractImagePatches", IMAGE, **window((2, 2), (3, 1), "VALID", "ksizes"), rates=[1, 2, 2, 1]),
    Case("ExtractVolumePatches", VOLUME, **window((2, 3, 2), (2, 1, 2), name="ksizes")),
    Case("Dilation2D", IMAGE, floats(3, 2, 11), strides=[1, 2, 1, 1], rates=[1, 1, 3, 1], padding="SAME"),
    *(
        Case(
            "Dilation2D",
            ints(1, 5, 5, 2, dtype=dtype),
            const(ints(2, 2, 2, dtype=dtype)),
            strides=[1] * 4,
            rates=[1, 2, 1, 1],
            padding="VALID",
        )
        for dtype in (np.int32, np.uint8)
    ),
]

test_op = table(CASES)
