"""Reads a graph, inlines its calls, and checks what it would run."""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf
from job_data import Refusal

CALL_OPS = ("PartitionedCall", "StatefulPartitionedCall")
RESTORE_OPS = ("RestoreV2", "RestoreSlice", "Restore")


def read_message(path: Path, message: Any, is_text: bool) -> Any:
    if not is_text:
        message.ParseFromString(path.read_bytes())
        return message
    text_format = importlib.import_module("google.protobuf.text_format")
    return text_format.Parse(path.read_text(encoding="utf-8-sig"), message, allow_unknown_field=True)


def read_meta_graph(job: dict[str, Any]) -> Any:
    """Whatever the format, as a MetaGraphDef."""
    path, is_text = Path(job["path"]), job["format"].endswith("(text)")
    meta = tf.compat.v1.MetaGraphDef()
    if job["format"].startswith("GraphDef"):
        read_message(path, meta.graph_def, is_text)
    elif job["format"].startswith("MetaGraph"):
        read_message(path, meta, is_text)
        for packed in meta.collection_def["serving_graph"].any_list.value:
            meta.graph_def.ParseFromString(packed.value)
    else:
        saved_model = importlib.import_module("tensorflow.core.protobuf.saved_model_pb2").SavedModel()
        metas = read_message(path, saved_model, is_text).meta_graphs
        tags = set(job["tags"] or ["serve"])
        meta = next((each for each in metas if set(each.meta_info_def.tags) == tags), metas[0])
    return meta


def under(scope: str, name: str) -> str:
    return f"^{scope}/{name[1:]}" if name.startswith("^") else f"{scope}/{name}"


def inline_calls(graph_def: Any, loaded: Any) -> None:
    """Puts the nodes of each called function under the name of the call, where they can be fetched."""
    converter = importlib.import_module("tensorflow.python.framework.function_def_to_graph")
    functions = {function.signature.name: function for function in graph_def.library.function}
    pending = list(graph_def.node)
    while pending:
        call = pending.pop()
        function = functions.get(call.attr["f"].func.name if call.op in CALL_OPS else call.op)
        if function is None or not function.ret or function.signature.attr:
            continue
        with loaded.as_default():
            body, flat_names = converter.function_def_to_graph_def(function)
        data = [name for name in call.input if not name.startswith("^")]
        waits = [name for name in call.input if name.startswith("^")]
        arguments = {argument.name: data[i] for i, argument in enumerate(function.signature.input_arg)}
        for original in body.node:
            node = graph_def.node.add()
            node.CopyFrom(original)
            node.name = under(call.name, original.name)
            node.input[:] = [under(call.name, name) for name in original.input]
            node.attr.pop("_class", None)
            if original.name in arguments:
                become(node, "Identity", [arguments[original.name]]).type = original.attr["dtype"].type
            if original.name in arguments or not original.input:
                node.input.extend(waits)
            pending.append(node)
        outputs = function.signature.output_arg
        results = [f"{call.name}/{flat_names[function.ret[output.name]]}" for output in outputs]
        effects = [f"^{call.name}/{name}" for name in function.control_ret.values()]
        become(call, "IdentityN", results + effects).list.type.extend(output.type for output in outputs)


def become(node: Any, op: str, inputs: list[str]) -> Any:
    """Returns the node's attribute T, which is left to be set."""
    node.op = op
    node.input[:] = inputs
    node.ClearField("attr")
    return node.attr["T"]


def needed_nodes(graph_def: Any, wanted: list[str], fed: set[str]) -> Iterator[Any]:
    unseen = {node.name: node for node in graph_def.node}
    pending = list(wanted)
    while pending:
        name = pending.pop()
        node = None if {name, f"{name}:0"} & fed else unseen.pop(name.lstrip("^").split(":")[0], None)
        if node is not None:
            pending.extend(node.input)
            yield node


def require_harmless(job: dict[str, Any], graph_def: Any, nodes: Iterable[Any]) -> None:
    """TensorFlow would write files and call Python for a model, so it gets only ops that Thaw runs too."""
    allowed = {*job["ops"], *RESTORE_OPS}
    functions = {function.signature.name: function for function in graph_def.library.function}
    unseen, pending = dict(functions), list(nodes)
    while pending:
        node = pending.pop()
        is_function = node.op in functions and not hasattr(tf.raw_ops, node.op)
        prints_to_file = "output_stream" in node.attr and node.attr["output_stream"].s.startswith(b"file:")
        if prints_to_file or not (node.op in allowed or is_function):
            raise Refusal(
                f"TensorFlow would have to run the node {node.name!r} ({node.op!r}), which Thaw does not; "
                "use --against reference"
            )
        called = [function.name for attr in node.attr.values() for function in (attr.func, *attr.list.func)]
        for name in (node.op, *called):
            pending.extend(unseen.pop(name).node_def if name in unseen else ())
