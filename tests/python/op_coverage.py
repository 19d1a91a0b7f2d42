"""Notes which TensorFlow ops are in the models whose answers the tests compare."""

import contextlib
import functools
from pathlib import Path

from google.protobuf.message import DecodeError

compared_ops = set()
# The current test's graph files, until it compares an answer.
loaded_files = []


def noting(load):
    @functools.wraps(load)
    def load_and_note(path, *arguments, **options):
        model = load(path, *arguments, **options)
        if not isinstance(path, str | Path):
            return model
        file = Path(path, "saved_model.pb") if Path(path).is_dir() else Path(path)
        if file.is_file() and file.suffix in (".pb", ".meta"):
            loaded_files.append((file.name, file.read_bytes()))
        return model

    return load_and_note


def graphs_in(name, content):
    # Only the tests that compare answers pay for importing TensorFlow.
    from tensorflow.core.framework.graph_pb2 import GraphDef
    from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    if name == "saved_model.pb":
        return [meta.graph_def for meta in SavedModel.FromString(content).meta_graphs]
    return [
        MetaGraphDef.FromString(content).graph_def if name.endswith(".meta") else GraphDef.FromString(content)
    ]


def note_comparison():
    while loaded_files:
        with contextlib.suppress(DecodeError):  # a text graph under a binary one's name
            for graph in graphs_in(*loaded_files.pop()):
                bodies = [graph.node, *(function.node_def for function in graph.library.function)]
                compared_ops.update(node.op for body in bodies for node in body)
