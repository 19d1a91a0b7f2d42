"""What ONNX's node tests leave out, against ONNX Runtime: old opsets, open shapes and rarer attributes."""

import itertools

import numpy as np
import onnx
import pytest
import thaw
from onnx import TensorProto, helper
from onnx_models import check, command_json, declare, floats, make_model, node, save, untyped

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

IMAGE = {"x": floats(2, 4, 7, 6)}


def f32(*values):
    return np.array(values, np.float32)


def random_window(seed, with_dilations=True):
    random = np.random.default_rng(seed)
    size = random.integers(1, 4, 2)
    window = {"kernel_shape": size.tolist(), "strides": random.integers(1, 4, 2).tolist()}
    if seed % 2:
        return window | {
            "auto_pad": str(random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])),
            "strides": np.minimum(window["strides"], size).tolist(),
        }
    window["pads"] = random.integers(0, np.tile(size, 2)).tolist()
    return window | ({"dilations": random.integers(1, 3, 2).tolist()} if with_dilations else {})


@pytest.mark.parametrize("seed", range(16))
def test_windows(seed):
    window = random_window(seed)
    size = window["kernel_shape"]
    check([node("Conv", "x w b", group=2, **window)], IMAGE, {"w": floats(6, 2, *size), "b": floats(6)})
    extra = [seed // 2 % stride * (1 - seed % 2) for stride in window["strides"]]
    transposed = node("ConvTranspose", "x w b", group=2, output_padding=extra, **window)
    check([transposed], IMAGE, {"w": floats(4, 3, *size), "b": floats(6)})
    window = random_window(seed, with_dilations=False) | {"ceil_mode": seed % 4 == 0}
    check([node("MaxPool", "x", **window)], IMAGE, opset=22)
    check([node("LpPool", "x", p=3, **window)], IMAGE, opset=22)
    for counts in (0, 1):
        check([node("AveragePool", "x", count_include_pad=counts, **window)], IMAGE, opset=22)


@pytest.mark.parametrize(
    "attributes",
    [
        {"output_shape": [14, 11]},
        {"output_shape": [16, 12], "auto_pad": "SAME_UPPER"},
        {"output_shape": [14, 12], "output_padding": [1, 1]},
        {"auto_pad": "SAME_LOWER", "dilations": [2, 1]},
        {"pads": [3, 3, 3, 3]},
    ],
)
def test_sizes_of_transposed_convolutions(attributes):
    check([node("ConvTranspose", "x w", strides=[2, 2], **attributes)], IMAGE, {"w": floats(4, 3, 3, 3)})


@pytest.mark.parametrize("order", [0, 1])
def test_positions_of_maxima(order):
    pool = node(
        "MaxPool", "x", "y i", kernel_shape=[2, 3], strides=[2, 1], pads=[1, 0, 0, 1], storage_order=order
    )
    check([pool], IMAGE, outputs="y i")


@pytest.mark.parametrize("coordinates", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize(
    "mode", ["linear", "cubic", "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
)
def test_resize(mode, coordinates):
    how = {"mode": mode} if mode in ("linear", "cubic") else {"nearest_mode": mode}
    how["coordinate_transformation_mode"] = coordinates
    for scales in (f32(1, 1, 2, 4), f32(1, 1, 0.6, 1.7)):
        check([node("Resize", "x _ s", **how)], IMAGE, {"s": scales})
    check([node("Resize", "x _ _ s", **how)], IMAGE, {"s": [2, 4, 3, 11]})


ONE_NODE = [
    (7, node("Upsample", "x", scales=[1.0, 1.0, 2.0, 3.0], mode="linear"), {}),
    (9, node("Upsample", "x s"), {"s": f32(1, 1, 2.5, 3)}),
    (10, node("Resize", "x s"), {"s": f32(1, 1, 0.6, 1.5)}),
    (
        11,
        node(
            "Resize", "x r r s", coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor"
        ),
        {"r": f32(), "s": [2, 4, 9, 4]},
    ),
    (7, node("Clip", "x", min=-0.5), {}),
    (7, node("Pad", "x", pads=[0, 0, 1, -1, 0, 0, -2, 3], value=2.0), {}),
    (7, node("Slice", "x", starts=[1, -3], ends=[1000, -1], axes=[3, 1]), {}),
    (7, node("Softmax", "x"), {}),
    (11, node("LogSoftmax", "x", axis=-2), {}),
    (11, node("Hardmax", "x", axis=2), {}),
    (7, node("Unsqueeze", "x", axes=[5, 0]), {}),
    (7, node("ReduceL2", "x", axes=[1, 3], keepdims=0), {}),
    (7, node("TopK", "x", "y i", k=2, axis=1), {}),
    (7, node("Split", "x", "z y", split=[1, 3], axis=1), {}),
    (7, node("GlobalLpPool", "x", p=3), {}),
    (
        7,
        node("BatchNormalization", "x a a a v", spatial=0),
        {"a": floats(4, 7, 6), "v": floats(4, 7, 6) ** 2},
    ),
    (18, node("GroupNormalization", "x a a", num_groups=2), {"a": floats(2)}),
    (18, node("Slice", "x b e a s"), {"b": [-100, 5], "e": [-1000, -(2**63)], "a": [1, -1], "s": [-1, -2]}),
    (18, node("Reshape", "x s"), {"s": [0, -1, 0]}),
    (18, node("Gather", "x i", axis=2), {"i": [[-1, 0], [3, -7]]}),
    (18, node("Pad", "x p", mode="edge"), {"p": [0, 0, 3, -1, 0, 0, -2, 9]}),
    (18, node("Einsum", "x a a", equation="...ij, jk, lk"), {"a": floats(6, 3)}),
    (18, node("DepthToSpace", "x", blocksize=2, mode="CRD"), {}),
    (18, node("MatMul", "x v"), {"v": floats(6)}),
]


@pytest.mark.parametrize(("opset", "one", "weights"), ONE_NODE, ids=[case[1].op_type for case in ONE_NODE])
def test_one_node(opset, one, weights):
    check([one], IMAGE, weights, opset=opset)


def test_a_rounded_up_average_counts_padding_but_not_overhang():
    window = {"kernel_shape": [3, 3], "strides": [2, 3], "pads": [1, 0, 0, 1], "dilations": [2, 1]}
    check([node("AveragePool", "x", ceil_mode=1, count_include_pad=1, **window)], IMAGE, opset=22)


def test_empty_range_and_casts_to_text():
    check([node("Range", "a b c")], {"a": np.array(5), "b": np.array(2), "c": np.array(1)})
    feeds = {"x": f32(0.25, -3, np.inf, np.nan, 1e20)}
    nodes = [node("Cast", "x", "t", to=TensorProto.STRING), node("Cast", "t", to=TensorProto.FLOAT)]
    check(nodes, feeds)
    texts = thaw.load(save(make_model(nodes, feeds, outputs="t"))).run(feeds)["t"]
    assert texts.tolist() == [b"0.25", b"-3", b"INF", b"NaN", b"1e+20"]


RECURRENT = [
    ("RNN", 1, {"activations": ["Relu", "LeakyRelu"], "activation_alpha": [0.3, 0.3]}),
    ("GRU", 3, {}),
    ("GRU", 3, {"linear_before_reset": 1, "clip": 0.7}),
    ("LSTM", 4, {"clip": 0.7}),
    ("LSTM", 4, {"input_forget": 1}),
    (
        "LSTM",
        4,
        {
            "activations": ["HardSigmoid", "Softsign", "ScaledTanh"] * 2,
            "activation_alpha": [0.3, 2.0] * 2,
            "activation_beta": [0.4, 0.7] * 2,
        },
    ),
]


@pytest.mark.parametrize(("op", "gates", "attributes"), RECURRENT)
def test_bidirectional_layers_with_lengths(op, gates, attributes):
    feeds = {"x": floats(5, 3, 2), "n": np.array([5, 1, 3], np.int32), "h": floats(2, 3, 4)}
    weights = {
        "w": floats(2, gates * 4, 2),
        "r": floats(2, gates * 4, 4) / 2,
        "b": floats(2, gates * 8),
        "p": floats(2, 12),
    }
    inputs, outputs = ("x w r b n h h p", "y yh yc") if op == "LSTM" else ("x w r b n h", "y yh")
    layer = node(op, inputs, outputs, hidden_size=4, direction="bidirectional", **attributes)
    check([layer], feeds, weights, outputs=outputs)


@pytest.mark.parametrize(("count", "limit"), list(itertools.product([0, 4], [3, 100])))
def test_a_loop_whose_state_grows(count, limit):
    body = helper.make_graph(
        [
            node("Concat", "state x", "longer", axis=0),
            node("Size", "longer", "size"),
            node("Less", "size limit", "again"),
            node("ReduceSum", "longer", "sum"),
        ],
        "body",
        [declare("i", np.array(0)), declare("go", np.array(True)), declare("state", floats(1), is_open=True)],
        [declare("again", np.array(True)), *untyped("longer"), declare("sum", floats(1))],
    )
    feeds = {"x": floats(2), "count": np.array(count), "limit": np.array(limit)}
    check([node("Loop", "count true x", "y sums", body=body)], feeds, {"true": True}, outputs="y sums")


def test_a_loop_whose_state_gains_axes():
    inputs = [declare("i", np.array(0)), declare("go", np.array(True)), *untyped("state")]
    body = helper.make_graph(
        [node("Unsqueeze", "state zero", "deeper")], "body", inputs, untyped("go deeper")
    )
    feeds = {"x": floats(3), "count": np.array(3)}
    model = make_model([node("Loop", "count _ x", body=body)], feeds, {"zero": [0]})
    assert thaw.load(save(model)).run(feeds)["y"].shape == (1, 1, 1, 3)


def test_the_batched_scan_of_opset_8():
    nodes = [node("Add", "sum row", "next"), node("Identity", "next", "seen")]
    sides = [[declare(name, floats(2)) for name in names] for names in (("sum", "row"), ("next", "seen"))]
    scan = node(
        "Scan",
        "n first x",
        "y z",
        body=helper.make_graph(nodes, "body", *sides),
        num_scan_inputs=1,
        directions=[1],
    )
    check(
        [scan],
        {"x": floats(3, 4, 2), "first": floats(3, 2), "n": np.array([4, 1, 2])},
        outputs="y z",
        opset=8,
    )


@pytest.mark.parametrize(("axis", "is_new"), list(itertools.product([0, 1, -1], [0, 1])))
def test_sequences(axis, is_new):
    nodes = [
        node("SplitToSequence", "x", "parts", axis=1, keepdims=0),
        node("SequenceAt", "parts last", "tail"),
        node("SequenceInsert", "parts tail one", "more"),
        node("SequenceErase", "more back", "fewer"),
        node("ConcatFromSequence", "fewer", axis=axis, new_axis=is_new),
    ]
    check(nodes, IMAGE, {"last": -1, "one": 1, "back": -2})


def test_local_functions_take_attributes_and_call_each_other():
    def function(name, nodes, **defaults):
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
        protos = [helper.make_attribute(*default) for default in defaults.items()]
        return helper.make_function("local", name, ["a"], ["b"], nodes, opsets, attribute_protos=protos)

    leaky = node("LeakyRelu", "a", "b")
    leaky.attribute.add(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
    twice = [node("Leak", "a", "t", domain="local", slope=0.5), node("Leak", "t", "b", domain="local")]
    functions = [function("Leak", [leaky], slope=0.25), function("Twice", twice)]
    check([node("Twice", "x", domain="local")], IMAGE, functions=functions)


def test_random_ops_have_their_distributions():
    nodes = [
        node("RandomNormal", "", "a", shape=[4000], mean=3.0, scale=2.0, seed=1.0),
        node("RandomNormalLike", "p", "b", seed=2.0),
        node("RandomUniform", "", "c", shape=[4000], low=2.0, high=8.0, seed=3.0),
        node("RandomUniformLike", "p", "d", seed=4.0),
        node("Bernoulli", "p", "e", seed=5.0),
        node("Multinomial", "logits", "f", sample_size=4000, seed=6.0),
        node("Dropout", "p ratio true", "g", seed=7),
    ]
    weights = {
        "p": np.full(4000, 0.2, np.float32),
        "logits": np.log(f32([1, 4])),
        "ratio": np.float32(0.5),
        "true": True,
    }
    answers = thaw.load(save(make_model(nodes, {}, weights, outputs="a b c d e f g"))).run({})
    expected = [(3, 2), (0, 1), (5, 3**0.5), (0.5, 12**-0.5), (0.2, 0.4), (0.8, 0.4), (0.2, 0.2)]
    np.testing.assert_allclose(
        [(x.mean(), x.std()) for x in answers.values()], expected, rtol=0.05, atol=0.04
    )


@pytest.mark.parametrize("is_open", [False, True])
def test_a_channels_first_network_keeps_its_channels_last(is_open):
    nodes = [
        node("Conv", "x w b", "c", pads=[1, 1, 1, 1]),
        node("BatchNormalization", "c b b b v", "n"),
        node("PRelu", "n slope", "p"),
        node("GlobalAveragePool", "p", "mean"),
        node("Flatten", "mean", "flat"),
        node("Gemm", "flat m", "mixed", transB=1),
        node("Unsqueeze", "mixed axes", "gate"),
        node("Mul", "p gate", "gated"),
        node("Split", "gated", "left right", axis=1, num_outputs=2),
        node("Concat", "right left", "swapped", axis=1),
        node("MaxPool", "swapped", "small", kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1),
        node("Shape", "swapped", "size"),
        node("Resize", "small _ _ size", "large"),
        node("Slice", "large begins ends axes", "cropped"),
        node("InstanceNormalization", "cropped b v", "normal"),
        node("ConvTranspose", "normal w", "up", strides=[2, 2]),
        node("HardSwish", "up", "active"),
        node("Softmax", "active", "shares", axis=1),
        node("ReduceMean", "shares axes", keepdims=0),
    ]
    weights = {
        "w": floats(4, 4, 3, 3),
        "b": floats(4),
        "v": floats(4) ** 2,
        "slope": floats(4, 1, 1),
        "m": floats(4, 4),
    }
    weights |= {"axes": [2, 3], "begins": [1, 0], "ends": [6, -1]}
    path = check(nodes, IMAGE, weights)
    save(make_model(nodes, IMAGE, weights, is_open=is_open))
    np.savez("feeds.npz", **IMAGE)
    layers = command_json("bench", path, "feeds.npz", "--profile", "--seconds", 0.01)["layers"]
    assert [layer["op"] for layer in layers].count("Transpose") == 1
