"""--timeout and --max-memory."""

import os
import pickle
import resource
from pathlib import Path

import numpy as np
import pytest
import small_models
import tensorflow as tf
import thaw
from small_models import command, command_error, v1, write_graph

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


@pytest.fixture(autouse=True)
def feed(in_scratch_folder):
    np.save("x.npy", np.float32(1))


def model_of(build):
    return write_graph(Path("model.pb"), lambda: tf.identity(build(v1.placeholder(tf.float32, [], "x")), "y"))


def filled(x):
    return tf.reduce_sum(tf.cumsum(tf.fill([100_000_000], x)))


def growing(start, grow):
    return tf.while_loop(lambda _: True, lambda value: [grow(value)], [start])[0]


def test_timeout_ends_a_loop_and_keeps_the_earlier_output(tmp_path):
    Path("out.npz").write_text("earlier")
    message = command_error("run", small_models.endless(tmp_path), "x.npy", "-o", "out.npz", "--timeout=50ms")
    assert message == "thaw: the time limit of 0.05 s is passed; raise --timeout\n"
    assert [path.read_text() for path in tmp_path.glob("out*")] == ["earlier"]


@pytest.mark.parametrize("words", ["inspect --layers", "bench", "convert -o out.onnx", "mo --input_model"])
def test_timeout_ends_one_kernel_while_the_model_loads(words):
    def build(x):
        sums = tf.nn.avg_pool2d(tf.ones([1, 1000, 1000, 1]), 1000, 1, "SAME")
        return x + sums

    assert "--timeout" in command_error(*words.split(), model_of(build), "--timeout", "0.05")
    assert sorted(os.listdir()) == ["model.pb", "x.npy"]


def test_timeout_ends_tensorflow_and_removes_its_folder(tmp_path):
    Path("python").write_text("#!/bin/sh\necho $$ > pid\nexec sleep 100\n")
    Path("python").chmod(0o755)
    os.mkdir("scratch")
    words = [
        "verify",
        model_of(tf.abs),
        "x.npy",
        "--against=tensorflow",
        "--python=./python",
        "--timeout=0.5",
    ]
    assert "--timeout" in command_error(*words, env={**os.environ, "TMPDIR": str(tmp_path / "scratch")})
    assert not os.listdir("scratch")
    assert not Path("pid").exists() or not Path("/proc", Path("pid").read_text().strip()).exists()


@pytest.mark.parametrize("size", ["256M", "256mb", " 256 MiB", "0.25G", "262144k", "268435456"])
def test_a_tensor_past_the_limit_is_refused(size):
    message = command_error("run", model_of(filled), "x.npy", "--max-memory", size)
    assert "the memory limit of 256 MiB is passed: a tensor of" in message and "raise --max-memory" in message


@pytest.mark.parametrize(
    "build",
    [lambda x: tf.fill([1 << 29], x), lambda x: tf.strings.as_string(tf.fill([1 << 18], x), width=1 << 13)],
    ids=["a tensor", "strings"],
)
def test_a_limit_of_the_system_is_an_error_too(build):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (64 << 20, 64 << 20))

    assert "out of memory" in command_error("run", model_of(build), "x.npy", "--threads=1", preexec_fn=limit)


def test_memory_outside_tensors_counts():
    model = model_of(lambda x: growing(tf.as_string(x), lambda text: text + text))
    message = command_error("run", model, "x.npy", "-o", "out.npz", "--max-memory=32M")
    assert message == "thaw: the memory limit of 32 MiB is passed; raise --max-memory\n"
    assert not Path("out.npz").exists()


def test_reserved_addresses_and_freed_tensors_do_not_count():
    def build(x):
        weights = np.ones([256, 256], np.float32) / 256
        step = lambda i, rows: (i + 1, rows @ weights)  # noqa: E731
        return tf.while_loop(lambda i, _: i < 300, step, (0, tf.fill([200, 256], x)))[1]

    command(
        "run", model_of(build), "x.npy", "--max-memory=32M", "--timeout=1m", "--threads=16", "-o", "out.npz"
    )
    assert (np.load("out.npz")["y"] == 1).all()


@pytest.mark.parametrize("option", ["--max-memory=2X", "--max-memory=-1G", "--timeout=0", "--timeout=nan"])
def test_a_limit_that_means_nothing(option):
    name, value = option.split("=")
    assert f"{name}: '{value}' is not" in command_error("inspect", "model.pb", option)


def test_a_models_budget_counts_what_is_held_and_is_its_own():
    path = model_of(lambda x: tf.fill([tf.cast(x, tf.int32)], x))
    model, mebibyte = thaw.load(path, max_memory="10M"), np.float32(1 << 18)
    for count in (3, 9, 1, 6):  # the blocks of earlier runs make way
        assert model.run(count * mebibyte)["y"].nbytes == count << 20
    held = model.run(6 * mebibyte)
    for same in (model, pickle.loads(pickle.dumps(model))):
        with pytest.raises(thaw.InputError, match=r"limit of 10 MiB is passed.*raise max_memory"):
            same.run((6 if same is model else 11) * mebibyte)
    assert thaw.load(path).run(11 * mebibyte)["y"].nbytes == 11 << 20
    del held
    assert model.run(6 * mebibyte)["y"].nbytes == 6 << 20


def test_the_timeout_of_a_load():
    path = model_of(tf.abs)
    with pytest.raises(thaw.TimedOutError, match="loading passed its timeout of 0 s"):
        thaw.load(path, timeout=0)
    assert thaw.load(path, timeout=60, max_memory=1 << 20).run(np.float32(-1))["y"] == 1
