"""Requests run together only where that cannot change an answer."""

import numpy as np
import pytest
import tensorflow as tf
from servers import behind_a_spin, serve, spin_signature, write_saved_model
from small_models import v1

pytestmark = pytest.mark.thorough


def weights(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def rows(x):
    return tf.raw_ops.Shape(input=x)[0]


def network(x):
    image = tf.tile(x[..., None], [1, 4, 4, 16])
    y = tf.nn.relu(
        tf.nn.conv2d(tf.pad(image, [[0, 0], [1, 1], [1, 1], [0, 0]]), weights(3, 3, 16, 16), 1, "VALID")
    )
    y = tf.reshape(tf.nn.max_pool2d(y, 2, 2, "SAME"), [-1, 4 * 4 * 16])
    return tf.nn.softmax(y @ weights(256, 3) / 1000 + weights(3))


# Each takes float32[?, 2, 2], so that a batch of two requests is a cube, and any axis could pass for another.
APART = {
    "network": network,
    "broadcast": lambda x: tf.where(x > 0, x * weights(1, 2, 2), tf.reduce_max(x, -1, True) + weights(2)),
    "attention": lambda x: tf.nn.softmax(tf.matmul(x, x, transpose_b=True)) @ (weights(2, 2) @ x),
    "by_shape": lambda x: tf.reshape(x, [rows(x), -1]),
    "token": lambda x: tf.concat(
        [tf.tile(weights(1, 1, 2), [rows(x), 1, 1]), x, tf.ones([rows(x), 1, 2])], 1
    ),
    "parts": lambda x: tf.stack([x[:, 0], x[..., 1], tf.squeeze(tf.split(x, 2, 2)[0], 2)], -1),
    "along": lambda x: tf.cumsum(tf.reverse(tf.transpose(x, [0, 2, 1]), [1]), -1),
    "lookup": lambda x: tf.gather(weights(2, 3), tf.argmax(x, 1)) + tf.one_hot(tf.argmin(x, 2), 3),
    "best": lambda x: tf.math.top_k(tf.gather(x, [1, 0], axis=1))[0],
}
MIXED = {
    "centred": lambda x: x - tf.reduce_mean(x, 0),
    "scaled": lambda x: x / tf.reduce_max(x),
    "negative_axis": lambda x: x - tf.reduce_mean(x, -3, True),
    "running": lambda x: tf.cumsum(x),
    "reversed": lambda x: tf.reverse(x, [0]),
    "stepped_back": lambda x: x[::-1],
    "rolled": lambda x: tf.roll(x, 1, 0),
    "first": lambda x: x + x[:1],
    "softmax": lambda x: tf.nn.softmax(x[:, 0, 0]),
    "counted": lambda x: x * tf.cast(rows(x), tf.float32),
    "numbered": lambda x: x[:, 0, 0] + tf.cast(tf.range(rows(x)), tf.float32),
    "lower_rank": lambda x: tf.reduce_sum(x[:, :1, 0] * x[:, 0, 0], 1),
    "pairs": lambda x: tf.reduce_sum(tf.matmul(x[:, 0], x[:, 0], transpose_b=True), 1),
    "transposed": lambda x: tf.reshape(tf.transpose(x, [1, 0, 2]), [rows(x), -1]),
    "rows_last": lambda x: tf.reshape(tf.reduce_sum(tf.reshape(x, [-1, rows(x)]), 0), [-1, 1]),
    "doubled": lambda x: tf.reshape(tf.concat([x, -x], 0), [-1, 8]),
    "tiled": lambda x: tf.reshape(tf.tile(x, [2, 1, 1]), [rows(x), 8]),
    "padded": lambda x: tf.pad(x, [[1, 0], [0, 0], [0, 0]])[:-1],
    "picked": lambda x: tf.gather(x, tf.zeros([rows(x)], tf.int32)),
    "branch": lambda x: tf.cond(tf.reduce_sum(x) > 0, lambda: x, lambda: -x),
    "constant": lambda x: tf.constant([1.0, 2.0]),
    "random": lambda x: x + tf.random.uniform(tf.raw_ops.Shape(input=x), seed=1),
}


def signatures():
    x = v1.placeholder(tf.float32, [None, 2, 2])
    ids, free = v1.placeholder(tf.int32, [None]), v1.placeholder(tf.float32)
    scale = v1.placeholder_with_default(2.0, [])
    return {
        **{name: ({"x": x}, {"y": function(x)}) for name, function in {**APART, **MIXED}.items()},
        "serving_default": ({"x": free, "scale": scale}, {"y": free * scale}),
        "table": ({"ids": ids}, {"y": tf.gather([10, 11, 12], ids)}),
        "two": ({"x": x, "ids": ids}, {"x": x + 1, "ids": ids + 1}),
        "spin": spin_signature(),
    }


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_saved_model(tmp_path_factory.mktemp("batches") / "model", signatures)


@pytest.fixture(scope="module")
def server(model):
    with serve(model, "--streams=1", "--timeout=600") as server:
        yield server


def together(server, bodies):
    """The answers, and how many of the requests were in batches."""
    before = []
    answers = behind_a_spin(server, bodies, lambda: before.append(server.metric("batched_requests_total")))
    return answers, server.metric("batched_requests_total") - before[0]


@pytest.mark.parametrize("names", [APART, MIXED], ids=["apart", "mixed"])
def test_a_batch_gives_what_each_request_gives_alone(server, names):
    random = np.random.default_rng(1)
    bodies = [
        {"signature_name": name, "inputs": random.normal(size=(count, 2, 2)).tolist()}
        for name in names
        for count in (1, 3, 2)
    ]
    bodies[0]["inputs"][0][1][1] = float("nan")
    answers, batched = together(server, bodies)
    for name in names:
        assert (f"signature '{name}' are not batched" in server.log()) == (names is MIXED), name
    assert batched == (len(bodies) if names is APART else 0)
    for body, (status, answer) in zip(bodies, answers, strict=True):
        alone = server.ok(":predict", body)["outputs"]
        assert status == 200 and np.shape(answer["outputs"]) == np.shape(alone)
        np.testing.assert_allclose(answer["outputs"], alone, 1e-5, 1e-6, err_msg=body["signature_name"])


def test_a_bad_request_fails_alone(server):
    bodies = [{"signature_name": "table", "instances": ids} for ids in ([0, 1], [7], [2], ["a"], [1])]
    answers, batched = together(server, bodies)
    assert batched == 3
    assert [status for status, _ in answers] == [200, 400, 200, 400, 200]
    assert [answers[i][1]["predictions"] for i in (0, 2, 4)] == [[10, 11], [12], [11]]


def test_requests_that_differ_in_more_than_their_rows_run_apart(server):
    inputs = [[1], [[1]], [[1, 2]], 1, [], [1], {"x": [1], "scale": 3}, {"x": [1], "scale": 4}, [1] * 16, [1]]
    bodies = [{"inputs": each} for each in inputs]
    cube = [[[0, 0], [0, 0]]]
    bodies += [{"signature_name": "two", "inputs": {"x": cube * n, "ids": [n] * (3 - n)}} for n in (1, 2)]
    answers, batched = together(server, bodies)
    assert batched == 0
    assert answers == [server.ask(":predict", body) for body in bodies]
    assert [answer["outputs"] for _, answer in answers[:8]] == [[2], [[2]], [[2, 4]], 2, [], [2], [3], [4]]


def test_batching_can_be_turned_off(model):
    with serve(model, "--streams=1", "--timeout=600", "--enable_batching=false") as server:
        assert together(server, [{"inputs": [1]}] * 3) == ([(200, {"outputs": [2]})] * 3, 0)
