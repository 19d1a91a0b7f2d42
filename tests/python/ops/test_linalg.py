import numpy as np
import tensorflow as tf
from oracle import Case, floats, table

TYPES = [np.float32, np.float64, np.complex64]
SINGULAR = np.float32([[1, 2], [2, 4]])
EDGES = np.float32([-2, -0.5, 0, 0.5, 1, 2, 30, np.nan])
BESSEL = [
    f"Bessel{kind}" for kind in ["I0", "I0e", "I1", "I1e", "J0", "J1", "K0", "K0e", "K1", "K1e", "Y0", "Y1"]
]


def regular(*shape, dtype=np.float32):
    """Well-conditioned square matrices that need pivoting."""
    size = shape[-1]
    return floats(*shape, size, dtype=dtype) + (2 * size * np.eye(size)[::-1]).astype(dtype)


def positive_definite(*shape, dtype=np.float32):
    a = regular(*shape, dtype=dtype)
    return a @ a.conj().swapaxes(-1, -2)


def svd_product(a):
    s, u, v = tf.raw_ops.Svd(input=a)
    return s, tf.matmul(u * s, v, adjoint_b=True)


def eigen_product(a):
    values, vectors = tf.raw_ops.SelfAdjointEigV2(input=a)
    return values, tf.matmul(vectors * values, vectors, adjoint_b=True)


SYSTEMS = [
    *(
        Case("MatrixInverse", regular(2, 3, 4, dtype=t), adjoint=adjoint)
        for t in TYPES
        for adjoint in [False, True]
    ),
    *(
        Case("MatrixSolve", regular(2, 4, dtype=t), floats(2, 4, 3, dtype=t), adjoint=t is np.complex64)
        for t in TYPES
    ),
    *(
        Case(
            "MatrixTriangularSolve",
            positive_definite(2, 1, 4, dtype=t),
            floats(3, 4, 2, dtype=t),
            lower=lower,
            adjoint=adjoint,
        )
        for t in [np.float32, np.complex64]
        for lower in [False, True]
        for adjoint in [False, True]
    ),
    *(
        Case(
            "MatrixSolveLs", floats(2, m, n, dtype=t), floats(2, m, 2, dtype=t), np.float64(l2), fast=fast
        ).within(1e-4)
        for m, n, t in [(6, 3, np.float32), (3, 6, np.float64)]
        for l2, fast in [(0, True), (0.5, True), (0.5, False)]
    ),
    Case("MatrixSolveLs", SINGULAR, floats(2, 1), np.float64(0), fast=False),
    Case("MatrixInverse", regular(40)).within(1e-4),
    *(Case("MatrixInverse", floats(*shape)) for shape in [(0, 0), (0, 2, 2)]),
    Case("MatrixSolve", regular(3), floats(3, 0)),
    Case("MatrixInverse", SINGULAR).fails("not invertible"),
    Case("MatrixInverse", floats(2, 3)).fails("not square"),
    Case("MatrixInverse", floats(2)).fails("matrices"),
    Case("MatrixTriangularSolve", np.float32([[1, 0], [2, 0]]), np.float32([[1], [3]])),
    Case("MatrixSolve", SINGULAR, floats(2, 1)).fails("not invertible"),
    Case("MatrixSolve", regular(3), floats(2, 1)).fails("rows"),
    *(
        Case(op, a)
        for op in ["MatrixDeterminant", "LogMatrixDeterminant"]
        for a in [*(regular(2, 3, dtype=t) for t in TYPES), SINGULAR, floats(2, 0, 0)]
    ),
]

DECOMPOSITIONS = [
    *(Case("Cholesky", np.tril(positive_definite(2, 4, dtype=t))) for t in TYPES),
    Case(lambda a: tf.linalg.band_part(tf.linalg.cholesky(a), -1, 0), np.float32([[1, 2], [2, 1]])),
    *(Case("Lu", floats(2, 5, 5, dtype=t)) for t in TYPES),
    Case("Lu", floats(3, 3), output_idx_type=tf.int64),
    Case("Lu", floats(2, 0, 0)),
    Case("Lu", SINGULAR).fails("not invertible"),
    *(
        Case(op, floats(*shape, dtype=t), full_matrices=full).within(1e-4)
        for op in ["Qr", "Svd"]
        for shape, t in [
            ((2, 5, 3), np.float32),
            ((3, 5), np.float64),
            ((4, 4), np.float32),
            ((0, 2, 3), np.float32),
        ]
        for full in [False, True]
    ),
    Case("Svd", floats(2, 3, 4), compute_uv=False).outputs(0),
    Case("Svd", floats(20, 20, dtype=np.float64)),
    Case(svd_product, floats(30, 20)).within(1e-4),
    Case("Svd", np.float32([[1, np.nan], [2, 3]])).outputs(0),
    Case("SelfAdjointEigV2", floats(2, 4, 4, dtype=np.float64)),
    Case("SelfAdjointEigV2", floats(3, 3), compute_v=False).outputs(0),
    Case(eigen_product, positive_definite(4)).within(1e-4),
    *(Case(op, regular(2, dtype=np.complex64)).refused("real") for op in ["Qr", "Svd", "SelfAdjointEigV2"]),
]

# The names that these ops had until 2016.
OLD_NAMES = [
    Case("BatchMatrixInverse", regular(2, 3)),
    Case("BatchMatrixDeterminant", regular(2, 3)),
    Case("BatchMatrixSolve", regular(2, 3), floats(2, 3, 1)),
    Case("BatchMatrixTriangularSolve", positive_definite(2, 3), floats(2, 3, 1)),
    Case("BatchMatrixSolveLs", regular(2, 3), floats(2, 3, 1), np.float64(0.1)),
    Case("BatchCholesky", positive_definite(2, 3)),
    Case("BatchSvd", regular(2, 3)).outputs(0),
    Case("BatchSelfAdjointEigV2", positive_definite(2, 3)).outputs(0),
]

SPECIAL_FUNCTIONS = [
    *(
        Case(op, np.append(floats(20, low=-5, high=20, dtype=np.float64), EDGES))
        for op in ["Lgamma", "Digamma", *BESSEL]
    ),
    *(Case(op, np.append(floats(20, low=-1, high=1), EDGES)) for op in ["Ndtri", "Erfinv"]),
    *(
        Case(op, floats(5, 1, low=0.1, high=9), floats(6, low=1.1, high=9))
        for op in ["Igamma", "Igammac", "Zeta"]
    ),
    *(Case(op, EDGES[:, None], EDGES) for op in ["Igamma", "Igammac", "Zeta"]),
    *(Case(op, np.float32([[3e38], [np.inf]]), np.float32([0, -1])) for op in ["Polygamma", "Zeta"]),
    Case("Polygamma", np.float32([[0], [1], [3], [1.5]]), floats(6, low=0.1, high=9)),
    Case("Betainc", floats(9, low=0.1, high=9), floats(9, low=0.1, high=9), floats(9, low=0, high=1)),
    Case("Betainc", np.float32(2), np.float32(0.5), EDGES),
    Case(
        "Betainc", np.float32([0, 0, 2, 2, 0]), np.float32([2, 2, 0, 0, 0]), np.float32([0, 0.5, 0.5, 1, 0.5])
    ),
    Case("Lgamma", floats(2, 3, dtype=np.float64)),
    Case("Digamma", floats(0, 3)),
]

test_op = table(SYSTEMS + DECOMPOSITIONS + OLD_NAMES + SPECIAL_FUNCTIONS)
