"""A network before it is loaded: what the IR says of it, and the shapes that the caller chose."""

import copy
import json
import operator
import os
import pathlib
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, NamedTuple, NoReturn, TypeAlias
from xml.etree import ElementTree

import thaw

from ._arrays import Port

File: TypeAlias = str | bytes | os.PathLike[str]
Output: TypeAlias = str | tuple[str, int]


class LayerOutput(NamedTuple):
    shape: list[int]
    precision: str


@dataclass
class Layer:
    """As the file has it."""

    name: str
    type: str
    params: Mapping[str, str]
    out_data: list[LayerOutput]
    parents: list[str] = field(default_factory=list)
    children: list[str] = field(default_factory=list)
    affinity: str = ""

    @property
    def shape(self) -> list[int]:
        return self.out_data[0].shape if self.out_data else []

    @property
    def precision(self) -> str:
        return self.out_data[0].precision if self.out_data else "UNSPECIFIED"

    def __setattr__(self, name: str, value: object) -> None:
        if name == "params" and name in vars(self):
            raise thaw.UnsupportedError("changing a layer's params is not supported; change them in the .xml")
        super().__setattr__(name, value)


def _read_output(port: ElementTree.Element) -> LayerOutput:
    dims = [dim.text or "" for dim in port.iterfind("dim")]
    return LayerOutput(
        [int(dim) if dim.strip().isdecimal() else -1 for dim in dims], port.get("precision", "FP32")
    )


def _read_layer(element: ElementTree.Element) -> Layer:
    data = element.find("data")
    return Layer(
        element.get("name", ""),
        element.get("type", "").replace("Parameter", "Input"),
        MappingProxyType({} if data is None else data.attrib),
        [_read_output(port) for port in element.iterfind("output/port")],
    )


def _read_layers(net: ElementTree.Element) -> dict[str, Layer]:
    layers = {element.get("id"): _read_layer(element) for element in net.iterfind("layers/layer")}
    layers = {number: layer for number, layer in layers.items() if layer.type != "Result"}
    for edge in net.iterfind("edges/edge"):
        parent, child = layers.get(edge.get("from-layer")), layers.get(edge.get("to-layer"))
        if parent and child:
            parent.children.append(child.name)
            child.parents.append(parent.name)
    return {layer.name: layer for layer in layers.values()}


def _read_xml(path: str) -> ElementTree.Element:
    """Empty for a model of another format, such as ONNX."""
    try:
        return ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, IsADirectoryError):
        return ElementTree.Element("net")


def _is_table(shape: list[int]) -> bool:
    return len(shape) == 4 and shape[:2] == [1, 1] and shape[3] == 7


def _ports(specs: Sequence[thaw.TensorSpec], earlier: Mapping[str, Port]) -> dict[str, Port]:
    """Sorted by name, as the original's were: scripts take the first."""
    ports = {spec.name: Port(spec) for spec in sorted(specs, key=lambda spec: spec.name)}
    for name in ports.keys() & earlier.keys():
        ports[name].precision = earlier[name].precision
    return ports


class IENetwork:
    """An IR, from its two files or, with `init_from_buffer`, from their bytes."""

    def __init__(self, model: File, weights: File = "", init_from_buffer: bool = False) -> None:
        if init_from_buffer:
            model, weights = self._store(model, weights)
        self._path = os.path.abspath(os.fsdecode(model))
        self._options: dict[str, Any] = {"weights": os.path.abspath(weights) if weights else None}
        self._inputs: dict[str, Port] = {}
        self._outputs: dict[str, Port] = {}
        self._adopt(self._load(), {})
        self._first_shapes = {name: port.shape for name, port in self._inputs.items()}

        net = _read_xml(self._path)
        self.name = net.get("name") or pathlib.Path(self._path).stem
        self._notes = {note.tag: note.get("value", "") for note in net.iterfind("rt_info/thaw/*")}
        self._layers = _read_layers(net)

    @classmethod
    def from_ir(cls, model: File, weights: File) -> "IENetwork":
        return cls(model, weights)

    @property
    def inputs(self) -> dict[str, Port]:
        return dict(self._inputs)

    input_info = inputs

    @property
    def outputs(self) -> dict[str, Port]:
        return dict(self._outputs)

    @property
    def layers(self) -> dict[str, Layer]:
        """By name. Every input and output is among them, under the name that `inputs` and `outputs` use."""
        layers = dict(self._layers)
        for name, port in (self._outputs | self._inputs).items():
            unnamed = Layer(name, "Input" if name in self._inputs else "Output", {}, [])
            layer = layers.get(name, unnamed)
            layers[name] = replace(
                layer, out_data=[LayerOutput(port.shape, port.precision), *layer.out_data[1:]]
            )
        # Scripts find the table by this type.
        if (table := self._notes.get("detection_table")) in layers:
            layers[table].type = "DetectionOutput"
        return layers

    @property
    def precision(self) -> str:
        is_half = any(layer.type == "Const" and layer.precision == "FP16" for layer in self._layers.values())
        return "FP16" if is_half else "FP32"

    @property
    def batch_size(self) -> int:
        return next((port.shape[0] for port in self._inputs.values() if len(port.shape) > 1), 1)

    @batch_size.setter
    def batch_size(self, batch: int) -> None:
        if batch < 1:
            raise thaw.InputError(f"the batch size must be positive, not {batch}")
        batched = {name: port.shape for name, port in self._inputs.items() if len(port.shape) > 1}
        self.reshape({name: [batch, *shape[1:]] for name, shape in batched.items()})

    def reshape(self, input_shapes: Mapping[str, Sequence[int]]) -> None:
        """Gives inputs other shapes, channels first. After a failure the network is as it was."""
        shapes = {name: port.shape for name, port in self._inputs.items()}
        wanted = shapes | {name: [operator.index(dim) for dim in dims] for name, dims in input_shapes.items()}
        for name, shape in wanted.items():
            self._require_open(name, shape)
        if wanted == shapes:
            return
        model = self._load(shape=wanted)
        self._require_batch_follows(model)
        self._adopt(model, {"shape": wanted})

    def add_outputs(self, outputs: Output | list[Output]) -> None:
        """Also gives these layers' results: each is a name, or a name and the number of an output."""
        names = list(self._outputs)
        for output in outputs if isinstance(outputs, list) else [outputs]:
            layer, port = (output, 0) if isinstance(output, str) else output
            names.append(f"{layer}:{port}" if port else layer)
        options = {"outputs": list(dict.fromkeys(names))}
        self._adopt(self._load(**options), options)

    def serialize(self, path_to_xml: File, path_to_bin: File = "") -> NoReturn:
        raise thaw.UnsupportedError("serialize is not supported; use `thaw convert MODEL -o OUT.xml`")

    def _store(self, model: File, weights: File) -> tuple[File, File]:
        self._folder = tempfile.TemporaryDirectory()
        xml, binary = (pathlib.Path(self._folder.name, name) for name in ("model.xml", "model.bin"))
        for path, contents in ((xml, model), (binary, weights)):
            if isinstance(contents, os.PathLike):
                raise thaw.InputError("init_from_buffer takes the files' contents, not their paths")
            path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return xml, binary if weights else ""

    def _load(self, **changes: Any) -> thaw.Model:
        return thaw.load(self._path, **(self._options | changes))

    def _adopt(self, model: thaw.Model, changes: Mapping[str, Any]) -> None:
        self._inputs, self._outputs = _ports(model.inputs, self._inputs), _ports(model.outputs, self._outputs)
        self._options.update(changes)
        self._model = model

    def _require_open(self, name: str, shape: list[int]) -> None:
        """Thaw folds the sizes that it is given into paddings and anchors, where others would be wrong."""
        if name not in self._inputs:
            raise thaw.InputError(f"there is no input {name!r}; the inputs are {list(self._inputs)}")
        if "version" not in self._notes:
            return
        allowed = json.loads(self._notes.get("open_shapes", "{}")).get(name, self._first_shapes[name])
        if len(allowed) != len(shape) or any(a not in (-1, b) for a, b in zip(allowed, shape, strict=True)):
            raise thaw.UnsupportedError(
                f"this IR holds sizes that suit only {allowed} for {name!r}, where -1 is any, and not "
                f"{shape}; convert the model again with that shape"
            )

    def _require_batch_follows(self, model: thaw.Model) -> None:
        """A network that reshapes to a constant batch still runs on another, and mixes its pictures."""
        before = self.batch_size
        ports = _ports(model.inputs, {})
        after = next((port.shape[0] for port in ports.values() if len(port.shape) > 1), 1)
        if before in (after, -1):
            return
        shapes = {name: port.shape for name, port in _ports(model.outputs, {}).items()}
        # Beside outputs that follow the batch, one that stays as it was is a constant, such as anchors.
        any_follows = any(_is_table(new) or new[:1] != [before] for new in shapes.values())
        for name, new in shapes.items():
            old = self._outputs[name].shape
            if old[:1] == new[:1] == [before] and not _is_table(new) and (old != new or not any_follows):
                raise thaw.UnsupportedError(
                    f"the network has a batch of {before} built in: {name!r} would be {new} for a batch of "
                    f"{after}; feed it {before} at a time, or convert the model again for that batch"
                )

    def _snapshot(self, threads: int) -> tuple[thaw.Model, dict[str, Port], dict[str, Port]]:
        """Later changes to the network do not reach one that is loaded."""
        model = self._load(threads=threads) if threads else self._model
        return model, copy.deepcopy(self._inputs), copy.deepcopy(self._outputs)
