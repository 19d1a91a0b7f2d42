import numpy as np
from oracle import Case, bfloat16, const, floats, table

VERSIONS = ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"]


def batch_norm(op, x, wrap=const, **attrs):
    scale, offset, mean = floats(3, x.shape[-1])
    variance = floats(x.shape[-1], low=0.01)
    case = Case(op, x, *map(wrap, [scale, offset, mean, variance]), **attrs)
    # TensorFlow leaves the reserve spaces uninitialised unless it trains on a batch.
    return case.outputs(*range(5 if attrs.get("is_training", True) and x.size else 3))


CASES = [
    *(
        batch_norm(op, floats(2, 3, 4, 5), is_training=training)
        for op in VERSIONS
        for training in [False, True]
    ),
    *(
        batch_norm(VERSIONS[2], floats(*shape), np.array, is_training=training, epsilon=0.01, **attrs)
        for shape, attrs in [((2, 3, 4, 2, 5), {"data_format": "NDHWC"}), ((1, 1, 1, 3), {})]
        for training in [False, True]
    ),
    *(
        batch_norm(VERSIONS[2], floats(*shape), is_training=training, data_format=layout).channels_first()
        for shape, layout in [((2, 3, 4, 5), "NHWC"), ((2, 3, 4, 2, 5), "NDHWC")]
        for training in [False, True]
    ),
    *(
        batch_norm(VERSIONS[2], floats(2, 3, 4, 5, dtype=t), is_training=False)
        for t in [np.float16, bfloat16]
    ),
    batch_norm(VERSIONS[2], floats(2, 3, 4, 5), exponential_avg_factor=0.1),
    batch_norm(VERSIONS[2], floats(2, 3, 4, 5, low=100, high=101)).within(1e-3),
    batch_norm(VERSIONS[2], floats(0, 3, 4, 5)),
    batch_norm(VERSIONS[2], floats(0, 3, 4, 5), is_training=False).outputs(0),
    Case(VERSIONS[0], floats(2, 3, 4, 5), floats(5), floats(5), floats(0), floats(0)),
    Case(VERSIONS[0], floats(2, 3, 4, 5), *floats(4, 3), is_training=False).fails("cannot be broadcast"),
    *(
        Case(
            "BatchNormWithGlobalNormalization",
            floats(2, 3, 4, 5),
            *floats(4, 5, low=0.1),
            variance_epsilon=0.001,
            scale_after_normalization=scales,
        )
        for scales in [False, True]
    ),
    Case("LRN", floats(2, 3, 4, 16)),
    Case("LRN", floats(1, 2, 2, 7), depth_radius=2, bias=2.0, alpha=0.1, beta=0.75),
    Case("LRN", floats(1, 2, 2, 3), depth_radius=0, beta=1.0),
    Case("LRN", floats(1, 1, 2, 400), depth_radius=3, beta=0.3).within(1e-4),
    Case("LRN", floats(1, 2, 2, 3, dtype=np.float16)),
    Case("LRN", floats(0, 2, 2, 3)),
    Case("LRN", floats(2, 3)).fails("4 dimensions"),
]

test_op = table(CASES)
