"""What cutting a graph must respect: its types, its branches and loops, and what cannot leave an engine."""

from collections.abc import Collection
from typing import Any, TypeAlias

import tensorflow as tf

from ._graphs import CONTROL, GraphDef, Port, post_order, v1

# A TensorFlow 1 loop or condition, and the side of its Switches; None is anywhere in a loop.
Tag: TypeAlias = tuple[str | Port, int | None]
# A tensor exists just when all of its tags hold.
Context: TypeAlias = frozenset[Tag]

_FORWARDING_OPS = {"Identity", "Enter", "Exit", "Switch", "Merge", "NextIteration"}
_ARRAY_MAKERS = {"TensorArray", "TensorArrayV2", "TensorArrayV3"}
_ARRAY_WRITERS = ("TensorArrayWrite", "TensorArrayScatter", "TensorArraySplit", "TensorArrayUnpack")


class Topology:
    def __init__(self, graph: GraphDef, fed: Collection[str]) -> None:
        self.graph = graph
        self.library = {function.signature.name: function for function in graph.library.function}
        self.nodes = {node.name: node for node in graph.node}
        self.ops: dict[str, str] = {node.name: node.op for node in graph.node}
        self.inputs = {node.name: [Port.parse(text) for text in node.input] for node in graph.node}
        self.readers: dict[str, list[tuple[str, Port]]] = {name: [] for name in self.nodes}
        for name, ports in self.inputs.items():
            for port in ports:
                self.readers[port.node].append((name, port))
        self.order = post_order(self.nodes, lambda name: [port.node for port in self.forward_inputs(name)])
        with tf.Graph().as_default() as self.typed:
            tf.graph_util.import_graph_def(graph, name="")

        self.contexts: dict[str, Context] = {}  # in which each node runs
        self.owned: dict[str, set[str | Port]] = {}  # the loops and conditions that a node opens or closes
        self.constants: dict[str, str] = {}  # the Const that a node hands on
        self._frames: dict[str, tuple[str, ...]] = {}
        self._flows: set[Port] = set()
        for name in self.order:
            self._place(name)
            self._trace(name, name in fed)

    def forward_inputs(self, name: str) -> list[Port]:
        return [port for port in self.inputs[name] if not self.ops[port.node].endswith("NextIteration")]

    def outputs(self, name: str) -> list[Port]:
        return [Port(name, slot) for slot in range(len(self.typed.get_operation_by_name(name).outputs))]

    def tensor(self, port: Port) -> Any:
        return self.typed.get_operation_by_name(port.node).outputs[port.slot]

    def is_opaque(self, port: Port) -> bool:
        """Whether it is a handle, a reference, a list or the like, which only its maker understands."""
        if port.slot == CONTROL:
            return False
        dtype = self.tensor(port).dtype
        return (
            port in self._flows
            or dtype != dtype.base_dtype
            or dtype.is_quantized
            or dtype in (tf.resource, tf.variant)
        )

    def context_of(self, port: Port) -> Context:
        context, op = self.contexts[port.node], self._plain_op(port.node)
        if op == "Enter":
            return context | {(self._frames[port.node][-1], None)}
        if op == "Exit":
            return frozenset(tag for tag in context if tag[0] not in self.owned[port.node])
        if op == "Switch" and port.slot != CONTROL:
            return context | {(construct, port.slot) for construct in self.owned[port.node]}
        return context

    def is_free_constant(self, name: str) -> bool:
        """Whether it is a constant that any engine may have a copy of."""
        return name in self.constants and not self.context_of(Port(name))

    def _plain_op(self, name: str) -> str:
        return self.ops[name].removeprefix("Ref")

    def _place(self, name: str) -> None:
        op, inputs = self._plain_op(name), self.forward_inputs(name)
        frames = max((self._frames[port.node] for port in inputs), key=len, default=())
        contexts = [self.context_of(port) for port in inputs]
        context: Context = frozenset().union(*contexts)
        owned: set[str | Port] = set()
        if op == "Enter":
            frames += (self.nodes[name].attr["frame_name"].s.decode(),)
        closes_loop = len(inputs) < len(self.inputs[name])
        if op in ("Enter", "Exit", "NextIteration", "LoopCond") or closes_loop:
            owned.update(frames[-1:])
        elif op == "Switch":
            predicate = inputs[1]
            while self.ops[predicate.node] == "Identity":
                predicate = self.inputs[predicate.node][0]
            owned.add(frames[-1] if self.ops[predicate.node] == "LoopCond" else predicate)
        elif op == "Merge":
            data = [self.context_of(port) for port in inputs if port.slot != CONTROL]
            common = context.intersection(*data)
            owned.update(tag[0] for tag in context - common)
            context = common
        self._frames[name] = frames[:-1] if op == "Exit" else frames
        self.contexts[name], self.owned[name] = context, owned

    def _trace(self, name: str, is_fed: bool) -> None:
        op, inputs = self._plain_op(name), self.inputs[name]
        # Thaw passes a TensorArray along its flow, which to TensorFlow is a number.
        hands_on_flow = op in _FORWARDING_OPS and inputs[0] in self._flows
        if op in _ARRAY_MAKERS or op.startswith(_ARRAY_WRITERS) or hands_on_flow:
            self._flows.update(self.outputs(name))
        if is_fed:
            return
        copies = op == "Identity" or (op == "Enter" and self.nodes[name].attr["is_constant"].b)
        if op == "Const" and not inputs:
            self.constants[name] = name
        elif copies and len(inputs) == 1 and inputs[0].node in self.constants:
            self.constants[name] = self.constants[inputs[0].node]


def detach_constants(topology: Topology, kept: Collection[str]) -> GraphDef | None:
    """Has the readers of a constant wait for what it waited for, so that each engine can have its own copy.

    Inlining makes a function's weights wait for its call. Gives None if no constant waits.
    """
    graph = v1.GraphDef()
    graph.CopyFrom(topology.graph)
    nodes = {node.name: node for node in graph.node}
    detached: dict[str, tuple[str, str]] = {}  # a node's Const, and the NoOp that does its waiting
    for name in topology.order:
        node, ports = nodes[name], topology.inputs[name]
        source = ports[0].node if node.op == "Identity" else name
        constant = detached[source][0] if source in detached else topology.constants.get(source, source)
        # A Merge does not heed its control inputs as other nodes do.
        is_merged = any(topology.ops[reader].endswith("Merge") for reader, _ in topology.readers[name])
        is_free = constant in detached or topology.is_free_constant(constant) or node.op == "Const"
        if (
            is_free
            and ports
            and not (name in topology.constants or name in kept or is_merged or topology.contexts[name])
        ):
            waits = [str(port) for port in ports if port.slot == CONTROL]
            waits += [f"^{source}"] if source in detached else []
            detached[name] = constant, graph.node.add(name=f"{name}/thaw_wait", op="NoOp", input=waits).name
            del node.input[node.op == "Identity" :]
    for node in graph.node:
        ports = [Port.parse(text) for text in node.input]
        data = [detached[p.node][0] if p.node in detached else str(p) for p in ports if p.slot != CONTROL]
        waits = [detached[p.node][1] for p in ports if p.node in detached and node.name not in detached]
        waits += [p.node for p in ports if p.slot == CONTROL and p.node not in detached]
        node.input[:] = data + [f"^{name}" for name in dict.fromkeys(waits)]
    return graph if detached else None
