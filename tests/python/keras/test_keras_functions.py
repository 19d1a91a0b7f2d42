"""Functions between layers: keras.ops in Keras 3, and TensorFlow's own in Keras 2."""

import functools
import json

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
import thaw
from keras import ops
from keras_models import assert_agrees, assert_close, numbers, run_layer

X = numbers(2, 4, 6)
KERNEL = numbers(2, 6, 3, seed=1)


def check(build, feeds, folder):
    inputs = [keras.Input(feed.shape[1:], dtype=feed.dtype.name) for feed in feeds]
    assert_agrees(keras.Model(inputs, keras.tree.flatten(build(*inputs))), feeds, folder)


def each(names, *arguments, **keywords):
    return [getattr(ops, name)(*arguments, **keywords) for name in names.split()]


def arithmetic(x, y):
    unit = ops.sigmoid(x)
    return [
        each("abs negative sign square exp expm1 exp2 sin cos sinh cosh tanh arctan arcsinh erf erfc", x),
        each("floor ceil round trunc cbrt deg2rad rad2deg copy logical_not isnan isinf isfinite", x),
        each("sqrt rsqrt reciprocal log log1p log2 log10 tan arcsin arccos arctanh erfinv", unit),
        each("add subtract multiply divide maximum minimum mod floor_divide arctan2 hypot logaddexp", x, y),
        each("equal not_equal less less_equal greater greater_equal divide_no_nan", x, ops.relu(x)),
        each("logical_and logical_or logical_xor", x > 0, ops.relu(y)),
        [unit**y, 2**x, 1 - x, x / 3, x * X[0, 0], ops.round(x, 1), ops.clip(x, -1, 0.5)],
        [ops.where(x > y, x, 0), ops.nan_to_num(ops.log(x * ops.relu(y)), 2.0, 3.0, -4.0)],
    ]


def reductions(x, y):
    simple = "sum mean var std max min amax prod ptp logsumexp argmax argmin median"
    return [
        [each(simple, x), each(simple, x, axis=1, keepdims=True), each("sum mean max std", x, axis=(0, -1))],
        [each("all any count_nonzero", x > -1, axis=1), each("cumsum cumprod", x, axis=1), ops.cumsum(x)],
        [
            ops.max(x, -1, initial=1),
            ops.average(x, 1, ops.abs(y)),
            ops.norm(x, axis=(1, 2)),
            ops.norm(x, 1, -1),
            ops.norm(x, np.inf, 1),
        ],
        [
            x @ ops.swapaxes(y, 1, 2),
            ops.matmul(x, X[0, 0]),
            ops.dot(x, KERNEL),
            ops.inner(x, y),
            ops.outer(x, y),
        ],
        [
            ops.tensordot(x, y, ((0, 2), (0, 2))),
            ops.einsum("bij,bkj->bik", x, y),
            ops.einsum("bij,bkj", x, y),
        ],
    ]


def arrays(x, y):
    order = ops.argsort(y)
    return [
        [x[:, 1], x[..., ::-2], x[:, None, 1:-1, -1], x[0], ops.take(x, [0, -1], 2), ops.take(x, 5)],
        [
            ops.reshape(x, (-1, 3, 8)),
            ops.ravel(x),
            ops.squeeze(ops.expand_dims(x, (1, -1)), 1),
            ops.flip(x, 1),
        ],
        [
            ops.transpose(x),
            ops.transpose(x, (0, 2, 1)),
            ops.moveaxis(x, -1, 0),
            ops.tile(x, (2, 1)),
            ops.flip(x),
        ],
        [ops.repeat(x, 2, 1), ops.roll(x, 2, -1), ops.roll(x, 5), ops.broadcast_to(x[:, :1], (2, 3, 6))],
        [ops.pad(x, ((0, 0), (1, 2), (0, 1)), mode) for mode in ("constant", "reflect", "symmetric")],
        [
            ops.concatenate([x, order], -1),
            ops.stack([x, y], 1),
            ops.append(x, y),
            each("hstack vstack", [x, y]),
        ],
        [
            ops.split(x, 3, -1),
            ops.split(x, [1, 3], 1),
            ops.unstack(x, axis=1),
            ops.diff(x, 2),
            ops.top_k(x, 2),
        ],
        [ops.sort(x, 1), ops.take_along_axis(x, order[:, :1], -1), ops.tril(x, 1), ops.triu(x)],
        [
            ops.zeros_like(x),
            ops.ones_like(x, "int32"),
            ops.full_like(x, 3),
            ops.saturate_cast(x * 200, "uint8"),
        ],
        [
            ops.slice(x, (0, 1, 2), (2, 2, 3)),
            ops.slice_update(x, (0, 1, 2), y[:, :2, :3]),
            ops.stop_gradient(x),
        ],
    ]


def networks(x, y):
    images = ops.reshape(ops.sigmoid(x), (-1, 4, 2, 3))
    ids = ops.argmax(x, -1)
    row = X[0, 0]
    return [
        each("relu relu6 sigmoid softplus softsign silu log_sigmoid hard_sigmoid hard_silu selu elu gelu", x),
        each("leaky_relu celu glu tanh_shrink hard_tanh hard_shrink soft_shrink squareplus sparse_plus", x),
        [
            each("softmax log_softmax sparsemax normalize", x, axis=1),
            ops.softmax(x, (1, 2)),
            ops.gelu(x, False),
        ],
        [ops.celu(x, 2.0), ops.threshold(x, 0.3, 2.0), ops.normalize(x, order=1), ops.moments(x, [1])],
        [ops.batch_normalization(x, row, row**2, -1, row, row), ops.layer_normalization(x, row, -row)],
        [
            ops.rms_normalization(x, row),
            ops.one_hot(ids, 6),
            ops.multi_hot(ids, 6),
            ops.rfft(x),
            ops.fft((x, y)),
        ],
        [each("max_pool average_pool", x, 3, 2, "same"), ops.max_pool(x, 2), ops.conv(x, KERNEL, 2, "same")],
        [ops.depthwise_conv(x, KERNEL), ops.separable_conv(x, KERNEL[..., :1], KERNEL[:1], dilation_rate=2)],
        [ops.image.resize(images, (3, 5)), ops.image.rgb_to_grayscale(images), ops.image.rgb_to_hsv(images)],
        ops.dot_product_attention(images, images[:, ::-1], 1 - images, is_causal=True),
    ]


@pytest.mark.parametrize("build", [arithmetic, reductions, arrays, networks])
def test_operations(build, tmp_path):
    check(build, [X, numbers(2, 4, 6, seed=2)], tmp_path)


def test_types_are_promoted_as_in_keras(tmp_path):
    dtypes = ["bool", "uint8", "int8", "int32", "uint32", "int64", "float32", "float64"]

    def build(*xs):
        pairs = [ops.where(xs[0], a, b) for i, a in enumerate(xs) for b in xs[i + 1 :]]
        return pairs + [[x + 1, x * 0.5, x / 2, ops.sqrt(x), ops.sum(x), ops.mean(x)] for x in xs]

    check(build, [np.array([[0, 3, 100]]).astype(dtype) for dtype in dtypes], tmp_path)


def test_an_unknown_operation_is_refused_by_name(tmp_path):
    with pytest.raises(thaw.UnsupportedError, match="Corrcoef"):
        check(lambda x, y: ops.corrcoef(x + y), [X[0], X[1]], tmp_path)


def run_functions(folder, calls, feed=X):
    """Writes a TFOpLambda for each (function, keywords) as tf.keras does, and runs them all on `feed`."""
    layers = [
        {"name": "x", "class_name": "InputLayer", "config": {"batch_input_shape": [None, *feed.shape[1:]]}}
    ]
    for i, (function, keywords) in enumerate(calls):
        keywords = {key: ["x", 0, 0] if value is feed else value for key, value in keywords.items()}
        node = {"name": f"y{i}", "class_name": "TFOpLambda", "config": {"function": function}}
        layers.append({**node, "inbound_nodes": [["x", 0, 0, keywords]]})
    ports = [[layer["name"], 0, 0] for layer in layers]
    graph = {"layers": layers, "input_layers": ports[:1], "output_layers": ports[1:]}
    with h5py.File(folder / "model.h5", "w") as file:
        file.attrs["model_config"] = json.dumps({"class_name": "Functional", "config": graph})
        file.attrs["keras_version"], file.attrs["backend"] = "2.15.0", "tensorflow"
        file.create_group("model_weights").attrs["layer_names"] = np.array([], "S")
    return list(thaw.load(folder / "model.h5").run(feed).values())


TENSORFLOW_CALLS = [
    *[(name, {}) for name in ["math.abs", "math.sigmoid", "nn.relu6", "nn.silu", "nn.gelu", "nn.leaky_relu"]],
    *[(name, {"y": 2}) for name in ["__operators__.add", "math.truediv", "math.floormod", "math.less"]],
    *[(f"math.reduce_{name}", {"axis": [1], "keepdims": True}) for name in ["mean", "std", "logsumexp"]],
    *[(name, {"axis": 1}) for name in ["math.argmax", "nn.softmax", "math.l2_normalize", "norm", "argsort"]],
    ("math.reduce_max", {}),
    ("math.multiply", {"y": X}),
    ("math.cumsum", {"axis": -1, "exclusive": True, "reverse": True}),
    ("clip_by_value", {"clip_value_min": 0, "clip_value_max": 0.5}),
    ("cast", {"dtype": "int32"}),
    ("linalg.matmul", {"b": X, "transpose_b": True}),
    ("tensordot", {"b": X, "axes": [[1], [1]]}),
    ("reshape", {"shape": [-1, 8]}),
    ("compat.v1.transpose", {"perm": [0, 2, 1]}),
    ("compat.v1.shape", {}),
    ("compat.v1.pad", {"paddings": [[0, 0], [1, 1], [2, 0]], "mode": "REFLECT"}),
    ("compat.v1.gather", {"indices": [3, 0], "axis": 2}),
    ("expand_dims", {"axis": -1}),
    ("tile", {"multiples": [1, 2, 1]}),
    ("repeat", {"repeats": 2, "axis": 1}),
    ("sort", {"direction": "DESCENDING"}),
    ("ones_like", {"dtype": "int64"}),
    ("image.resize", {"size": [3, 7], "method": "area"}),
]


WINDOW_CALLS = [
    ("nn.conv2d", {"filters": KERNEL[None].tolist(), "strides": 1, "dilations": [1, 2], "padding": "SAME"}),
    ("nn.max_pool2d", {"ksize": 2, "strides": [1, 1, 2, 1], "padding": "VALID"}),
    ("nn.avg_pool", {"ksize": [2, 3], "strides": 1, "padding": "SAME"}),
    (
        "image.extract_patches",
        {"sizes": [1, 2, 2, 1], "strides": [1] * 4, "rates": [1] * 4, "padding": "SAME"},
    ),
    ("nn.space_to_depth", {"block_size": 2}),
]


@pytest.mark.parametrize(("calls", "feed"), [(TENSORFLOW_CALLS, X), (WINDOW_CALLS, X[None])])
def test_tensorflow_functions(calls, feed, tmp_path):
    for (name, keywords), y in zip(calls, run_functions(tmp_path, calls, feed), strict=True):
        function = functools.reduce(getattr, name.split("."), tf)
        assert_close(y, function(tf.constant(feed), **keywords), name)


def test_tensorflow_subscripts(tmp_path):
    key = [{"class_name": "__ellipsis__"}, -1, None, {"start": 4, "stop": None, "step": -2}]
    (y,) = run_functions(tmp_path, [("__operators__.getitem", {"slice_spec": key})])
    assert_close(y, X[..., -1, None, 4::-2])


@pytest.mark.parametrize(
    ("call", "word"), [(("io.read_file", {}), "io.read_file"), (("nn.silu", {"beta": 2}), "beta")]
)
def test_unknown_functions_and_arguments_are_refused(call, word, tmp_path):
    with pytest.raises(thaw.UnsupportedError, match=word):
        run_functions(tmp_path, [call])


def test_tensorflow_node(tmp_path):
    attr = {
        "T": {"type": "DT_FLOAT"},
        "strides": {"list": {"i": ["1", "2", "1", "1"]}},
        "padding": {"s": "U0FNRQ=="},
    }
    config = {"node_def": {"op": "Conv2D", "attr": attr}, "constants": {"1": KERNEL[None].tolist()}}
    y = run_layer(tmp_path, "TensorFlowOpLayer", config, [X[None]], version="2.2.4-tf")
    assert_close(y, tf.nn.conv2d(X[None], KERNEL[None], [2, 1], "SAME"))
