import numpy as np
import tensorflow as tf
from oracle import Case, bfloat16, bools, const, floats, ints, table

SPECIAL = np.float32([0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2.5, -2.5, 7, -7, 1e-6, np.inf, -np.inf, np.nan])
EXTREME = np.float32([-200, -90, -20, 20, 90, 200])
INT32 = np.iinfo(np.int32)
SIGNED = [np.int8, np.int16, np.int32, np.int64]
UNSIGNED = [np.uint8, np.uint16, np.uint32, np.uint64]
FLOATS = [np.float32, np.float64, np.float16, bfloat16]
WORDS = np.array([b"a", b"", b"bc"], object)

ANALYTIC = ["Neg", "Sign", "Square", "Sqrt", "Rsqrt", "Reciprocal", "Inv", "Exp", "Expm1", "Log", "Log1p"]
ANALYTIC += ["Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh"]
ANALYTIC += ["Sigmoid"]
REAL = ["Abs", "Erf", "Erfc", "Floor", "Ceil", "Round", "Rint", "IsNan", "IsInf", "IsFinite"]
ACTIVATIONS = ["Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign"]
ARITHMETIC = ["Add", "AddV2", "Sub", "Mul", "Div", "RealDiv", "Pow", "SquaredDifference", "Equal", "NotEqual"]
GUARDED = ["DivNoNan", "MulNoNan", "Xdivy", "Xlogy", "Xlog1py"]
DIVISIONS = ["FloorDiv", "TruncateDiv", "Mod", "TruncateMod", "FloorMod"]
ORDERED = ["Minimum", "Maximum", "Less", "LessEqual", "Greater", "GreaterEqual"]
BITWISE = ["BitwiseAnd", "BitwiseOr", "BitwiseXor", "LeftShift", "RightShift"]


def complexes(*shape, dtype=np.complex64):
    return floats(*shape, dtype=dtype)


def pack_bits(bits):
    return tf.numpy_function(lambda array: np.packbits(array, -1), [bits], tf.uint8)


def broadcasting_cases():
    """Random pairs of shapes, with a 1 or nothing in place of some dimensions."""
    for _ in range(12):
        shape = ints(4, low=1, high=5)
        a, b = (np.where(bools(4), shape, 1)[ints(low=0, high=3) :] for _ in range(2))
        yield Case("Sub", floats(*a), floats(*b))


UNARY = [
    *(Case(op, np.append(floats(40), SPECIAL)) for op in ANALYTIC + REAL + ACTIVATIONS),
    *(Case(op, floats(2, 5, dtype=np.float64)).within(1e-7) for op in ANALYTIC + REAL + ACTIVATIONS),
    *(Case(op, complexes(7)) for op in [*ANALYTIC, "ComplexAbs", "Real", "Imag", "Angle", "Conj"]),
    *(Case(op, EXTREME) for op in [*ACTIVATIONS, "Sigmoid", "Tanh", "Exp", "Erf"]),
    *(Case(op, floats(9, dtype=t)) for op in ["Exp", "Relu6", "LeakyRelu", "Round"] for t in FLOATS[2:]),
    *(
        Case(op, ints(9, dtype=t))
        for op in ["Abs", "Neg", "Sign", "Square", "Relu", "Relu6"]
        for t in SIGNED[::2]
    ),
    Case("Abs", np.int32([INT32.min, INT32.max])),
    Case("Round", ints(3)),
    Case("Relu", ints(9, dtype=np.uint8)),
    Case("LeakyRelu", floats(9), alpha=1.7),
    Case("LeakyRelu", floats(9), alpha=-0.3),
    Case("Tanh", floats(0, 3)),
    Case("Tanh", floats()),
    Case("Sigmoid", floats(300, 200)),
    Case("ComplexAbs", complexes(4, dtype=np.complex128), Tout=tf.float64),
    Case("Sign", np.complex64([0, 3 - 4j])),
    Case("LogicalNot", bools(2, 3)),
    *(Case(op, ints(9, dtype=t)) for op in ["Invert", "PopulationCount"] for t in SIGNED + UNSIGNED[::3]),
]

BINARY = [
    *(
        Case(op, floats(3, 1, 4), floats(2, 1))
        for op in [*ARITHMETIC, *GUARDED, *DIVISIONS, *ORDERED, "Atan2"]
    ),
    *(Case(op, SPECIAL[:, None], SPECIAL) for op in [*ARITHMETIC, *GUARDED, *DIVISIONS, *ORDERED, "Atan2"]),
    *(Case(op, complexes(2, 3), complexes(3)) for op in ARITHMETIC + GUARDED),
    *(
        Case(op, ints(20, 1), np.int32([-3, -1, 1, 4]))
        for op in [*DIVISIONS, *ORDERED, "Div", "Mul", "Equal"]
    ),
    *(
        Case(op, floats(9, dtype=t), floats(9, dtype=t))
        for op in ["AddV2", "FloorDiv", "Less"]
        for t in FLOATS[1:]
    ),
    *(
        Case(op, ints(9, dtype=t, low=-120, high=120), ints(9, dtype=t, low=1, high=120))
        for op in ["Mul", "FloorDiv", "Less"]
        for t in SIGNED + UNSIGNED
    ),
    *(
        Case(op, ints(30, dtype=t), ints(30, dtype=t, high=70))
        for op in BITWISE
        for t in [*SIGNED[::2], *UNSIGNED[2:]]
    ),
    *(Case(op, bools(4, 1), bools(5)) for op in ["LogicalAnd", "LogicalOr", "Equal", "NotEqual"]),
    *(Case(op, WORDS[:, None], WORDS) for op in ["Add", "Equal", "NotEqual"]),
    *broadcasting_cases(),
    Case("Mul", floats(70, 1, 31), floats(29, 1)),
    Case("AddV2", floats(0, 3), floats(3)),
    Case("AddV2", floats(2, 1), floats(0)),
    Case("AddV2", floats(), floats()),
    Case("AddV2", np.int64([2**62 + 1]), np.int64(1)),
    Case("AddV2", floats(2, 3), floats(2)).fails("cannot be broadcast"),
    Case("Equal", const(ints(2)), const(ints(3)), incompatible_shape_error=False),
    Case("NotEqual", const(ints(2)), const(ints(3)), incompatible_shape_error=False),
    Case("Equal", ints(2, 1), ints(3), incompatible_shape_error=False),
    Case("FloorMod", np.int32([INT32.min]), -1),
    Case("FloorDiv", np.int32([INT32.min]), -1),
    *(Case(op, ints(3), np.int32([1, 0, 1])).fails("divided by zero") for op in [*DIVISIONS, "Div"]),
    Case("Pow", ints(9), ints(9, low=0, high=20)),
    Case("Pow", ints(2), np.int32([1, -1])).fails("negative power"),
    Case("NextAfter", floats(5), floats(5)).within(0),
    Case("Complex", floats(2, 1), floats(3)),
    Case("Complex", floats(3, dtype=np.float64), floats(3, dtype=np.float64), Tout=tf.complex128),
    Case("ApproximateEqual", np.float32([1, 1, 1]), np.float32([1, 1.25, 1.5]), tolerance=0.25),
    Case("ApproximateEqual", np.float32([1, 1]), np.float32([1.000001, 1.001])),
]

COMPOSED = [
    Case("AddN", [floats(2, 3), floats(2, 3), const(floats(2, 3))]),
    Case("AddN", [ints(2)]),
    Case(lambda a, b: tf.raw_ops.AccumulateNV2(inputs=[a, b], shape=[2]), floats(2), floats(2)).like(tf.add),
    Case("ClipByValue", SPECIAL, -1.0, 2.0),
    Case("ClipByValue", ints(9), ints(9), ints(9)),
    Case("BiasAdd", floats(2, 3, 4, 5), floats(5)),
    Case("BiasAdd", ints(2, 3), const(ints(3))),
    *(Case("BiasAdd", floats(2, *[3] * n), floats(3), data_format="NCHW") for n in [1, 2, 3, 4]),
    Case("BiasAdd", floats(2, 3), floats(2)).fails("cannot be broadcast"),
    Case("BiasAddV1", floats(2, 3), floats(3)),
    *(Case("Select", bools(*shape), floats(3, 3, 3), floats(3, 3, 3)) for shape in [(), (3,), (3, 3, 3)]),
    Case("Select", bools(3), WORDS, WORDS[::-1]),
    Case("Select", bools(0), floats(0, 2), floats(0, 2)),
    *(
        Case("SelectV2", bools(3, 1), ints(4, dtype=t), ints(2, 1, 1, dtype=t))
        for t in [np.int8, np.float16, np.int32, np.float64, np.complex128]
    ),
    Case("Cross", floats(2, 4, 3), floats(2, 4, 3)),
    Case("Cross", ints(3), ints(3)),
    Case("Cross", floats(4), floats(4)).fails("3 elements"),
    Case("Greater", floats(2, 16), 0.25)
    .renamed("CompareAndBitpack")
    .like(lambda x, limit: pack_bits(x > limit)),
    Case("LogicalOr", bools(8), True).renamed("CompareAndBitpack").like(lambda x, _: pack_bits(x)),
]

CASTS = [
    *(
        Case("Cast", floats(9, low=0, high=100).astype(source), DstT=tf.as_dtype(target))
        for source in [np.float32, bfloat16, np.int64, np.uint8, bool, np.complex64]
        for target in [np.float64, np.float16, np.int32, np.uint16, np.complex128]
    ),
    *(Case("Cast", SPECIAL, DstT=t).within(0) for t in [tf.bool, tf.float16, tf.bfloat16]),
    Case("Cast", floats(20, low=-100, high=100), DstT=tf.int8),
    Case("Cast", ints(9, low=-1000, high=1000), DstT=tf.uint8),
    *(
        Case("Cast", np.append(floats(20, dtype=source), source(np.nan)), DstT=target, Truncate=True).within(
            0
        )
        for source, target in [(np.float32, tf.bfloat16), (np.float32, tf.float16), (np.float64, tf.float32)]
    ),
    Case("Bitcast", floats(2, 3), type=tf.int32),
    Case("Bitcast", floats(2, 3), type=tf.uint8),
    Case("Bitcast", floats(), type=tf.int16),
    Case("Bitcast", ints(0, 2), type=tf.int64),
    Case("Bitcast", ints(3, 4, dtype=np.int16), type=tf.int64),
    Case("Bitcast", ints(3, 3), type=tf.int64).fails("last dimension of 2"),
]

SEQUENCES = [
    *(Case("Range", *np.int32(bounds)) for bounds in [(0, 5, 1), (3, 18, 4), (5, -4, -3), (2, 2, 1)]),
    Case("Range", *np.int64([2**60, 2**60 + 5, 2])),
    Case("Range", *np.int32([INT32.min, INT32.max, 2**30])),
    *(
        Case("Range", *np.float32(bounds))
        for bounds in [(0, 1, 0.1), (1, 1.3, 0.1), (0.1, 0.7, 0.2), (2, -1, -0.7)]
    ),
    Case("Range", *np.float32([0.3, 300, 0.1])).within(0),
    Case("Range", *np.float64([1, 1.3, 0.1])),
    Case("Range", 0, 7, 2),
    Case("Range", *np.int32([0, 5, 0])).fails("cannot be 0"),
    Case("Range", *np.int32([5, 0, 1])).fails("cannot go from 5 to 0"),
    Case("Range", *np.float32([0, 1e30, 1e-5])).fails("too long"),
    *(Case("LinSpace", floats(), floats(), np.int32(count)) for count in [1, 2, 50]),
    Case("LinSpace", floats(), floats(), np.int32(0)).fails("must be positive"),
]

test_op = table(UNARY + BINARY + COMPOSED + CASTS + SEQUENCES)
