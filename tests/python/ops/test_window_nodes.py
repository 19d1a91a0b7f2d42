"""Nodes that today's TensorFlow cannot build: those of tf.contrib, and those with invalid attributes."""

import contextlib
import random

import numpy as np
import pytest
import tensorflow as tf
import thaw
from oracle import assert_same, floats

IMAGE, FILTER = floats(2, 5, 6, 4), floats(3, 2, 4, 5)
WINDOW = {"strides": [1, 1, 2, 1], "padding": "SAME"}


def attr_value(value):
    if isinstance(value, list):
        return tf.compat.v1.AttrValue(list={"i": value})
    if isinstance(value, str):
        return tf.compat.v1.AttrValue(s=value.encode())
    return tf.compat.v1.AttrValue(i=value)


@pytest.fixture
def run_node(tmp_path):
    def run(op, *inputs, **attrs):
        with tf.Graph().as_default() as graph:
            names = [tf.constant(value).op.name for value in inputs]
        graph_def = graph.as_graph_def()
        graph_def.node.add(name="y", op=op, input=names, attr={k: attr_value(v) for k, v in attrs.items()})
        (tmp_path / "node.pb").write_bytes(graph_def.SerializeToString())
        return thaw.load(str(tmp_path / "node.pb"), outputs=["y"]).run({})["y"]

    return run


def test_fused_conv_bias_activation(run_node):
    bias, side, product = floats(5), floats(2, 5, 3, 5), tf.nn.conv2d(IMAGE, FILTER, **WINDOW).numpy()
    op = "FusedConv2DBiasActivation"
    y = run_node(op, IMAGE, FILTER, bias, side, 0.5, 2.0, **WINDOW)
    assert_same(y, np.maximum(product * 0.5 + side * 2 + bias, 0))
    oihw = FILTER.transpose(3, 2, 0, 1)
    y = run_node(
        op, IMAGE, oihw, bias, floats(0), 1.0, 0.0, filter_format="OIHW", activation_mode="None", **WINDOW
    )
    assert_same(y, product + bias)


def test_first_projective_transform_keeps_the_size(run_node):
    mirror = np.float32([[-1, 0, 5, 0, 1, 0, 0, 0]])
    assert_same(
        run_node("ImageProjectiveTransform", IMAGE, mirror, interpolation="NEAREST"), IMAGE[:, :, ::-1]
    )


@pytest.mark.parametrize(
    ("attrs", "words"),
    [
        ({"strides": [1, 0, 1, 1]}, "stride cannot be 0"),
        ({"strides": [1, 1]}, "each of 4 axes"),
        ({"dilations": [1, 2**40, 1, 1]}, "dilation cannot be"),
        ({"padding": "same"}, "SAME, VALID or EXPLICIT"),
        ({"padding": "EXPLICIT", "explicit_paddings": [0, 0, -1, 0, 0, 0, 0, 0]}, "padding cannot be -1"),
    ],
)
def test_invalid_window(run_node, attrs, words):
    with pytest.raises(thaw.InputError, match=words):
        run_node("Conv2D", IMAGE, FILTER, **WINDOW | attrs)


def test_window_far_larger_than_the_image(run_node):
    y = run_node("MaxPool", IMAGE, ksize=[1, 2**31 - 1, 2**31 - 1, 1], strides=[1, 1, 1, 1], padding="SAME")
    assert_same(y, np.broadcast_to(IMAGE.max((1, 2), keepdims=True), IMAGE.shape))


def test_extreme_settings_give_an_answer_or_an_error(run_node):
    rng = random.Random(0)
    nodes = [
        ("Conv2D", IMAGE, FILTER),
        ("Conv2DBackpropInput", IMAGE.shape, FILTER, floats(2, 1, 1, 5)),
        ("Dilation2D", IMAGE, FILTER[..., 0]),
        ("AvgPool", IMAGE),
        ("MaxPoolWithArgmax", IMAGE),
    ]
    answers = 0
    for _ in range(150):
        lists = ("strides", "dilations", "rates", "ksize")
        attrs = {name: [1, *rng.choices([-1, 1, 2, 7, 2**31 - 1], [1, 9, 9, 9, 9], k=2), 1] for name in lists}
        with contextlib.suppress(thaw.InputError):
            assert len(run_node(*rng.choice(nodes), padding=rng.choice(["SAME", "VALID"]), **attrs)) == len(
                IMAGE
            )
            answers += 1
    assert answers > 30
