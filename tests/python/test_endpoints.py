"""Cutting a graph, finding its inputs and outputs, repairs, and the report of what is unsupported."""

import numpy as np
import pytest
import tensorflow as tf
import thaw
from graphs import add_node, assert_runs_like, freeze, load, names, new_graph, v1
from oracle import assert_same, floats
from small_models import command_json

X = floats(2, 4)


def placeholder(name="x", shape=(None, 4), dtype=tf.float32):
    return v1.placeholder(dtype, shape, name)


@pytest.fixture(scope="module")
def network():
    with new_graph() as graph:
        hidden = tf.nn.relu(placeholder() * placeholder("gain", []), "net/hidden")
        values, indices = tf.nn.top_k(hidden, 2, name="net/top")
        tf.add(values, tf.cast(indices, tf.float32), "net/sum")
    return graph


def test_cuts_at_any_tensor(network):
    model = load(network, inputs=["net/top:1", "net/hidden:0"], outputs=["net/sum:0", "net/top:1"])
    assert [(spec.name, spec.dtype) for spec in model.inputs] == [
        ("net/top:1", "int32"),
        ("net/hidden", "f4"),
    ]
    assert names(model.outputs) == ["net/sum", "net/top:1"]
    assert_runs_like(model, network, {"net/hidden": X, "net/top:1": np.int32([[5, 6], [7, 8]])})


def test_a_cut_takes_its_shape_from_the_feed(network):
    model = load(network, inputs=["net/hidden"])
    assert model.run(floats(3, 9))["net/sum"].shape == (3, 2)


def test_a_placeholder_that_nothing_reads_is_no_output():
    with new_graph() as graph:
        placeholder()
        tf.negative(2.0, "y")
    assert load(graph).run({}) == {"y": -2}


def test_shape_and_set(network):
    model = load(network, shape=[2, None], set={"gain": 0.5})
    assert model.inputs == [("x", "float32", (2, None))]
    assert_same(model.run(X)["net/sum"], load(network).run({"x": X, "gain": np.float32(0.5)})["net/sum"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"outputs": ["sum"]}, "no tensor 'sum'.*'net/sum'"),
        ({"inputs": ["net/hiden"]}, "'net/hidden'"),
        ({"outputs": ["net/top:2"]}, "'net/top'.*output 2"),
        ({"inputs": ["x"]}, "'gain'.*--set"),
        ({"inputs": ["x", "x:0"]}, "twice"),
        ({"shape": [1, 4]}, "needs a name"),
        ({"shape": {"y": [1, 4]}}, "no input 'y'.*'x'"),
        ({"shape": {"x": [4]}}, "1 dimensions"),
        ({"set": {"gain": "high"}}, "'high' is not a value"),
        ({"set": {"x": [1, 2, 3]}}, "3 values"),
    ],
)
def test_wrong_options(network, options, words):
    with pytest.raises(thaw.InputError, match=words):
        load(network, **options)


def test_inputs_with_defaults():
    with new_graph() as graph:
        state = v1.placeholder_with_default(tf.ones([2, 600]), [None, 600], "state")
        hidden = v1.placeholder_with_default(-placeholder(), [None, 4], "hidden")
        tf.add(hidden, state[:, :4], "y")
    model = load(graph)
    assert names(model.inputs) == ["state", "x"]
    assert_runs_like(model, graph, {"x": X}, {"x": X, "state": floats(2, 600)})
    assert_runs_like(load(graph, inputs=["hidden"]), graph, {"hidden": X})


def test_found_outputs_are_in_file_order_without_auxiliary_ones():
    with new_graph() as graph:
        x = placeholder()
        placeholder("spare")
        tf.constant(1, name="version")
        v1.nn.fused_batch_norm(x[:, None, None], *[floats(4, low=1)] * 4, is_training=False, name="z")
        tf.nn.top_k(x, 1, name="top")
        tf.identity(tf.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, -y), [0, x])[1], "looped")
        tf.cond(x[0, 0] > 0, lambda: x, lambda: -x, name="a")
        tf.cond(x[0, 1] > 0, lambda: 1.0, lambda: 2.0, name="b")
        v1.summary.scalar("mean", tf.reduce_mean(x))
        tf.group(v1.assert_positive(x))
    model = load(graph)
    assert names(model.inputs) == ["x"]
    assert names(model.outputs) == ["z", "top", "top:1", "looped", "a/Merge", "b/Merge"]


LOSSES = {
    "cross entropy": lambda y, labels: tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(labels, y)),
    "by hand": lambda y, labels: -tf.reduce_sum(labels * tf.math.log(tf.clip_by_value(y, 1e-6, 1))),
    "squared error": lambda y, labels: v1.losses.mean_squared_error(labels, y),
    "entropy": lambda y, labels: tf.reduce_sum(0.1 * tf.reduce_sum(tf.math.log(y) * y, 1) + labels[:, 0]),
    "not a scalar": lambda y, labels: tf.square(y - labels),
}


@pytest.mark.parametrize("has_head", [False, True])
@pytest.mark.parametrize("loss", LOSSES)
def test_outputs_of_a_training_graph(loss, has_head):
    weights = {"w": floats(4, 3), "b": floats(3)}
    with new_graph() as graph:
        x, labels = placeholder(), placeholder("t", [None, 3])
        w, b = (v1.Variable(value, name=name, use_resource=False) for name, value in weights.items())
        scores = tf.tanh(x @ w + b, "scores")
        if has_head:
            best = tf.nn.softmax(scores, name="head")
            tf.reduce_mean(tf.cast(tf.equal(tf.argmax(best, 1), tf.argmax(labels, 1)), tf.float32))
            tf.identity(best, "y")
        total = LOSSES[loss](scores, labels) + 0.1 * tf.nn.l2_loss(w)
        v1.summary.histogram("scores", scores)
        v1.train.AdamOptimizer(placeholder("rate", [])).minimize(total, name="n")
        v1.train.Saver()
    model = load(freeze(graph.as_graph_def(), **weights))
    assert (names(model.inputs), names(model.outputs)) == (["x"], ["y" if has_head else "scores"])


def fit_line(x, w):
    y = tf.add(x * w, 1, "y")
    return tf.reduce_sum(tf.pow(y - placeholder("t"), 2)) / 6


def reconstruct(x, w):
    return tf.reduce_mean(tf.pow(x - tf.tanh(x @ w, "y"), 2))


def sample_classes(x, w):
    labels = placeholder("t", [None, 1], tf.int64)
    return tf.reduce_mean(tf.nn.nce_loss(w, tf.zeros(4), labels, tf.matmul(x, w, name="y"), 2, 4))


@pytest.mark.parametrize("loss", [fit_line, reconstruct, sample_classes])
def test_a_loss_is_no_output(loss):
    weights = floats(4, 4)
    with new_graph() as graph:
        w = v1.Variable(weights, name="w", use_resource=False)
        v1.train.GradientDescentOptimizer(0.1).minimize(loss(placeholder(), w))
    model = load(freeze(graph.as_graph_def(), w=weights))
    assert (names(model.inputs), names(model.outputs)) == (["x"], ["y"])


@pytest.mark.parametrize("use_resource", [False, True])
def test_leftovers_of_layers_are_no_outputs(use_resource, tmp_path):
    with new_graph() as graph, v1.Session() as session:
        x, lengths = placeholder(), placeholder("lengths", [None], tf.int32)
        w = v1.Variable(floats(4, 4), use_resource=use_resource)
        tf.less(tf.shape(x)[0] * 4, 1000)
        tf.reduce_min(lengths)
        tf.cond(x[0, 0] > 0, lambda: v1.assign_sub(w, w / 2), lambda: tf.identity(w))
        tf.matmul(x, w, name="y")
        tf.identity(tf.shape(x)[0], "count")
        tf.matmul(tf.ones_like(x), w, name="prior")
        session.run(w.initializer)
        v1.train.Saver().save(session, str(tmp_path / "model"))
    assert names(load(graph, weights=tmp_path).outputs) == ["y", "count", "prior"]


def test_a_shape_that_differs_from_the_models_is_reported(tmp_path):
    with new_graph() as graph:
        tf.negative(placeholder(shape=[1, None]))
    path = tmp_path / "model.pb"
    path.write_bytes(graph.as_graph_def().SerializeToString())
    notes = [command_json("inspect", path, f"--shape={shape}")["repairs"] for shape in ["1,5", "-1,5", "2,5"]]
    assert [len(note) for note in notes] == [0, 1, 1]


def test_queues_and_iterators_are_inputs():
    with new_graph() as graph:
        batch, _ = v1.data.make_one_shot_iterator(tf.data.Dataset.from_tensors((X, 1))).get_next("batch")
        _, count = v1.FIFOQueue(1, [tf.string, tf.int32]).dequeue("queue")
        tf.add(batch, tf.cast(count, tf.float32), "y")
    model = load(graph)
    assert model.inputs == [("batch", "float32", (None, 4)), ("queue:1", "int32", None)]
    assert_same(model.run({"batch": X[:1], "queue:1": np.int32(2)})["y"], X[:1] + 2)


@pytest.mark.parametrize("use_resource", [False, True])
def test_variables_that_were_frozen_under_a_loop_and_an_update(use_resource):
    with new_graph() as graph:
        x, training = placeholder(), placeholder("p", [], tf.bool)
        mean = v1.Variable(X[0], name="mean", use_resource=use_resource)

        def train():
            with tf.control_dependencies([v1.assign_sub(mean, x[0])]):
                return x * 2

        y = tf.cond(training, train, lambda: x - mean)
        loop = tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * mean.read_value()), [0, y])
        tf.identity(loop[1], "y")
    model = load(freeze(graph.as_graph_def(), mean=X[0]), outputs=["y"])
    assert_same(model.run({"x": X, "p": np.True_})["y"], X * 2 * X[0] ** 3)
    assert_same(model.run(X)["y"], (X - X[0]) * X[0] ** 3)


def test_only_a_training_switch_is_false_by_default():
    with new_graph() as graph:
        x, rate = placeholder(), placeholder("rate", [])
        tf.cond(placeholder("p", [], tf.bool), lambda: tf.nn.dropout(x, rate), lambda: -x, name="a")
        tf.cond(placeholder("q", [], tf.bool), lambda: x, lambda: -x, name="b")
    assert_same(load(graph, inputs=["x"], outputs=["a/Merge"]).run(X)["a/Merge"], -X)
    assert_same(load(graph, set={"p": "False"}, outputs=["a/Merge"]).run({"x": X})["a/Merge"], -X)
    with pytest.raises(thaw.InputError, match="'q'"):
        load(graph, inputs=["x"], outputs=["b/Merge"])


def test_summaries_that_an_output_waits_for_are_left_out():
    with new_graph() as graph:
        x = placeholder()
        with tf.control_dependencies([v1.summary.histogram("h", x)]):
            tf.negative(x, "y")
    assert_same(load(graph).run(X)["y"], -X)


def test_everything_unsupported_is_listed_at_once():
    with new_graph() as graph:
        x = placeholder()
        tf.io.read_file("weights.txt", name="reader")
        v1.py_func(np.negative, [x], tf.float32, name="python")
    graph_def = graph.as_graph_def()
    add_node(graph_def, "first", "Acme", "x")
    add_node(graph_def, "second", "Acme", "first:3", "reader")
    add_node(graph_def, "fine", "Relu", "second")
    add_node(graph_def, "effect", "AcmeWrite", "x")
    add_node(graph_def, "needless", "AcmeSpare", "x")
    add_node(graph_def, "y", "AcmeLast", "fine", "python", "^effect")
    with pytest.raises(thaw.UnsupportedError) as raised:
        load(graph_def, outputs=["y"])
    lines = [line.split(":")[0].strip() for line in str(raised.value).splitlines() if line.startswith("  ")]
    assert sorted(lines) == [
        "Acme at 'first', 'second'",
        "AcmeLast at 'y'",
        "AcmeWrite at 'effect'",
        "PyFunc at 'python'",
        "ReadFile at 'reader'",
    ]


def test_a_cut_after_an_unknown_op_has_the_type_that_its_readers_say():
    graph_def = v1.GraphDef()
    add_node(graph_def, "a", "Acme")
    add_node(graph_def, "y", "Neg", "a", T={"type": "DT_INT64"})
    assert_same(load(graph_def, inputs=["a"]).run(np.int64([2]))["y"], np.int64([-2]))


def test_a_cut_after_a_node_whose_input_is_gone():
    graph_def = v1.GraphDef()
    add_node(graph_def, "a", "Relu", "gone", T={"type": "DT_DOUBLE"})
    add_node(graph_def, "y", "Neg", "a")
    assert_same(load(graph_def, inputs=["a"]).run(np.float64([2]))["y"], np.float64([-2]))


def test_an_update_of_a_frozen_variable_gives_its_value_and_stores_nothing():
    with new_graph() as graph:
        rows = v1.Variable(X, name="rows", use_resource=False)
        v1.scatter_add(v1.assign_sub(rows, X / 2), [1], placeholder(), name="y")
    model = load(freeze(graph.as_graph_def(), rows=X), outputs=["y"])
    for _ in range(2):
        assert_same(model.run(X[:1])["y"], np.stack([X[0] / 2, X[1] / 2 + X[0]]))


def test_inspect_reports_each_repair(tmp_path):
    with new_graph() as graph:
        x = v1.FIFOQueue(1, [tf.float32], [4]).dequeue("batch")
        mean = v1.Variable(X[0], name="mean", use_resource=False)
        y = tf.cond(placeholder("p", [], tf.bool), lambda: x - v1.assign(mean, x, name="keep"), lambda: x)
        with tf.control_dependencies([v1.summary.histogram("h", x)]):
            tf.identity(y, "y")
    path = tmp_path / "model.pb"
    path.write_bytes(freeze(graph.as_graph_def(), mean=X[0]).SerializeToString())
    nodes = [repair.split("'")[1] for repair in command_json("inspect", path)["repairs"]]
    assert sorted(nodes) == ["batch", "cond/keep", "cond/keep/Switch", "h", "p"]
