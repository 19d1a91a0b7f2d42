"""Reading and preparing GraphDefs."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias, TypeVar

import tensorflow as tf
from tensorflow.python.grappler import tf_optimizer

from ... import _thaw
from ..._errors import InputError

v1 = tf.compat.v1
GraphDef: TypeAlias = Any
NodeDef: TypeAlias = Any
Key = TypeVar("Key", bound=Hashable)

CONTROL = -1
VARIABLE_OPS = {"Variable", "VariableV2", "VarHandleOp"}
CALL_OPS = {"PartitionedCall", "StatefulPartitionedCall"}


class Port(NamedTuple):
    """An output of a node, or with the slot CONTROL that the node has run."""

    node: str
    slot: int = 0

    @classmethod
    def parse(cls, text: str) -> "Port":
        if text.startswith("^"):
            return cls(text[1:], CONTROL)
        name, _, slot = text.partition(":")
        return cls(name, int(slot or 0))

    def __str__(self) -> str:
        if self.slot == CONTROL:
            return f"^{self.node}"
        return f"{self.node}:{self.slot}" if self.slot else self.node


def post_order(roots: Iterable[Key], neighbours: Callable[[Key], Iterable[Key]]) -> list[Key]:
    """All that the roots lead to, each after its neighbours except around a cycle."""
    order: list[Key] = []
    seen: set[Key] = set()
    path: list[Key] = []
    pending = [iter(roots)]
    while pending:
        key = next((key for key in pending[-1] if key not in seen), None)
        if key is None:
            pending.pop()
            order += path[-1:]
            del path[-1:]
        else:
            seen.add(key)
            path.append(key)
            pending.append(iter(neighbours(key)))
    return order


def needed_by(graph: GraphDef, tensors: Iterable[str], fed: Iterable[str] = ()) -> set[str]:
    inputs = {node.name: node.input for node in graph.node}
    cuts = {Port.parse(tensor) for tensor in fed}

    def producers(texts: Iterable[str]) -> list[str]:
        return [port.node for port in map(Port.parse, texts) if port not in cuts]

    if unknown := [name for name in producers(tensors) if name not in inputs]:
        raise InputError(f"the graph has no node {unknown[0]!r}")
    return set(post_order(producers(tensors), lambda name: producers(inputs[name])))


def function_references(node: NodeDef) -> Iterator[Any]:
    for value in node.attr.values():
        if value.func.name:
            yield value.func
        yield from value.list.func


def functions_used(nodes: Iterable[NodeDef], library: Mapping[str, Any]) -> list[Any]:
    """The functions that the nodes name, and those that these do."""

    def named_by(body: Iterable[NodeDef]) -> list[str]:
        names = (name for node in body for name in (node.op, *(f.name for f in function_references(node))))
        return [name for name in names if name in library]

    return [library[name] for name in post_order(named_by(nodes), lambda f: named_by(library[f].node_def))]


def all_nodes(graph: GraphDef) -> Iterator[NodeDef]:
    yield from graph.node
    for function in graph.library.function:
        yield from function.node_def


def make_constant(node: NodeDef, value: Any, dtype: Any) -> None:
    node.op = "Const"
    node.ClearField("attr")
    node.attr["dtype"].type = dtype.as_datatype_enum
    node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value, dtype))


def updated_variables(graph: GraphDef, roots: Collection[str]) -> set[str]:
    return set(_thaw.updated_variables(graph.SerializeToString(), list(roots)))


def prepare(graph: GraphDef, roots: Collection[str]) -> GraphDef:
    """What the roots need, as TensorFlow can load it, with calls inlined so that segments can cross them."""
    graph = _repaired(graph, roots)
    functions = {function.signature.name for function in graph.library.function}
    if any(node.op in CALL_OPS or node.op in functions for node in all_nodes(graph)):
        graph = _repaired(_inlined(graph, roots), roots)
    return graph


def _repaired(graph: GraphDef, roots: Collection[str]) -> GraphDef:
    return v1.GraphDef.FromString(_thaw.repair_graph(graph.SerializeToString(), list(roots)))


def _inlined(graph: GraphDef, roots: Collection[str]) -> GraphDef:
    meta = v1.MetaGraphDef(graph_def=graph)
    for node in all_nodes(meta.graph_def):
        node.attr.pop("_lower_using_switch_merge", None)
    meta.collection_def["train_op"].node_list.value.extend(Port.parse(root).node for root in roots)
    rewrites = {"optimizers": ["function"], "min_graph_nodes": -1}
    return tf_optimizer.OptimizeGraph(v1.ConfigProto(graph_options={"rewrite_options": rewrites}), meta)
