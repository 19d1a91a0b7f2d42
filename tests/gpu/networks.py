"""The networks that are timed, as lists of layers from which both a frozen graph and PyTorch code follow.

The weights are seeded and untrained, and keep activations near 1. Batch norms are folded and padding is
symmetric, so that PyTorch has no work that Thaw is spared.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

PIXEL_MEAN, PIXEL_SCALE = 127.5, 1 / 127.5
NORM_EPSILON, MASKED = 1e-6, -10000.0
CANDIDATES, DETECTIONS, OVERLAP = 1000, 100, 0.5


@dataclass(frozen=True, eq=False)
class Layer:
    op: str
    inputs: tuple["Layer", ...]
    shape: tuple[int, ...]  # channels last
    attributes: dict[str, Any]


class Network:
    """`small` narrows everything, for a rehearsal without a GPU."""

    def __init__(self, name: str, small: bool) -> None:
        self.small = small
        self.rng = np.random.default_rng(0)
        self.layers: list[Layer] = []
        self.feed: Array = np.empty(0)
        # With anchors (x, y, x, y), the outputs are a detector's heads, and decoding and NMS follow.
        self.anchors: Array | None = None
        self.outputs = NETWORKS[name](self)

    def add(self, op: str, inputs: Sequence[Layer], shape: Sequence[int] = (), **attributes: Any) -> Layer:
        self.layers.append(Layer(op, tuple(inputs), tuple(shape) or inputs[0].shape, attributes))
        return self.layers[-1]

    def width(self, channels: int) -> int:
        return max(channels // 32, 2) if self.small else channels

    def normal(self, shape: Sequence[int], deviation: float) -> Array:
        return self.rng.standard_normal(shape, np.float32) * np.float32(deviation)

    def source(self, feed: Array) -> Layer:
        self.feed = feed
        return self.add("input", [], feed.shape)

    def picture(self, height: int, width: int) -> Layer:
        shape = (1, 64, 96, 3) if self.small else (1, height, width, 3)
        return self.add("prepare", [self.source(self.rng.integers(0, 256, shape, np.uint8))])

    def filters(self, size: int, inputs: int, outputs: int, gain: float = 1) -> tuple[Array, Array]:
        deviation = gain * math.sqrt(2 / (size * size * inputs))
        return self.normal([size, size, inputs, outputs], deviation), self.normal([outputs], 0.05)

    def window(self, op: str, x: Layer, size: int, stride: int, channels: int, **more: Any) -> Layer:
        places = [(length - 1) // stride + 1 for length in x.shape[1:3]]
        return self.add(op, [x], [1, *places, channels], size=size, stride=stride, **more)

    def apply(self, x: Layer, filters: tuple[Array, Array], stride: int = 1) -> Layer:
        kernel, bias = filters
        return self.window("conv", x, len(kernel), stride, len(bias), kernel=kernel, bias=bias)

    def conv(self, x: Layer, size: int, channels: int, stride: int = 1, gain: float = 1) -> Layer:
        return self.apply(x, self.filters(size, x.shape[-1], self.width(channels), gain), stride)

    def relu(self, x: Layer) -> Layer:
        return self.add("relu", [x])

    def pool(self, x: Layer, stride: int) -> Layer:
        return self.window("max_pool", x, 3, stride, x.shape[-1])

    def concat(self, parts: Sequence[Layer], axis: int) -> Layer:
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        return self.add("concat", parts, shape, axis=axis)

    def dense(self, x: Layer, width: int) -> Layer:
        rows, inputs = x.shape
        kernel = self.normal([inputs, width], inputs**-0.5)
        return self.add("dense", [x], [rows, width], kernel=kernel, bias=self.normal([width], 0.05))

    def classify(self, x: Layer) -> Layer:
        return self.dense(self.add("mean", [x], [1, x.shape[-1]]), 1000)

    def layer_norm(self, x: Layer) -> Layer:
        scale, bias = self.normal([2, x.shape[-1]], 0.05)
        return self.add("layer_norm", [x], scale=1 + scale, bias=bias)


def resnet_stages(net: Network, x: Layer) -> list[Layer]:
    x = net.pool(net.relu(net.conv(x, 7, 64, stride=2)), 2)
    stages = []
    for width, blocks, stride in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]:
        for block in range(blocks):
            shortcut = x if block else net.conv(x, 1, 4 * width, stride, gain=0.5)
            x = net.relu(net.conv(x, 1, width, 1 if block else stride))
            x = net.conv(net.relu(net.conv(x, 3, width)), 1, 4 * width, gain=0.25)
            x = net.relu(net.add("add", [x, shortcut]))
        stages.append(x)
    return stages


def resnet50(net: Network) -> list[Layer]:
    return [net.classify(resnet_stages(net, net.picture(224, 224))[-1])]


def inception_v1(net: Network) -> list[Layer]:
    def unit(x: Layer, size: int, channels: int, stride: int = 1) -> Layer:
        return net.relu(net.conv(x, size, channels, stride, gain=0.9))

    def block(x: Layer, plain: int, a: int, wide_a: int, b: int, wide_b: int, pooled: int) -> Layer:
        pairs = [unit(unit(x, 1, a), 3, wide_a), unit(unit(x, 1, b), 3, wide_b)]
        return net.concat([unit(x, 1, plain), *pairs, unit(net.pool(x, 1), 1, pooled)], 3)

    x = net.pool(unit(net.picture(224, 224), 7, 64, stride=2), 2)
    x = block(net.pool(unit(unit(x, 1, 64), 3, 192), 2), 64, 96, 128, 16, 32, 32)
    x = block(x, 128, 128, 192, 32, 96, 64)
    x = block(net.pool(x, 2), 192, 96, 208, 16, 48, 64)
    x = block(x, 160, 112, 224, 24, 64, 64)
    x = block(x, 128, 128, 256, 24, 64, 64)
    x = block(x, 112, 144, 288, 32, 64, 64)
    x = block(x, 256, 160, 320, 32, 128, 128)
    x = block(net.pool(x, 2), 256, 160, 320, 32, 128, 128)
    return [net.classify(block(x, 384, 192, 384, 48, 128, 128))]


def anchors_of(level: Layer, stride: int) -> Array:
    sides = [(ratio**-0.5, ratio**0.5) for ratio in (0.5, 1, 2)]
    halves = np.array([np.multiply(side, 2 * stride * 2 ** (i / 3)) for side in sides for i in range(3)])
    centres = (np.indices(level.shape[1:3])[::-1].reshape(2, -1).T[:, None] + 0.5) * stride
    return np.concatenate([centres - halves, centres + halves], 2).reshape(-1, 4).astype(np.float32)


def retinanet(net: Network) -> list[Layer]:
    """On ResNet-50, for 80 classes."""
    stages = resnet_stages(net, net.picture(480, 640))[1:]
    merged = [net.conv(stage, 1, 256) for stage in stages]
    for i in (1, 0):
        merged[i] = net.add("add", [merged[i], net.add("resize", [merged[i + 1]], merged[i].shape)])
    p6 = net.conv(stages[-1], 3, 256, stride=2)
    pyramid = [*(net.conv(x, 3, 256) for x in merged), p6, net.conv(net.relu(p6), 3, 256, stride=2)]
    net.anchors = np.concatenate([anchors_of(level, 8 << i) for i, level in enumerate(pyramid)])

    def head(values: int, gain: float, prior: float) -> Layer:
        levels, width = pyramid, net.width(256)
        for _ in range(4):
            shared = net.filters(3, width, width)
            levels = [net.relu(net.apply(x, shared)) for x in levels]
        kernel, bias = net.filters(3, width, 9 * values, gain)
        shared = kernel, bias + prior
        levels = [net.apply(x, shared) for x in levels]
        return net.concat(
            [net.add("reshape", [x], [math.prod(x.shape) // values, values]) for x in levels], 0
        )

    return [head(4, 0.1, 0), net.add("sigmoid", [head(net.width(80), 0.4, -4.6)])]


def bert(net: Network) -> list[Layer]:
    """An encoder of MiniLM's size, on 128 tokens of which the last are padding."""
    tokens, words, width, depth = (16, 100, 96, 2) if net.small else (128, 30522, 384, 6)
    feed = net.rng.integers(1, words, tokens, np.int32)
    feed[-5:] = 0
    source = net.source(feed)
    mask = net.add("mask", [source], [1, 1, 1, tokens])
    tables = {"words": net.normal([words, width], 1), "positions": net.normal([tokens, width], 1)}
    x = net.layer_norm(net.add("embed", [source], [tokens, width], **tables))
    for _ in range(depth):
        context = net.add("attention", [*(net.dense(x, width) for _ in "qkv"), mask], heads=12)
        x = net.layer_norm(net.add("add", [x, net.dense(context, width)]))
        wide = net.add("gelu", [net.dense(x, 4 * width)])
        x = net.layer_norm(net.add("add", [x, net.dense(wide, width)]))
    return [x]


NETWORKS: dict[str, Callable[[Network], list[Layer]]] = {
    make.__name__: make for make in (retinanet, inception_v1, resnet50, bert)
}
