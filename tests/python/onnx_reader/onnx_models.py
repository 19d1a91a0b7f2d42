"""Builds small ONNX models, and compares Thaw's answers with ONNX Runtime's."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import thaw
from onnx import helper, numpy_helper

COMMAND = Path(thaw.__file__).parents[2] / "thaw"

onnxruntime.disable_telemetry_events()


def command_json(*words, status=0):
    done = subprocess.run([COMMAND, *map(str, words), "--json"], capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def node(op, inputs, outputs="y", **attributes):
    """Names are separated by spaces, and _ is one that is left out."""
    inputs, outputs = ([name.strip("_") for name in names.split()] for names in (inputs, outputs))
    return helper.make_node(op, inputs, outputs, **attributes)


def declare(name, array, is_open=False):
    shape = [None] * array.ndim if is_open else array.shape
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def untyped(names):
    return [helper.make_empty_tensor_value_info(name) for name in names.split()]


def make_model(nodes, feeds, weights=None, outputs="y", opset=18, is_open=False, functions=()):
    graph = helper.make_graph(
        nodes,
        "model",
        [declare(name, array, is_open) for name, array in feeds.items()],
        untyped(outputs),
        [numpy_helper.from_array(np.asarray(array), name) for name, array in (weights or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10, functions=functions)


def save(model, name="model.onnx"):
    Path(name).write_bytes(model.SerializeToString())
    return name


def runtime_answers(path, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"]).run(None, feeds)


def assert_same(ours, theirs, rtol=1e-4, atol=1e-4):
    for got, wanted in zip(ours, theirs, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind in "fc":
            np.testing.assert_allclose(got, wanted, rtol=rtol, atol=atol)
        else:
            np.testing.assert_array_equal(got, wanted)


def check(nodes, feeds, weights=None, **options):
    """With the dimensions of the inputs open, and then fixed."""
    for is_open in (True, False):
        path = save(make_model(nodes, feeds, weights, is_open=is_open, **options))
        assert_same(thaw.load(path, threads=1).run(feeds).values(), runtime_answers(path, feeds))
    return path


def claimed_ops(folder):
    """The ops in the importer's table: those that it does not call unknown in a model that has them all."""
    ops = sorted({schema.name for schema in onnx.defs.get_all_schemas() if schema.domain == ""})
    nodes = [node(op, "x", op) for op in ops]
    path = save(make_model(nodes, {"x": floats(1)}, outputs=" ".join(ops)), Path(folder, "all.onnx"))
    report = command_json("inspect", path, status=3)
    unknown = {problem["op"] for problem in report["unsupported"] if not problem["reason"]}
    return [op for op in ops if op not in unknown], sorted(unknown)
