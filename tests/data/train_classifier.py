"""Trains the tests' classifier on drawn shapes, and writes it, its labels and a sample picture.

Run it with a Python that has TensorFlow and Pillow, such as the one that `make test` sets up:

    .venv/bin/python tests/data/train_classifier.py

The graph is spelled as TF-Slim spells Inception v1: NHWC, with each FusedBatchNormV3 left unfolded.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from PIL import Image, ImageDraw

HERE = Path(__file__).parent
SIZE = 64
STEPS = 1200
BATCH = 32
SEED = 1
GOLD_ON_NAVY = [[250, 200, 60], [25, 45, 95]]

Array = NDArray[np.float32]
Outline = NDArray[np.complex128]


def polygon(corners: int, radii: tuple[float, ...] = (1.0,)) -> Outline:
    """Corners evenly spaced around the origin, at distances that cycle through `radii`."""
    outline: Outline = np.resize(radii, corners) * np.exp(2j * np.pi * np.arange(corners) / corners)
    return outline


OUTLINES: dict[str, Outline] = {
    "circle": polygon(48),
    "triangle": polygon(3),
    "square": polygon(4),
    "star": polygon(10, (1.0, 0.42)),
    "cross": np.outer(polygon(4), [0.95 - 0.25j, 0.95 + 0.25j, 0.25 + 0.25j]).ravel(),
    "crescent": np.concatenate([polygon(48)[6:43], (0.4 + 0.77 * polygon(48))[39:8:-1]]),
}


def random_colours(rng: np.random.Generator) -> list[list[int]]:
    """An ink and a paper that it stands out from."""
    ink, paper = rng.integers(0, 256, (2, 3)).tolist()
    while np.abs(np.subtract(ink, paper)).sum() < 200:
        ink = rng.integers(0, 256, 3).tolist()
    return [ink, paper]


def draw(
    rng: np.random.Generator, shape: str, size: int, colours: list[list[int]] | None = None
) -> Image.Image:
    """The shape at a random place, size and angle."""
    ink, paper = colours or random_colours(rng)
    radius = rng.uniform(0.25, 0.45)
    centre = complex(*rng.uniform(radius, 1 - radius, 2))
    corners = 2 * size * (centre + radius * np.exp(2j * np.pi * rng.random()) * OUTLINES[shape])
    picture = Image.new("RGB", (2 * size, 2 * size), tuple(paper))
    ImageDraw.Draw(picture).polygon([(corner.real, corner.imag) for corner in corners], tuple(ink))
    return picture.reduce(2)  # Drawn at twice the size for smooth edges.


def examples(rng: np.random.Generator, count: int) -> tuple[Array, NDArray[np.int64]]:
    """Slightly noisy pictures scaled to [-1, 1], which is `--preprocess tf`, and their classes."""
    classes = rng.integers(0, len(OUTLINES), count)
    pixels = np.stack([np.asarray(draw(rng, list(OUTLINES)[index], SIZE)) for index in classes])
    noise = rng.normal(0, rng.uniform(0, 0.05), pixels.shape)
    return (pixels / 127.5 - 1 + noise).astype(np.float32), classes


class Network:
    """The classifier. While training its weights are variables; once `frozen` they are constants."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.variables: dict[str, tf.Variable] = {}
        self.frozen: dict[str, Array] = {}

    def weight(self, name: str, initial: Callable[[], object], trainable: bool = True) -> tf.Tensor:
        key = f"{tf.get_current_name_scope()}/{name}"
        if self.frozen:
            return tf.constant(self.frozen[key], name=name)
        if key not in self.variables:
            self.variables[key] = tf.Variable(initial(), trainable=trainable, dtype=tf.float32)
        return self.variables[key]

    def kernel(self, *shape: int) -> tf.Tensor:
        return self.weight("weights", lambda: self.rng.normal(0, np.sqrt(2 / np.prod(shape[:-1])), shape))

    def batch_norm(self, x: tf.Tensor) -> tf.Tensor:
        zeros, ones = np.zeros(x.shape[-1]), np.ones(x.shape[-1])
        gamma, beta = self.weight("gamma", ones.copy), self.weight("beta", zeros.copy)
        mean = self.weight("moving_mean", zeros.copy, trainable=False)
        variance = self.weight("moving_variance", ones.copy, trainable=False)
        y, new_mean, new_variance = tf.compat.v1.nn.fused_batch_norm(
            x, gamma, beta, mean, variance, is_training=not self.frozen, exponential_avg_factor=0.05
        )
        if not self.frozen:
            mean.assign(new_mean)
            variance.assign(new_variance)
        return y

    def conv(self, name: str, x: tf.Tensor, size: int, channels: int, stride: int = 1) -> tf.Tensor:
        with tf.name_scope(name):
            x = tf.nn.conv2d(x, self.kernel(size, size, x.shape[-1], channels), stride, "SAME")
            return tf.nn.relu(self.batch_norm(x))

    def mixed(self, name: str, x: tf.Tensor, width: int) -> tf.Tensor:
        """An Inception block: four branches side by side, with 6 * `width` channels in all."""
        with tf.name_scope(name):
            branches = [
                self.conv("Branch_0", x, 1, width),
                self.conv("Branch_1", self.conv("Reduce_1", x, 1, 2 * width), 3, 3 * width),
                self.conv("Branch_2", self.conv("Reduce_2", x, 1, width), 3, width),
                self.conv("Branch_3", tf.nn.max_pool2d(x, 3, 1, "SAME"), 1, width),
            ]
            return tf.concat(branches, 3)

    def logits(self, x: tf.Tensor) -> tf.Tensor:
        x = tf.nn.max_pool2d(self.conv("Conv_1", x, 5, 16, stride=2), 3, 2, "SAME")
        x = tf.nn.max_pool2d(self.conv("Conv_2", x, 3, 32), 3, 2, "SAME")
        x = self.mixed("Mixed_3b", self.mixed("Mixed_3a", x, 8), 12)
        x = self.mixed("Mixed_4a", tf.nn.max_pool2d(x, 3, 2, "SAME"), 16)
        with tf.name_scope("Logits"):
            x = tf.matmul(tf.reduce_mean(x, [1, 2]), self.kernel(x.shape[-1], len(OUTLINES)))
            return tf.nn.bias_add(x, self.weight("biases", lambda: np.zeros(len(OUTLINES))))


def train(network: Network, rng: np.random.Generator) -> None:
    network.logits(tf.constant(examples(rng, BATCH)[0]))  # Creates the variables.
    trained = [variable for variable in network.variables.values() if variable.trainable]
    optimizer = tf.keras.optimizers.Adam(tf.keras.optimizers.schedules.CosineDecay(5e-3, STEPS))

    def descend(pictures: tf.Tensor, classes: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            logits = network.logits(pictures)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(classes, logits))
        optimizer.apply(tape.gradient(loss, trained), trained)
        return loss

    compiled = tf.function(descend)
    for step in range(1, STEPS + 1):
        loss = compiled(*examples(rng, BATCH))
        if step % 100 == 0:
            print(f"step {step} of {STEPS}: loss {loss:.3f}", flush=True)


def freeze(network: Network) -> tf.Graph:
    network.frozen = {key: variable.numpy() for key, variable in network.variables.items()}
    with tf.Graph().as_default() as graph:
        pictures = tf.compat.v1.placeholder(tf.float32, [None, SIZE, SIZE, 3], name="input")
        tf.nn.softmax(network.logits(pictures), name="probabilities")
    return graph


def accuracy(graph: tf.Graph, pictures: Array, classes: NDArray[np.int64]) -> float:
    with tf.compat.v1.Session(graph=graph) as session:
        return float(np.mean(session.run("probabilities:0", {"input:0": pictures}).argmax(1) == classes))


def main() -> None:
    rng = np.random.default_rng(SEED)
    network = Network(rng)
    train(network, rng)
    graph = freeze(network)
    print(f"{accuracy(graph, *examples(rng, 1000)):.1%} right on 1,000 new pictures")
    (HERE / "shapes.pb").write_bytes(graph.as_graph_def().SerializeToString(deterministic=True))
    (HERE / "labels.txt").write_text("".join(f"{shape}\n" for shape in OUTLINES))
    draw(np.random.default_rng(SEED), "star", 4 * SIZE, GOLD_ON_NAVY).save(HERE / "star.png")


if __name__ == "__main__":
    main()
