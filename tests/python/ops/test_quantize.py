import numpy as np
import tensorflow as tf
from oracle import Case, const, floats, ints, table

# Multiples of 1/8 put many values exactly between two levels.
X = np.concatenate([floats(40, 3, low=-8, high=8), ints(40, 3, dtype=np.float32, low=-64, high=64) / 8])
LOW, HIGH = np.float32([-3.1, 0, -8]), np.float32([2.7, 6, 7.9375])
MODES = ["MIN_COMBINED", "MIN_FIRST", "SCALED"]
TYPES = [tf.quint8, tf.qint8, tf.quint16, tf.qint16]
RANGES = [(-3.1, 2.7), (0.0, 6.0), (0.5, 4.0), (-5.0, -1.0), (-16.0, 15.875)]


def levels(dtype):
    plain = np.dtype(dtype.as_numpy_dtype)[0]
    return ints(9, 3, dtype=plain, low=np.iinfo(plain).min, high=np.iinfo(plain).max).view(
        dtype.as_numpy_dtype
    )


FAKE = [
    Case("FakeQuantWithMinMaxArgs", X),
    *(Case("FakeQuantWithMinMaxArgs", X, min=low, max=high) for low, high in RANGES),
    *(Case("FakeQuantWithMinMaxVars", X, *np.float32(bounds)) for bounds in [*RANGES, (0, 0)]),
    Case("FakeQuantWithMinMaxVars", X, -1.0, 1.0, num_bits=3, narrow_range=True),
    Case("FakeQuantWithMinMaxVarsPerChannel", X, LOW, HIGH, num_bits=16),
    Case("FakeQuantWithMinMaxVarsPerChannel", X, const(LOW), const([1.0, 0.0, 2.0])),
    Case("FakeQuantWithMinMaxArgs", X, min=1.0, max=1.0).fails("less than"),
    Case("FakeQuantWithMinMaxArgs", X, num_bits=17).fails("num_bits"),
]

ROUND_TRIPS = [
    Case("QuantizeAndDequantize", X),
    Case("QuantizeAndDequantize", X, range_given=True, input_min=-1.0, input_max=3.0, num_bits=5),
    *(
        Case("QuantizeAndDequantizeV2", X, *np.float32(bounds), range_given=True, round_mode=mode)
        for bounds in RANGES
        for mode in ["HALF_TO_EVEN", "HALF_UP"]
    ),
    Case("QuantizeAndDequantizeV2", abs(X), 0.0, 0.0, signed_input=False),
    Case("QuantizeAndDequantizeV2", np.zeros(3, np.float32), 0.0, 0.0),
    Case("QuantizeAndDequantizeV2", floats(2, 3, 4), LOW, HIGH, axis=1, narrow_range=True),
    Case("QuantizeAndDequantizeV2", X, 1.0, -1.0, range_given=True).fails("above the maximum"),
    Case("QuantizeAndDequantizeV3", X.astype(np.float64), np.float64(-2), np.float64(3), np.int32(4)),
    Case("QuantizeAndDequantizeV3", X, -2.0, 3.0, np.int32(0)).fails("num_bits"),
    Case("QuantizeAndDequantizeV3", X.T, LOW, HIGH, 8, axis=0),
    Case("QuantizeAndDequantizeV4", X, -2.0, 3.0, range_given=True),
]

ENCODINGS = [
    *(
        Case("QuantizeV2", X, *np.float32(RANGES[i]), T=t, mode=mode)
        for i, t in enumerate(TYPES)
        for mode in MODES
    ),
    *(Case("QuantizeV2", X, -16.0, 15.875, T=t, mode=mode) for t in TYPES[:2] for mode in MODES),
    *(Case("QuantizeV2", X, LOW, HIGH, T=tf.qint8, mode=mode, axis=1) for mode in MODES[::2]),
    Case(
        "QuantizeV2",
        X,
        -16.0,
        15.875,
        T=tf.qint8,
        mode="SCALED",
        round_mode="HALF_TO_EVEN",
        narrow_range=True,
    ),
    Case("QuantizeV2", X, 0.0, 0.0, T=tf.quint8),
    Case("QuantizeV2", X, -9.0, 9.0, T=tf.qint32, mode="MIN_FIRST"),
    *(
        Case("Dequantize", const(levels(t)), *np.float32(RANGES[0]), mode=mode)
        for t in [*TYPES, tf.qint32]
        for mode in MODES
    ),
    *(
        Case(tf.quantization.dequantize, levels(tf.qint8), LOW, HIGH, mode=mode, axis=1, narrow_range=True)
        for mode in MODES[::2]
    ),
    Case("Dequantize", levels(tf.quint8), 2.0, 2.0, mode="MIN_FIRST"),
    Case("Dequantize", levels(tf.quint8), -1.0, 2.0, dtype=tf.bfloat16),
]

BUCKETS = [
    *(
        Case("Bucketize", x, boundaries=[-1.0, 0.0, 0.0, 2.5])
        for x in [X, ints(9), np.float64([np.nan, 2.5]), floats(0)]
    ),
    Case("Bucketize", floats(2), boundaries=[]),
    Case("Bucketize", floats(2), boundaries=[1.0, 0.0]).fails("not sorted"),
]

test_op = table(FAKE + ROUND_TRIPS + ENCODINGS + BUCKETS)
