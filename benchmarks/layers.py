"""Layers with seeded weights, and the files that a model made of them becomes. This imports TensorFlow."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import tensorflow as tf

from case import FEED, GRAPH, INPUT, ORACLE

Tensor: TypeAlias = tf.Tensor

# The last batch norm of a residual branch is damped, or the sums would grow with the depth.
RESIDUAL_GAIN = 0.25


class Layers:
    """Adds NHWC layers to the default graph, already frozen: every weight is a constant.

    The weights are untrained, which costs the same to run. They are scaled to keep activations near 1,
    so that no engine meets denormals or infinities and every layer bears on the answers.
    """

    def __init__(self, size: Sequence[int] = ()) -> None:
        """`size` is the input's shape without its channels, if that is not the model's own."""
        self.size = size
        self.rng = np.random.default_rng(0)

    def normal(self, shape: Sequence[int], deviation: float) -> Tensor:
        return tf.constant(self.rng.normal(0, deviation, shape), tf.float32)

    def kernel(self, size: int, inputs: int, outputs: int) -> Tensor:
        return self.normal([size, size, inputs, outputs], (2 / (size * size * inputs)) ** 0.5)

    def bias(self, channels: int) -> Tensor:
        return self.normal([channels], 0.05)

    def source(self, shape: Sequence[int]) -> Tensor:
        size = self.size or [1, *shape[:-1]]
        return tf.compat.v1.placeholder(tf.float32, [*size, shape[-1]], name=INPUT)

    def picture(self, height: int, width: int) -> Tensor:
        return self.source([height, width, 3])

    def batch_norm(self, x: Tensor, gain: float = 1) -> Tensor:
        channels = x.shape[-1]
        scale, variance = self.rng.uniform(0.8, 1.2, (2, channels)).astype(np.float32)
        offset, mean = self.bias(channels), self.bias(channels)
        return tf.compat.v1.nn.fused_batch_norm(x, gain * scale, offset, mean, variance, is_training=False)[0]

    def layer_norm(self, x: Tensor) -> Tensor:
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        channels = x.shape[-1]
        return tf.nn.batch_normalization(
            x, mean, variance, self.bias(channels), 1 + self.bias(channels), 1e-6
        )

    def conv(
        self, x: Tensor, size: int, channels: int, stride: int = 1, dilation: int = 1, groups: int = 1
    ) -> Tensor:
        kernel = self.kernel(size, x.shape[-1] // groups, channels)
        return tf.nn.conv2d(x, kernel, stride, "SAME", dilations=dilation)

    def conv_norm(self, x: Tensor, size: int, channels: int, stride: int = 1, gain: float = 1) -> Tensor:
        return self.batch_norm(self.conv(x, size, channels, stride), gain)

    def conv_bias(self, x: Tensor, size: int, channels: int, stride: int = 1) -> Tensor:
        return tf.nn.bias_add(self.conv(x, size, channels, stride), self.bias(channels))

    def depthwise(self, x: Tensor, stride: int, size: int) -> Tensor:
        kernel = self.normal([size, size, x.shape[-1], 1], 2**0.5 / size)
        return tf.nn.depthwise_conv2d(x, kernel, [1, stride, stride, 1], "SAME")

    def depthwise_norm(self, x: Tensor, stride: int, size: int = 3) -> Tensor:
        return self.batch_norm(self.depthwise(x, stride, size))

    def up_conv(self, x: Tensor, channels: int) -> Tensor:
        """A 2x2 transposed convolution that doubles the height and width."""
        batch, height, width, inputs = x.shape
        kernel = self.normal([2, 2, channels, inputs], inputs**-0.5)
        y = tf.nn.conv2d_transpose(x, kernel, [batch, 2 * height, 2 * width, channels], 2)
        return tf.nn.bias_add(y, self.bias(channels))

    def classify(self, x: Tensor) -> Tensor:
        """ImageNet's logits. A softmax would shrink most of them too far for errors to show."""
        inputs = x.shape[-1]
        pooled = tf.reduce_mean(x, list(range(1, len(x.shape) - 1)))
        product = tf.matmul(pooled, self.normal([inputs, 1000], inputs**-0.5))
        return tf.nn.bias_add(product, self.bias(1000))

    def save(self, outputs: Sequence[Tensor], folder: Path) -> None:
        """Writes the frozen graph, two inputs for it, and TensorFlow's answers to them."""
        named = {f"output_{i}": tf.identity(output, name=f"output_{i}") for i, output in enumerate(outputs)}
        graph = outputs[0].graph
        source = graph.get_tensor_by_name(f"{INPUT}:0")
        feeds = self.rng.uniform(-1, 1, (2, *source.shape)).astype(np.float32)
        config = tf.compat.v1.ConfigProto()
        config.graph_options.rewrite_options.disable_meta_optimizer = True  # It fuses what it cannot run.
        with tf.compat.v1.Session(graph=graph, config=config) as session:
            answers = [session.run(named, {source: feed}) for feed in feeds]
        (folder / GRAPH).write_bytes(graph.as_graph_def().SerializeToString())
        np.save(folder / FEED, feeds)
        np.savez(folder / ORACLE, allow_pickle=False, **{name: [a[name] for a in answers] for name in named})
