"""Builds GraphDefs for the tests of import."""

import contextlib
import tempfile
from pathlib import Path

import tensorflow as tf
import thaw
from oracle import SESSION_CONFIG, assert_same
from tensorflow.python.ops import control_flow_util

v1 = tf.compat.v1


@contextlib.contextmanager
def new_graph(functional=False):
    """A default graph whose conditions and loops are If and While, or else Switch and Merge."""
    before = control_flow_util.ENABLE_CONTROL_FLOW_V2
    control_flow_util.ENABLE_CONTROL_FLOW_V2 = functional
    try:
        with tf.Graph().as_default() as graph:
            yield graph
    finally:
        control_flow_util.ENABLE_CONTROL_FLOW_V2 = before


def load(graph, **options):
    """Loads a Graph, a GraphDef or the content of a file."""
    if isinstance(graph, tf.Graph):
        graph = graph.as_graph_def()
    if isinstance(graph, v1.GraphDef):
        graph = graph.SerializeToString()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.pb")
        path.write_bytes(graph.encode() if isinstance(graph, str) else graph)
        return thaw.load(path, **options)


def names(specs):
    return [spec.name for spec in specs]


def tensor_name(name):
    return name if ":" in name else f"{name}:0"


def assert_runs_like(model, graph, *feeds):
    with v1.Session(graph=graph, config=SESSION_CONFIG) as session:
        for feed in feeds:
            results = model.run(feed)
            assert results
            expected = session.run(
                {name: tensor_name(name) for name in results},
                {tensor_name(name): value for name, value in feed.items()},
            )
            for name, result in results.items():
                assert_same(result, expected[name], what=name)


def add_node(graph_def, name, op, *inputs, **attrs):
    """Each attribute is the fields of an AttrValue."""
    node = graph_def.node.add(name=name, op=op, input=inputs)
    for key, fields in attrs.items():
        node.attr[key].CopyFrom(v1.AttrValue(**fields))
    return node


def freeze(graph_def, **values):
    """Puts constants in the place of variables, and leaves all else as it is."""
    for node in graph_def.node:
        if node.name in values:
            node.op = "Const"
            for key in set(node.attr) - {"dtype"}:
                del node.attr[key]
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(values[node.name]))
    return graph_def
