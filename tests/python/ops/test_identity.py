"""Ops that hand values on, and the rarer spellings of the ops that give a graph its structure."""

import numpy as np
import pytest
import tensorflow as tf
import thaw
from graphs import assert_runs_like, load, new_graph, v1
from oracle import Case, as_array, assert_same, floats, ints, table

ops = tf.raw_ops
X = floats(2, 3)


def stateful_case(index, x):
    spec = tf.TensorSpec(None, x.dtype)
    branches = [
        tf.function(branch).get_concrete_function(spec) for branch in (lambda x: x + 1, lambda x: x * x)
    ]
    return ops.Case(branch_index=index, input=[x], Tout=[x.dtype], branches=branches)


def batched(x):
    return tf.nondifferentiable_batch_function(1, 2, 0)(lambda rows: rows * 2)(x)


def for_device(names):
    return ops.DeviceIndex(device_names=names)


def fake_parameter_shape(shape):
    """Its elements are undefined."""
    return tf.shape(ops.FakeParam(dtype=tf.float32, shape=shape))


test_op = table(
    [
        *(Case(op, X) for op in ("Snapshot", "StopGradient", "PreventGradient", "GuaranteeConst")),
        *(Case("Identity", X).renamed(op).like(tf.identity) for op in ("Copy", "CopyHost")),
        Case("DebugGradientIdentity", X),
        *(Case(for_device, names=names) for names in (["GPU", "CPU"], ["CPU"], ["GPU", "TPU"])),
        *(Case(fake_parameter_shape, shape=shape) for shape in ([2, 3], [None, 3])),
        Case("IdentityN", [X, ints(0), as_array(["a"])]),
        *(Case(stateful_case, np.int32(index), X) for index in (0, 1, -1)),
        Case(batched, X).like(lambda x: x * 2),
    ]
)


def respelled(graph, **new_names):
    graph_def = graph.as_graph_def()
    for node in graph_def.node:
        node.op = new_names.get(node.op, node.op)
    return graph_def


def test_other_names_of_placeholders_constants_variables_and_loops():
    with new_graph() as graph:
        x = v1.placeholder(tf.float32, [2, 3], "x")
        weight = v1.Variable(3.0, use_resource=False)
        y = v1.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, y * x), [0, x])[1]
        tf.multiply(y, v1.assign(weight, 2.0), "y")
    twins = {op: f"Ref{op}" for op in ("Identity", "Enter", "Switch", "Merge", "Exit", "NextIteration")}
    graph_def = respelled(
        graph, Placeholder="PlaceholderV2", Const="HostConst", VariableV2="Variable", **twins
    )
    assert_runs_like(load(graph_def, outputs=["y"]), graph, {"x": X})


def test_xla_launch_runs_its_function():
    with new_graph() as graph:
        tf.identity(tf.function(tf.nn.softmax)(v1.placeholder(tf.float32, [2, 3], "x")), "y")
    graph_def = respelled(graph, PartitionedCall="XlaLaunch")
    launch = next(node for node in graph_def.node if node.op == "XlaLaunch")
    launch.attr["function"].CopyFrom(launch.attr["f"])
    del launch.attr["f"]
    assert_runs_like(load(graph_def), graph, {"x": X})


def dequeue(op):
    queue = getattr(ops, "FIFOQueueV2" if op.endswith("V2") else "FIFOQueue")(component_types=[tf.float32])
    count = {"n": 2} if "Many" in op or "UpTo" in op else {}
    return getattr(ops, op)(handle=queue, component_types=[tf.float32], name="x", **count)


def next_element(op):
    types = {"output_types": [tf.float32], "output_shapes": [[None, 3]]}
    return getattr(ops, op)(iterator=ops.IteratorV2(shared_name="", container="", **types), name="x", **types)


@pytest.mark.parametrize(
    ("make", "op"),
    [
        *(
            (dequeue, f"QueueDequeue{kind}{version}")
            for kind in ("", "Many", "UpTo")
            for version in ("", "V2")
        ),
        (next_element, "IteratorGetNextSync"),
    ],
)
def test_the_end_of_a_pipeline_is_an_input(make, op):
    with new_graph() as graph:
        tf.square(make(op)[0], "y")
    assert_runs_like(load(graph), graph, {"x": X})


def test_first_version_of_a_vocabulary_file(tmp_path):
    (tmp_path / "words.txt").write_text("fig\npear\n")
    with new_graph() as graph:
        words = ops.HashTable(key_dtype=tf.string, value_dtype=tf.int64)
        file = str(tmp_path / "words.txt")
        fill = ops.InitializeTableFromTextFile(
            table_handle=words, filename=file, key_index=-2, value_index=-1
        )
        x = v1.placeholder(tf.string, None, "x")
        y = ops.LookupTableFind(table_handle=words, keys=x, default_value=np.int64(-1), name="y")
    (tmp_path / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
    queries = as_array(["pear", "plum"])
    with v1.Session(graph=graph) as session:
        session.run(fill)
        assert_same(thaw.load(tmp_path / "model.pb").run(queries)["y"], session.run(y, {x: queries}))
