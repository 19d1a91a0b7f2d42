import numpy as np
import tensorflow as tf
from oracle import Case, bfloat16, bools, const, floats, ints, table
from tensorflow.compiler.xla import xla_data_pb2

SIZES = {"a": 2, "b": 3, "c": 4, "d": 5, "e": 1, "z": 0}


def random_products():
    """Sizes on both sides of the kernel's tiles, with each operand transposed or not."""
    for i in range(16):
        m, k, n = ints(3, low=1, high=20) if i < 12 else ints(3, low=125, high=300)
        flip_a, flip_b = bool(i & 1), bool(i & 2)
        a, b = floats(*((k, m) if flip_a else (m, k))), floats(*((n, k) if flip_b else (k, n)))
        yield Case("MatMul", a, const(b) if bools() else b, transpose_a=flip_a, transpose_b=flip_b)


def einsum(equation):
    terms = equation.split("->")[0].split(",")
    return Case("Einsum", [floats(*(SIZES[label] for label in term)) for term in terms], equation=equation)


def dot(op, a, b, equation, summed, batch=((), ()), **attrs):
    """TensorFlow runs these ops through XLA alone, so the equal Einsum is the oracle."""
    numbers = xla_data_pb2.DotDimensionNumbers(
        lhs_contracting_dimensions=summed[0],
        rhs_contracting_dimensions=summed[1],
        lhs_batch_dimensions=batch[0],
        rhs_batch_dimensions=batch[1],
    )
    dtype = attrs.get("preferred_element_type", a.dtype)
    case = Case(op, a, b, dimension_numbers=numbers.SerializeToString(), precision_config="", **attrs)
    return case.like(lambda a, b: tf.einsum(equation, tf.cast(a, dtype), tf.cast(b, dtype))).ranked()


PRODUCTS = [
    *random_products(),
    *(
        Case("MatMul", floats(m, k), floats(k, n))
        for m, k, n in [(0, 2, 3), (2, 0, 3), (2, 3, 0), (1, 3000, 1)]
    ),
    *(
        Case("MatMul", floats(5, 3, dtype=t), floats(3, 9, dtype=t))
        for t in [np.float64, np.float16, bfloat16, np.complex64]
    ),
    Case("MatMul", ints(5, 3, high=2**30), ints(3, 2)),
    Case("MatMul", floats(2, 3), floats(2, 3)).fails("3 columns meet 2 rows"),
    Case("MatMul", floats(1, 2, 3), floats(3, 2)).fails(),
    Case("SparseMatMul", floats(2, 3), floats(4, 3, dtype=bfloat16), transpose_b=True).within(1e-2),
    Case("BatchMatMul", floats(2, 3, 4, 5), floats(2, 3, 5, 2)),
    Case("BatchMatMulV2", floats(2, 1, 4, 5), floats(3, 2, 5), adj_y=True),
    Case("BatchMatMulV2", floats(2, 3, 4), const(floats(4, 5))),
    Case("BatchMatMulV2", floats(0, 3, 4), floats(1, 4, 5)),
    Case(
        "BatchMatMulV2",
        floats(2, 3, 4, dtype=np.complex64),
        floats(5, 3, dtype=np.complex64),
        adj_x=True,
        adj_y=True,
    ),
    Case("BatchMatMulV2", floats(2, 3, 4), floats(3, 4, 5)).fails("broadcast"),
    Case("BatchMatMulV3", floats(2, 3, 4), floats(2, 4, 5), Tout=tf.float32),
    Case("BatchMatMulV3", ints(2, 3, 4, dtype=np.int8, high=127), ints(4, 5, dtype=np.int8), Tout=tf.int32),
]

EQUATIONS = ["ab,bc->ac", "ba,cb->ca", "abc,cd->abd", "abc,cde->abde", "abcd,cde->abe", "abcd,aecd->aceb"]
EQUATIONS += ["a,a->", "a,b->ba", "ab,ab->ab", ",a->a", "abc,dcb->da", "ab,cd->c", "az,zb->ab", "za,ab->zb"]
EQUATIONS += ["abc->cab", "abc->b", "bb->", "bb->b", "babcb->cb", "cca,ab->cb", "->"]

CONTRACTIONS = [
    *(einsum(equation) for equation in EQUATIONS),
    Case("Einsum", [floats(2, 3, 4), floats(4, 5)], equation="...a,ab->...b").ranked(),
    Case("Einsum", [floats(2, 1, 3, 4), floats(4, 5, 2)], equation="...ab,b...c->c...a").ranked(),
    Case("Einsum", [floats(3, 2, 3)], equation="a...a->...").ranked(),
    Case("Einsum", [floats(2, 3), floats(4, 2)], equation="ab,bc->ac").fails(),
    Case("Einsum", [floats(2, 3)], equation="aa->a").fails(),
    Case("Einsum", [floats(2, 3)], equation="abc->a").fails(),
    dot("XlaDot", floats(2, 3), floats(3, 4), "ab,bc->ac", ([1], [0])),
    dot(
        "XlaDotV2",
        floats(4, 2, 3, 5),
        floats(3, 6, 4, 2),
        "cabd,beca->ade",
        ([2, 0], [0, 2]),
        ([1], [3]),
        preferred_element_type=tf.float32,
    ),
    dot(
        "XlaDotV2",
        ints(2, 9, dtype=np.int8),
        ints(9, dtype=np.int8),
        "ab,b->a",
        ([1], [0]),
        preferred_element_type=tf.int32,
    ),
    Case("XlaEinsum", floats(2, 3), floats(3, 4), equation="ab,bc->ac").like(tf.matmul),
]

test_op = table(PRODUCTS + CONTRACTIONS)
