import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import small_models
import tensorflow as tf
from small_models import DEMO, command, command_error, command_json, v1, write_graph

TENSORFLOW = ["--against", "tensorflow", "--python", sys.executable]
X = np.random.default_rng(0).normal(size=(1, 8, 8, 3)).astype(np.float32)


@pytest.fixture(autouse=True)
def _with_files(in_scratch_folder):
    np.save("x.npy", X)


def convolutions(path, wrong=None):
    """Three layers that are each fused into one node. The node `wrong` has other weights."""

    def build():
        random = np.random.default_rng(1)

        def weights(user, *shape):
            return tf.constant(
                random.normal(size=shape) + (user == wrong), tf.float32, name=user + "_weights"
            )

        x = v1.placeholder(tf.float32, [None, 8, 8, 3], "x")
        for i in range(3):
            x = tf.nn.conv2d(x, weights(f"conv{i}", 3, 3, 3, 3), 1, "SAME", name=f"conv{i}")
            x = tf.nn.relu(tf.nn.bias_add(x, weights(f"bias{i}", 3), name=f"bias{i}"), f"relu{i}")

    return write_graph(path, build)


def first_difference(*words):
    (check,) = command_json("verify", *words, status=1)["checks"]
    return check["first_difference"]


def test_a_right_model_agrees_with_the_reference_on_a_generated_input(tmp_path):
    last_line = command("verify", convolutions(tmp_path / "a.pb")).stdout.splitlines()[-1]
    compared, not_compared = last_line.split("Not compared:")
    assert "1 output and 3 inner tensors" in compared
    assert "generated" in compared
    assert "import" in not_compared
    assert "preprocessing" in not_compared


@pytest.mark.parametrize("wrong", ["conv0", "bias1", "conv2"])
def test_names_a_node_inside_a_fusion_against_another_model(tmp_path, wrong):
    words = [convolutions(tmp_path / "a.pb", wrong), "x.npy", "--against", convolutions(tmp_path / "b.pb")]
    first = first_difference(*words)
    assert first["node"] == wrong
    assert first["error"] > first["allowed"] > 0
    assert f"'{wrong}_weights'" in command("verify", *words, status=1).stdout


def test_any_saved_array_named_after_a_tensor_counts(tmp_path):
    right, wrong = convolutions(tmp_path / "a.pb"), convolutions(tmp_path / "b.pb", "bias1")
    command("run", right, "x.npy", "--outputs", "relu0,conv1,bias1,relu2", "-o", "all.npz")
    command("verify", right, "x.npy", "--against", "all.npz")
    assert first_difference(wrong, "x.npy", "--against", "all.npz")["node"] == "bias1"

    saved = np.load("all.npz")
    np.savez("inner.npz", **{"relu2": saved["relu2"], "conv1:0": saved["conv1"] + 1})
    assert first_difference(right, "x.npy", "--against", "inner.npz")["node"] == "conv1"
    np.savez("one.npz", saved["relu2"])
    assert "may be earlier" in command("verify", wrong, "x.npy", "--against", "one.npz", status=1).stdout
    np.savez("typos.npz", rellu2=X, other=X)
    assert "did you mean 'relu2'" in command_error("verify", right, "x.npy", "--against", "typos.npz")


def test_names_the_step_of_a_loop(tmp_path):
    def loop(path, wrong_step):
        def body(i, x):
            return i + 1, tf.add(x, tf.cast(tf.equal(i, wrong_step), tf.float32), "nudged")

        def build():
            x = v1.placeholder(tf.float32, [2], "x")
            tf.identity(tf.while_loop(lambda i, x: i < 5, body, [0, x])[1], "y")

        return write_graph(path, build)

    command("verify", loop(tmp_path / "a.pb", 3), "--outputs", "y")
    first = first_difference("a.pb", "--outputs", "y", "--against", loop(tmp_path / "b.pb", 9))
    assert first["node"].endswith("/Equal")
    assert first["step"] == 4


def test_detections_in_another_order_are_no_difference():
    words = [DEMO / "retinanet.h5", DEMO / "shapes.png", "--detections", "boxes", "--resize", "none"]
    command("run", *words, "-o", "boxes.npz")
    swapped = dict(np.load("boxes.npz"))
    for array in swapped.values():
        array[0, [0, 1]] = array[0, [1, 0]]
    np.savez("swapped.npz", **swapped)
    assert "matched by overlap" in command("verify", *words, "--against", "swapped.npz").stdout
    swapped["boxes"][0, 0] += 1
    np.savez("moved.npz", **swapped)
    command("verify", *words, "--against", "moved.npz", status=1)


def test_tensorflow_is_not_given_a_restore_op_that_writes_a_file():
    with tf.Graph().as_default(), v1.Session() as session:
        tf.multiply(v1.placeholder(tf.float32, [2], "x"), v1.Variable(2.0), "y")
        session.run(v1.global_variables_initializer())
        saver = v1.train.Saver()
        saver.save(session, "./model")
        write = tf.io.write_file("written", "text", name="write")
        meta = saver.export_meta_graph()
    restore = next(node for node in meta.graph_def.node if node.name == meta.saver_def.restore_op_name)
    restore.input.append(f"^{write.name}")
    Path("model.meta").write_bytes(meta.SerializeToString())
    message = command_error("verify", "model.meta", "--outputs", "y", *TENSORFLOW)
    assert "'write' ('WriteFile')" in message
    assert not Path("written").exists()


def test_names_a_node_in_a_function_against_tensorflow(tmp_path):
    """The fault is planted by a Python that gives TensorFlow another file."""

    def save(folder, step):
        module = tf.Module()
        module.scale = tf.Variable(3.0)

        @tf.function(input_signature=[tf.TensorSpec([2], name="x"), tf.TensorSpec([], tf.string, "text")])
        def serve(x, text):
            planted = tf.add(tf.sin(x * module.scale), step, "planted")
            return {"y": tf.exp(planted), "echo": tf.strings.join([text, b"\0"])}

        tf.saved_model.save(module, folder, serve)

    save("ours", 1.0)
    save("theirs", 2.0)
    np.savez("feed.npz", x=np.float32([1, 2]), text=np.bytes_(b"a"))
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\ncd theirs && exec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    (tmp_path / "theirs" / "ours").symlink_to(".")
    words = ["verify", "ours", "feed.npz", "--against", "tensorflow", "--python", python]
    (check,) = command_json(*words, status=1)["checks"]
    assert check["first_difference"]["node"].endswith("/planted")
    assert {output["name"]: output["agrees"] for output in check["outputs"]} == {"echo": True, "y": False}


def test_agrees_with_keras_and_leaves_no_files(tmp_path, monkeypatch):
    inner = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Conv2D(2, 3, activation="relu")])
    keras.Sequential([keras.Input((8, 8, 3)), inner, keras.layers.Dense(3)]).save("model.keras")
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    result = command_json("verify", "model.keras", "x.npy", *TENSORFLOW)
    assert result["against"].startswith("Keras 3")
    assert result["checks"][0]["inner_tensors"] == 3
    assert list((tmp_path / "temporary").iterdir()) == []


def test_keras_never_gets_a_lambda():
    layers = [keras.Input((8, 8, 3)), keras.layers.Dense(2, name="dense"), keras.layers.Lambda(lambda x: x)]
    keras.Sequential(layers).save("model.h5")
    assert "has a Lambda" in command_error("verify", "model.h5", "--outputs", "dense", *TENSORFLOW)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--against", "tensorflw"], "--against takes reference"),
        (["--against", "tensorflow", "--python", "no-such-python"], "cannot start"),
        (["--against", "tensorflow", "--python", "false"], "gave no answer"),
        (["--python", "python3"], "only for --against tensorflow"),
        (["--my-input", "x.npy"], "needs the one picture"),
    ],
)
def test_bad_usage(tmp_path, words, cause):
    assert cause in command_error("verify", small_models.identity(tmp_path, shape=[2]), *words)
