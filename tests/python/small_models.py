"""Tiny models for the tests of the command and the package, and a way to run the command."""

import json
import os
import subprocess
import sys
from pathlib import Path

import tensorflow as tf
import thaw

COMMAND = Path(thaw.__file__).parents[2] / "thaw"
DATA = Path(__file__).parents[1] / "data"
DEMO = Path(__file__).parents[2] / "demo"
v1 = tf.compat.v1


def command(*words, status=0, **options):
    done = subprocess.run([COMMAND, *map(str, words)], capture_output=True, text=True, timeout=60, **options)
    assert done.returncode == status, done.stderr
    return done


def command_json(*words, status=0):
    return json.loads(command(*words, "--json", status=status).stdout)


def command_error(*words, status=2, **options):
    done = command(*words, status=status, **options)
    assert done.stdout == ""
    return done.stderr


def python(code, *arguments):
    environment = {**os.environ, "PYTHONPATH": str(Path(thaw.__file__).parents[1])}
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, timeout=120, env=environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def write_graph(path, build):
    with tf.Graph().as_default() as graph:
        build()
    path.write_bytes(graph.as_graph_def().SerializeToString())
    return path


def identity(folder, dtype=tf.float32, shape=None):
    """y = x."""
    return write_graph(folder / "identity.pb", lambda: tf.identity(v1.placeholder(dtype, shape, "x"), "y"))


def arithmetic(folder):
    """sum = a + b and scaled = a * scale, which is 2 unless it is fed."""

    def build():
        a, b = v1.placeholder(tf.float32, [None, 2], "a"), v1.placeholder(tf.float32, [2], "b")
        tf.add(a, b, "sum")
        tf.multiply(a, v1.placeholder_with_default(2.0, [], "scale"), "scaled")

    return write_graph(folder / "arithmetic.pb", build)


def endless(folder):
    """Never ends when x is positive."""

    def build():
        x = v1.placeholder(tf.float32, [], "x")
        tf.identity(tf.while_loop(lambda value: value > 0, lambda value: [value + 1], [x])[0], "y")

    return write_graph(folder / "endless.pb", build)


def unknown_ops(folder):
    path = folder / "unknown.pbtxt"
    path.write_text("""
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
        node { name: "first" op: "Frobnicate" input: "x" }
        node { name: "second" op: "Twiddle" input: "first" }
    """)
    return path


def counter(folder):
    """A SavedModel whose default signature adds `step` to a variable that starts at 10; `peek` reads it."""
    module = tf.Module()
    module.count = tf.Variable(10.0)
    add = tf.function(lambda step: {"total": module.count.assign_add(step)})
    peek = tf.function(lambda: {"total": module.count + 0})
    signatures = {
        "serving_default": add.get_concrete_function(tf.TensorSpec([], name="step")),
        "peek": peek.get_concrete_function(),
    }
    tf.saved_model.save(module, str(folder / "counter"), signatures)
    return folder / "counter"
