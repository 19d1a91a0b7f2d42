"""Puts an engine op in the place of each segment."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tensorflow.python.framework import function_def_to_graph, op_def_registry

from ... import _thaw
from ..._errors import InputError, UnsupportedError
from ._graphs import (
    CALL_OPS,
    CONTROL,
    GraphDef,
    NodeDef,
    Port,
    function_references,
    functions_used,
    needed_by,
    v1,
)
from ._segments import find_segments
from ._topology import Topology, detach_constants

ENGINE_OP = "ThawEngine"

_SUPPORTED_OPS = frozenset(_thaw.tensorflow_ops())
_FUNCTIONAL_OPS = CALL_OPS | {"If", "StatelessIf", "Case", "StatelessCase", "While", "StatelessWhile"}
_IDLE_OPS = {"Identity", "IdentityN", "NoOp", "Snapshot", "StopGradient"}
_NAMES_SHOWN = 3


@dataclass
class Use:
    """One way in which a graph is run."""

    outputs: Sequence[str]
    inputs: Sequence[str] = ()


@dataclass
class Converter:
    """Converts a graph and its functions, and remembers what became of their nodes."""

    minimum_segment_size: int
    precision: str
    engines: list[tuple[str, int, int, int]] = field(default_factory=list)  # nodes, inputs, outputs
    outermost: list[str] = field(default_factory=list)  # the engines outside loops, branches and functions
    left_out: dict[tuple[str, str], list[str]] = field(default_factory=lambda: defaultdict(list))

    def convert(
        self, graph: GraphDef, uses: Sequence[Use], untouched: Mapping[str, str], fed: Collection[str] = ()
    ) -> GraphDef:
        """`untouched` says why its nodes must stay. Those in `fed` may be given other values."""
        fed = {Port.parse(name).node for name in (*fed, *(name for use in uses for name in use.inputs))}
        topology = Topology(graph, fed)
        kept = {Port.parse(name).node for use in uses for name in use.outputs}.union(fed, untouched)
        if detached := detach_constants(topology, kept):
            topology = Topology(detached, fed)
        result = v1.GraphDef(node=self._convert_nodes(topology, uses, untouched, ""), versions=graph.versions)
        library = dict(topology.library)
        pending, converted = list(result.node), set()
        while pending:
            node = pending.pop()
            for name in (f.name for f in function_references(node) if node.op in _FUNCTIONAL_OPS):
                if name not in converted and not library[name].signature.attr:
                    converted.add(name)
                    library[name] = self._convert_function(library[name], topology)
                    pending += library[name].node_def
        result.library.function.extend(functions_used(result.node, library))
        return result

    def report(self, detailed: bool = False) -> list[str]:
        staying = sum(map(len, self.left_out.values()))
        lines = [f"Engines: {len(self.engines)}. Nodes left to TensorFlow: {staying}."]
        for name, nodes, inputs, outputs in self.engines:
            lines.append(f"  {name}: {nodes} nodes, {inputs} in, {outputs} out")
        for (op, reason), names in sorted(self.left_out.items()):
            shown = names if detailed else names[:_NAMES_SHOWN]
            others = f" and {len(names) - len(shown)} more" if len(shown) < len(names) else ""
            lines.append(f"  {op} {reason}: {', '.join(shown)}{others}")
        return lines

    def _convert_nodes(
        self, topology: Topology, uses: Sequence[Use], untouched: Mapping[str, str], scope: str
    ) -> list[NodeDef]:
        fetched = {Port.parse(name).node for use in uses for name in use.outputs}
        fed = {Port.parse(name).node for use in uses for name in use.inputs}
        # An engine that served two signatures would need the inputs of both.
        needs = [needed_by(topology.graph, use.outputs, use.inputs) for use in uses]
        users = {name: tuple(name in needed for needed in needs) for name in topology.order}
        staying = dict(untouched) | dict.fromkeys(fed, "is an input")
        for name in topology.order:
            if name not in staying and not topology.is_free_constant(name):
                reason = (
                    _why_stays(topology, name, name in fetched) if any(users[name]) else "serves no output"
                )
                staying |= {name: reason} if reason else {}

        segments, reasons = self._choose_segments(topology, staying, users, fetched)
        for name in topology.order:
            if name in reasons:
                self.left_out[topology.ops[name], reasons[name]].append(scope + name)
        return self._replace(topology, segments, fetched | reasons.keys(), scope)

    def _choose_segments(
        self, topology: Topology, staying: dict[str, str], users: Mapping[str, Any], fetched: set[str]
    ) -> tuple[list["_Segment"], dict[str, str]]:
        """Only the importer knows which attributes and types it supports, so it is asked until it agrees."""
        accepted: set[tuple[str, ...]] = set()
        while True:
            groups, reasons = find_segments(topology, staying, users)
            segments = []
            obstacles: dict[str, str] = {}
            for names in groups:
                segment = _Segment(topology, names, fetched)
                if reason := segment.why_not_worthwhile(self.minimum_segment_size):
                    reasons |= dict.fromkeys(names, reason)
                elif tuple(names) not in accepted and (found := segment.obstacles()):
                    obstacles |= found
                else:
                    accepted.add(tuple(names))
                    segments.append(segment)
            if not obstacles:
                return segments, reasons
            staying = staying | obstacles

    def _replace(
        self, topology: Topology, segments: list["_Segment"], kept: set[str], scope: str
    ) -> list[NodeDef]:
        nodes = []
        moved: dict[Port, Port] = {}
        for segment in segments:
            number = len(self.engines)
            while f"{ENGINE_OP}_{number}" in topology.nodes:
                number += len(topology.nodes)
            engine = segment.engine(f"{ENGINE_OP}_{number}", self.precision)
            self.engines.append(
                (scope + engine.name, len(segment.names), len(segment.inputs), len(segment.outputs))
            )
            if not scope and not any(map(topology.context_of, segment.entering)):
                self.outermost.append(engine.name)
            moved |= {port: Port(engine.name, slot) for slot, port in enumerate(segment.outputs)}
            moved |= {Port(name, CONTROL): Port(engine.name, CONTROL) for name in segment.awaited}
            nodes += [engine, *(_stand_in(topology, name) for name in segment.names if name in kept)]
        inside = {name for segment in segments for name in segment.names}
        graph = v1.GraphDef(
            node=[node for name, node in topology.nodes.items() if name not in inside] + nodes
        )
        for node in graph.node:
            node.input[:] = [str(moved.get(port, port)) for port in map(Port.parse, node.input)]
        needed = needed_by(graph, kept)
        return [node for node in graph.node if node.name in needed]

    def _convert_function(self, function: Any, caller: Topology) -> Any:
        """For the body of a loop, a branch or a call that stays."""
        with caller.typed.as_default():
            body, flat = function_def_to_graph.function_def_to_graph_def(function)
        body.ClearField("library")
        body.library.function.extend(functions_used(body.node, caller.library))
        arguments = [argument.name for argument in function.signature.input_arg]
        outputs = [flat[name] for name in function.ret.values()] + list(function.control_ret.values())
        topology = Topology(body, arguments)
        nodes = self._convert_nodes(topology, [Use(outputs, arguments)], {}, f"{function.signature.name}/")

        nested = {Port.parse(tensor): name for name, tensor in flat.items()}
        for node in nodes:
            if node.op == ENGINE_OP:
                count = len(node.attr["Tout"].list.type)
                nested |= {Port(node.name, i): f"{node.name}:outputs:{i}" for i in range(count)}
            elif node.op in ("Identity", "IdentityN"):
                nested |= {port: f"{port.node}:output:{port.slot}" for port in topology.outputs(node.name)}
        result = type(function)(signature=function.signature, control_ret=function.control_ret)
        result.ret.update({key: nested[Port.parse(flat[name])] for key, name in function.ret.items()})
        for node in nodes:
            node.input[:] = [
                text if text.startswith("^") else nested[Port.parse(text)] for text in node.input
            ]
        result.node_def.extend(node for node in nodes if node.name not in arguments)
        return result


def _why_stays(topology: Topology, name: str, is_fetched: bool) -> str:
    node = topology.nodes[name]
    if node.op.startswith("Placeholder"):
        return "is an input"
    if is_fetched:
        outputs = topology.outputs(name)
        if not outputs or any(map(topology.is_opaque, outputs)) or node.op.startswith("FusedBatchNorm"):
            return "is asked for by name"
    for function in functions_used([node], topology.library):
        for inner in function.node_def:
            if reason := _why_op_stays(inner.op, topology.library):
                return f"holds {inner.op}, which {reason}"
    return _why_op_stays(node.op, topology.library)


def _why_op_stays(op: str, functions: Collection[str]) -> str:
    if op in functions:
        return ""
    if op not in _SUPPORTED_OPS:
        return "is not supported by Thaw"
    ends_with_run = op == "Assert" or op in _FUNCTIONAL_OPS or op.startswith("TensorArray") or "Dataset" in op
    return (
        "has state or draws random numbers"
        if op_def_registry.get(op).is_stateful and not ends_with_run
        else ""
    )


def _stand_in(topology: Topology, name: str) -> NodeDef:
    """Keeps the name of a node that is fetched. Its inputs are its own outputs, until they are moved."""
    outputs = topology.outputs(name)
    types = _types(topology, outputs)
    op, attr = (
        ("Identity", {"type": types[0]}) if len(types) == 1 else ("IdentityN", {"list": {"type": types}})
    )
    return v1.NodeDef(name=name, op=op, input=map(str, outputs), attr=_attributes({"T": attr}))


def _attributes(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The protobuf of TensorFlow 2.17 takes no dictionary as the value in a map."""
    return {name: v1.AttrValue(**value) for name, value in fields.items()}


def _types(topology: Topology, ports: Iterable[Port]) -> list[int]:
    return [topology.tensor(port).dtype.as_datatype_enum for port in ports]


class _Segment:
    def __init__(self, topology: Topology, names: list[str], fetched: set[str]) -> None:
        self._topology, self.names = topology, names
        inside = set(names)
        entering = dict.fromkeys(p for name in names for p in topology.inputs[name] if p.node not in inside)
        leaving = dict.fromkeys(
            p for name in names for reader, p in topology.readers[name] if reader not in inside
        )
        leaving |= dict.fromkeys(port for name in names if name in fetched for port in topology.outputs(name))
        self.entering = list(entering)
        self.outputs = [port for port in leaving if port.slot != CONTROL]
        self.awaited = [port.node for port in leaving if port.slot == CONTROL]
        self.inputs = [
            port for port in entering if port.slot != CONTROL and port.node not in topology.constants
        ]
        self._copied = [port for port in entering if port.slot != CONTROL and port.node in topology.constants]
        # Waiting for a constant that has entered a loop keeps the engine in that loop.
        waited_for = (
            port.node for port in entering if port.slot == CONTROL or port.node in topology.constants
        )
        self._controls = [name for name in dict.fromkeys(waited_for) if not topology.is_free_constant(name)]

    def why_not_worthwhile(self, minimum_size: int) -> str:
        work = sum(self._topology.ops[name] not in _IDLE_OPS | {"Const"} for name in self.names)
        constants = len(self._copied) + sum(self._topology.ops[name] == "Const" for name in self.names)
        if not self.inputs or not self.outputs:
            return "is in a segment without inputs or outputs"
        if not work or work + constants < minimum_size:
            return "is in a segment under minimum_segment_size"
        return ""

    def obstacles(self) -> dict[str, str]:
        try:
            found = _thaw.find_obstacles(self._model())
        except (InputError, UnsupportedError) as error:
            return dict.fromkeys(self.names, f"is in a segment that Thaw cannot load ({error})")
        reasons = {}
        inside = set(self.names)
        for op, reason, nodes in found:
            for node in nodes:
                # Thaw names a function's node after its caller.
                while node and node not in inside:
                    node = node.rpartition("/")[0]
                for name in [node] if node else self.names:
                    reasons[name] = f"is not supported by Thaw ({reason or op})"
        return reasons

    def engine(self, name: str, precision: str) -> NodeDef:
        topology = self._topology
        shapes = [topology.tensor(port).shape.as_proto() for port in self.outputs]
        attributes = {
            "Tin": {"list": {"type": _types(topology, self.inputs)}},
            "Tout": {"list": {"type": _types(topology, self.outputs)}},
            "_output_shapes": {"list": {"shape": shapes}},
            "model": {"s": self._model()},
            "precision": {"s": precision.encode()},
        }
        inputs = [*map(str, self.inputs), *(f"^{control}" for control in self._controls)]
        return v1.NodeDef(name=name, op=ENGINE_OP, input=inputs, attr=_attributes(attributes))

    def _model(self) -> bytes:
        """A frozen graph, whose last node lists its inputs and outputs as `thaw convert` has it."""
        topology, inside = self._topology, set(self.names)
        graph = v1.GraphDef(versions=topology.graph.versions)
        # No name of TensorFlow's has a space.
        moved = {port: f"{port.node} output {port.slot}" for port in self.inputs}
        for port, name in moved.items():
            tensor = topology.tensor(port)
            attributes = {
                "dtype": {"type": tensor.dtype.as_datatype_enum},
                "shape": {"shape": tensor.shape.as_proto()},
            }
            graph.node.add(name=name, op="Placeholder", attr=_attributes(attributes))
        inputs = list(moved.values())
        moved |= {port: topology.constants[port.node] for port in self._copied}
        graph.node.extend(
            topology.nodes[name] for name in dict.fromkeys(moved[port] for port in self._copied)
        )
        for name in self.names:
            graph.node.append(topology.nodes[name])
            ports = (port for port in topology.inputs[name] if port.slot != CONTROL or port.node in inside)
            graph.node[-1].input[:] = [moved.get(port, str(port)) for port in ports]
        outputs = [f"result {slot}" for slot in range(len(self.outputs))]
        for name, port in zip(outputs, self.outputs, strict=True):
            graph.node.add(
                name=name, op="Identity", input=[str(port), *(f"^{node}" for node in self.awaited)]
            )
        graph.library.function.extend(functions_used(graph.node, topology.library))
        record = graph.node.add(name="thaw signature", op="NoOp")
        for key, names in (("_thaw_inputs", inputs), ("_thaw_outputs", outputs)):
            record.attr[key].list.s.extend(name.encode() for name in names for _ in ("as name", "as tensor"))
        model: bytes = graph.SerializeToString(deterministic=True)
        return model
