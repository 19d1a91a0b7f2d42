"""Writes a Network as a frozen TensorFlow graph. A GPU's machine may have neither TensorFlow nor protobuf."""

import struct
from typing import Any

import numpy as np
from networks import (
    CANDIDATES,
    DETECTIONS,
    MASKED,
    NORM_EPSILON,
    OVERLAP,
    PIXEL_MEAN,
    PIXEL_SCALE,
    Array,
    Layer,
    Network,
)

F32, I32 = np.dtype(np.float32), np.dtype(np.int32)
TYPE_NUMBERS = {"float32": 1, "int32": 3, "uint8": 4, "bool": 10}


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(tag: int, value: int | float | str | bytes) -> bytes:
    if isinstance(value, int):
        return varint(tag << 3) + varint(value)
    if isinstance(value, float):
        return varint(tag << 3 | 5) + struct.pack("<f", value)
    content = value.encode() if isinstance(value, str) else value
    return varint(tag << 3 | 2) + varint(len(content)) + content


def shape_message(shape: tuple[int, ...]) -> bytes:
    return b"".join(field(2, field(1, length)) for length in shape)


def attribute(value: Any) -> bytes:
    """An AttrValue. A tuple is a shape."""
    if isinstance(value, np.ndarray):
        header = field(1, TYPE_NUMBERS[value.dtype.name]) + field(2, shape_message(value.shape))
        return field(8, header + field(4, value.tobytes()))
    if isinstance(value, np.dtype):
        return field(6, TYPE_NUMBERS[value.name])
    if isinstance(value, tuple):
        return field(7, shape_message(value))
    if isinstance(value, list):
        return field(1, b"".join(field(3, item) for item in value))
    return field({str: 2, int: 3, float: 4, bool: 5}[type(value)], value)


class Graph:
    """Each layer is written by the method of its op's name."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.nodes: list[bytes] = []
        self.constants: dict[int, tuple[str, Array]] = {}

    def node(self, op: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """An input is a tensor's name, or a constant's value. `T` is float32, unless it is given or None."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        name = name or f"{op}_{len(self.nodes)}"
        parts = [field(1, name), field(2, op), *(field(3, each) for each in names)]
        for key, value in {"T": F32, **attributes}.items():
            if value is not None:
                parts.append(field(5, field(1, key) + field(2, attribute(value))))
        self.nodes.append(field(1, b"".join(parts)))
        return name

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(F32 if array.dtype.kind == "f" else I32, copy=False)
        if id(array) not in self.constants:
            self.constants[id(array)] = self.node("Const", T=None, dtype=array.dtype, value=array), array
        return self.constants[id(array)][0]

    def to_float(self, x: str, dtype: np.dtype[Any]) -> str:
        return self.node("Cast", x, T=None, SrcT=dtype, DstT=F32)

    def take(self, x: Any, indices: str, dtype: np.dtype[Any] = F32, name: str = "") -> str:
        return self.node("GatherV2", x, indices, 0, name=name, T=None, Tparams=dtype, Tindices=I32, Taxis=I32)

    def window(self, layer: Layer) -> dict[str, Any]:
        stride, margin = layer.attributes["stride"], layer.attributes["size"] // 2
        margins = [0, 0, margin, margin, margin, margin, 0, 0]
        return {"strides": [1, stride, stride, 1], "padding": "EXPLICIT", "explicit_paddings": margins}

    def input(self, layer: Layer) -> str:
        return self.node(
            "Placeholder", name="input", T=None, dtype=self.network.feed.dtype, shape=layer.shape
        )

    def prepare(self, layer: Layer, x: str) -> str:
        return self.node(
            "Mul", self.node("Sub", self.to_float(x, np.dtype(np.uint8)), PIXEL_MEAN), PIXEL_SCALE
        )

    def conv(self, layer: Layer, x: str) -> str:
        product = self.node("Conv2D", x, layer.attributes["kernel"], **self.window(layer))
        return self.node("BiasAdd", product, layer.attributes["bias"])

    def max_pool(self, layer: Layer, x: str) -> str:
        size = layer.attributes["size"]
        return self.node("MaxPool", x, ksize=[1, size, size, 1], **self.window(layer))

    def relu(self, layer: Layer, x: str) -> str:
        return self.node("Relu", x)

    def sigmoid(self, layer: Layer, x: str) -> str:
        return self.node("Sigmoid", x)

    def add(self, layer: Layer, a: str, b: str) -> str:
        return self.node("AddV2", a, b)

    def concat(self, layer: Layer, *parts: str) -> str:
        return self.node("ConcatV2", *parts, layer.attributes["axis"], N=len(parts))

    def reshape(self, layer: Layer, x: str) -> str:
        return self.node("Reshape", x, layer.shape)

    def resize(self, layer: Layer, x: str) -> str:
        return self.node("ResizeNearestNeighbor", x, layer.shape[1:3])

    def mean(self, layer: Layer, x: str) -> str:
        return self.node("Mean", x, [1, 2])

    def dense(self, layer: Layer, x: str) -> str:
        return self.node(
            "BiasAdd", self.node("MatMul", x, layer.attributes["kernel"]), layer.attributes["bias"]
        )

    def embed(self, layer: Layer, x: str) -> str:
        return self.node("AddV2", self.take(layer.attributes["words"], x), layer.attributes["positions"])

    def mask(self, layer: Layer, x: str) -> str:
        is_padding = self.to_float(self.node("Equal", x, 0, T=I32), np.dtype(bool))
        return self.node("Mul", self.reshape(layer, is_padding), MASKED)

    def gelu(self, layer: Layer, x: str) -> str:
        gate = self.node("AddV2", 1.0, self.node("Erf", self.node("RealDiv", x, 2**0.5)))
        return self.node("Mul", self.node("Mul", x, 0.5), gate)

    def layer_norm(self, layer: Layer, x: str) -> str:
        mean = self.node("Mean", x, [1], keep_dims=True)
        variance = self.node("Mean", self.node("SquaredDifference", x, mean), [1], keep_dims=True)
        inverse = self.node("Rsqrt", self.node("AddV2", variance, NORM_EPSILON))
        factor = self.node("Mul", inverse, layer.attributes["scale"])
        shift = self.node("Sub", layer.attributes["bias"], self.node("Mul", mean, factor))
        return self.node("AddV2", self.node("Mul", x, factor), shift)

    def attention(self, layer: Layer, q: str, k: str, v: str, mask: str) -> str:
        (tokens, width), heads = layer.shape, layer.attributes["heads"]
        q, k, v = (
            self.node("Transpose", self.node("Reshape", x, [1, tokens, heads, -1]), [0, 2, 1, 3])
            for x in (q, k, v)
        )
        scores = self.node("Mul", self.node("BatchMatMulV2", q, k, adj_y=True), (width / heads) ** -0.5)
        context = self.node("BatchMatMulV2", self.node("Softmax", self.node("AddV2", scores, mask)), v)
        return self.reshape(layer, self.node("Transpose", context, [0, 2, 1, 3]))

    def detect(self, anchors: Array, offsets: str, classes: str) -> None:
        scores = self.node("TopKV2", self.node("Max", classes, 1), min(CANDIDATES, len(anchors)))
        best = f"{scores}:1"
        labels = self.node("ArgMax", self.take(classes, best), 1, output_type=I32)
        sides = np.tile(anchors[:, 2:] - anchors[:, :2], 2)
        moves = self.node("Mul", self.take(offsets, best), self.take(sides, best))
        boxes = self.node("AddV2", self.take(anchors, best), moves)
        kept = self.node("NonMaxSuppressionV3", boxes, scores, DETECTIONS, OVERLAP, 0.0)
        self.take(boxes, kept, name="boxes")
        self.take(scores, kept, name="scores")
        self.take(labels, kept, I32, name="labels")


def freeze(network: Network) -> bytes:
    """Its outputs are output_0, output_1, ...; a detector goes on from those to boxes, scores and labels."""
    graph = Graph(network)
    names: dict[Layer, str] = {}
    for layer in network.layers:
        names[layer] = getattr(graph, layer.op)(layer, *(names[each] for each in layer.inputs))
    outputs = [
        graph.node("Identity", names[each], name=f"output_{i}") for i, each in enumerate(network.outputs)
    ]
    if network.anchors is not None:
        graph.detect(network.anchors, *outputs)
    return b"".join(graph.nodes)
