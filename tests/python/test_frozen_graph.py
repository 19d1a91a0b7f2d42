"""Writing a repaired frozen graph, which TensorFlow and Thaw then run."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import thaw
from graphs import freeze, names, new_graph, tensor_name, v1
from oracle import SESSION_CONFIG, assert_same
from small_models import command, command_error

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

X = np.float32([[1, -2], [3, 4]])
WEIGHTS = np.float32([[0.5, -1], [2, 0.25]])


def frozen(source, **options):
    thaw.load(source, **options).save("frozen.pb")
    return v1.GraphDef.FromString(Path("frozen.pb").read_bytes())


def ops_of(graph):
    return {node.op for body in (graph.node, *(f.node_def for f in graph.library.function)) for node in body}


def assert_gives(graph, feeds, expected, tensors=None):
    """Twice in TensorFlow and in Thaw, which needs no options to know the names."""
    tensors = tensors or {}
    assert not ops_of(graph) & {"VariableV2", "VarHandleOp", "ReadVariableOp"}
    model = thaw.load("frozen.pb")
    assert names(model.outputs) == list(expected)
    with v1.Session(graph=tf.Graph(), config=SESSION_CONFIG) as session:
        tf.import_graph_def(graph, name="")
        fetches = {name: tensor_name(tensors.get(name, name)) for name in expected}
        for _ in range(2):
            fed = {tensor_name(name): value for name, value in feeds.items()}
            for results in (session.run(fetches, fed), model.run(feeds)):
                for name, value in expected.items():
                    assert_same(np.asarray(results[name]), np.asarray(value), what=name)


def save_checkpoint(graph):
    with v1.Session(graph=graph, config=SESSION_CONFIG) as session:
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, "./model")
    return "model.meta"


def write(graph_def):
    Path("source.pb").write_bytes(graph_def.SerializeToString())
    return "source.pb"


@pytest.mark.parametrize("functional", [False, True])
@pytest.mark.parametrize("use_resource", [False, True])
def test_variables_in_loops_and_branches(functional, use_resource):
    with new_graph(functional) as graph:
        x = v1.placeholder(tf.float32, [None, 2], "x")
        w = v1.Variable(WEIGHTS, use_resource=use_resource)

        def step(i, y):
            return i + 1, tf.cond(i > 0, lambda: tf.matmul(y, w), lambda: y + tf.gather(w, i))

        tf.identity(tf.while_loop(lambda i, _: i < 3, step, [0, x])[1], "y")
        source = save_checkpoint(graph)
    assert_gives(frozen(source, outputs=["y"]), {"x": X}, {"y": (X + WEIGHTS[0]) @ WEIGHTS @ WEIGHTS})


def test_what_freezing_broke():
    with new_graph() as graph:
        x = v1.placeholder(tf.float32, [2, 2], "x")
        w = v1.Variable(WEIGHTS, use_resource=False, name="w")
        tf.identity(
            tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y + tf.gather(w._ref(), i)), [0, x])[1],
            "y",
        )
        tf.identity(v1.assign_sub(w, x), "less")
        tf.identity(v1.scatter_add(w, [1], x[:1]), "more")
    broken = freeze(graph.as_graph_def(), w=WEIGHTS)
    with pytest.raises(ValueError, match="float_ref"), tf.Graph().as_default():
        tf.import_graph_def(broken)
    expected = {"y": X + WEIGHTS.sum(0), "less": WEIGHTS - X, "more": WEIGHTS + np.stack([0 * X[0], X[0]])}
    assert_gives(frozen(write(broken), outputs=list(expected)), {"x": X}, expected)


def test_a_handle_that_freezing_left_in_a_loop():
    with new_graph() as graph:
        x = v1.placeholder(tf.float32, [2, 2], "x")
        w = v1.Variable(WEIGHTS, use_resource=True, name="w")
        tf.identity(tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, tf.matmul(y, w)), [0, x])[1], "y")
    broken = freeze(graph.as_graph_def(), w=WEIGHTS)
    for node in broken.node:
        if node.op == "ReadVariableOp":
            node.op = "Identity"
            node.attr["T"].type = node.attr["dtype"].type
            del node.attr["dtype"]
    assert_gives(frozen(write(broken), outputs=["y"]), {"x": X}, {"y": X @ WEIGHTS @ WEIGHTS})


def test_functions_from_text():
    @tf.function(autograph=False)
    def checked(x):
        tf.debugging.assert_greater(x[0, 0], 0.0)
        return 2 * x

    with new_graph(functional=True) as graph:
        tf.identity(checked(v1.placeholder(tf.float32, [2, 2], "x")), "y")
    Path("source.pbtxt").write_text(str(graph.as_graph_def()))
    assert_gives(frozen("source.pbtxt"), {"x": X}, {"y": 2 * X})


def test_saved_model_with_a_vocabulary_keeps_its_public_names():
    Path("words.txt").write_text("cold\nwarm\n")
    module = tf.Module()
    module.table = tf.lookup.StaticHashTable(
        tf.lookup.TextFileInitializer("words.txt", tf.string, -2, tf.int64, -1), 0
    )
    module.w = tf.Variable(WEIGHTS)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "words")], autograph=False)
    def serve(words):
        ids = module.table.lookup(words)
        return {"rows": tf.gather(module.w, ids), "words": ids}

    tf.saved_model.save(module, "saved", serve)
    done = command("convert", "saved", "-o", "frozen.pb")
    assert "'words' as 'words_1'" in done.stderr
    graph = v1.GraphDef.FromString(Path("frozen.pb").read_bytes())
    shutil.rmtree("saved")
    Path("words.txt").unlink()
    expected = {"rows": WEIGHTS[[1, 0]], "words": np.int64([1, 0])}
    assert_gives(graph, {"words": np.array([b"warm", b"hot"])}, expected, {"words": "words_1"})


def test_cuts_settings_and_shapes():
    with new_graph() as graph:
        x = v1.placeholder(tf.float32, [None, 2], "x")
        flag = v1.placeholder(tf.bool, [], "flag")
        scale = v1.placeholder_with_default(3.0, [], "scale")
        middle = tf.exp(x, "middle")
        tf.split(tf.cond(flag, lambda: tf.sin(middle), lambda: middle * scale), 2, axis=1, name="parts")
    options = {"inputs": ["middle", "scale"], "outputs": ["parts:1", "parts"], "shape": {"middle": [2, 2]}}
    result = frozen(write(graph.as_graph_def()), set={"flag": False}, **options)
    assert not ops_of(result) & {"Exp", "Sin", "Switch", "Merge"}
    assert thaw.load("frozen.pb").inputs[0].shape == (2, 2)
    assert_gives(result, {"middle": X}, {"parts:1": 3 * X[:, 1:], "parts": 3 * X[:, :1]})


def test_state_is_refused_unless_only_training_writes_it():
    with new_graph() as graph:
        x = v1.placeholder(tf.float32, [2, 2], "x")
        training = v1.placeholder(tf.bool, [], "training")
        mean = v1.Variable(WEIGHTS, use_resource=False, name="mean")
        tf.identity(x - tf.cond(training, lambda: tf.identity(v1.assign_add(mean, x)), lambda: mean + 0), "y")
        tf.identity(v1.assign_add(mean, x), "total")
        source = save_checkpoint(graph)
    assert_gives(frozen(source, outputs=["y"]), {"x": X}, {"y": X - WEIGHTS})
    message = command_error("convert", source, "--outputs=total", "-o", "state.pb", status=3)
    assert "writes 'mean'" in message
    assert not Path("state.pb").exists()


def test_an_op_that_thaw_lacks_is_written_only_without_the_check():
    with new_graph() as graph:
        v1.py_func(lambda x: x, [v1.placeholder(tf.float32, [2], "x")], tf.float32, name="y")
    source = write(graph.as_graph_def())
    assert "PyFunc" in command_error("convert", source, "-o", "m.pb", status=3)
    command("convert", source, "-o", "m.pb", "--no-check")
    assert "PyFunc" in ops_of(v1.GraphDef.FromString(Path("m.pb").read_bytes()))


def test_other_formats_are_refused():
    with new_graph() as graph:
        tf.exp(v1.placeholder(tf.float32, [2], "x"))
    model = thaw.load(write(graph.as_graph_def()))
    for name in ("m.thaw", "m.onnx"):
        model.save(name)
        assert "frozen graph" in command_error("convert", name, "-o", "m.pb", status=3)
