"""Trains the demo's detector, a narrow RetinaNet that finds drawn shapes, and draws its picture.

It writes retinanet.h5, classes.csv and shapes.png beside itself, in a few minutes on one core.
The model is saved as keras-retinanet's training leaves it: it ends at its two raw heads.

It needs the packages that such models were made with, and therefore Python 3.7:

    pip install tensorflow==1.15.5 keras==2.2.4 keras-retinanet==0.5.1 'h5py<3' pillow
    python demo/train.py
"""

from __future__ import annotations

import colorsys
import math
import random
from pathlib import Path
from typing import Any, Iterator

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from keras_retinanet import initializers, losses
from keras_retinanet.models import retinanet
from keras_retinanet.utils import anchors
from keras_retinanet.utils.image import preprocess_image
from PIL import Image, ImageDraw

HERE = Path(__file__).parent
# Each class is a polygon: its corners' distances from the centre, evenly spread around it.
SHAPES = {"circle": [1.0] * 48, "square": [1.0] * 4, "triangle": [1.0] * 3, "star": [1.0, 0.45] * 5}
ANCHORS = anchors.AnchorParameters.default.num_anchors()
WIDTH = 24  # channels of the pyramid and the heads; the paper has 256
# The recipe does not scale a picture this wide, so its shapes have the size of those in training.
DEMO_SIZE = (1333, 400)


def color(rng: random.Random, darkest: float, brightest: float) -> tuple[int, ...]:
    rgb = colorsys.hsv_to_rgb(rng.random(), rng.uniform(0.2, 0.7), rng.uniform(darkest, brightest))
    return tuple(int(255 * part) for part in rgb)


def outline(rng: random.Random, name: str) -> np.ndarray:
    """The corners of a shape whose bounding box starts at the origin."""
    distances = np.array(SHAPES[name]) * rng.uniform(30, 48)
    upright = math.pi / 4 if name == "square" else 0.0
    angles = np.linspace(0, 2 * math.pi, len(distances), endpoint=False)
    angles += upright + rng.uniform(-0.25, 0.25)
    corners = np.stack([distances * np.sin(angles), -distances * np.cos(angles)], axis=1)
    corners -= corners.min(axis=0)
    return corners


def scene(
    rng: random.Random, size: tuple[int, int], background: tuple[int, ...], tries: int, gap: int
) -> tuple[Image.Image, dict[str, np.ndarray]]:
    """A picture of shapes at least `gap` apart, and its annotations."""
    picture = Image.new("RGB", (2 * size[0], 2 * size[1]), background)
    boxes: list[np.ndarray] = []
    labels = []
    for _ in range(tries):
        label = rng.randrange(len(SHAPES))
        corners = outline(rng, list(SHAPES)[label])
        margin = min(gap, 36)
        corners += [rng.uniform(margin, room - margin) for room in size - corners.max(axis=0)]
        box = np.concatenate([corners.min(axis=0), corners.max(axis=0)])
        if any((box[:2] < b[2:] + gap).all() and (b[:2] < box[2:] + gap).all() for b in boxes):
            continue
        ImageDraw.Draw(picture).polygon((2 * corners).ravel().tolist(), color(rng, 0.7, 1.0))
        boxes.append(box)
        labels.append(label)
    return picture.reduce(2), {"bboxes": np.array(boxes), "labels": np.array(labels)}


def batches(size: tuple[int, int], count: int, tries: int) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    rng = random.Random(0)
    grid = anchors.anchors_for_shape((size[1], size[0], 3))
    while True:
        scenes = [scene(rng, size, color(rng, 0.08, 0.3), tries, gap=2) for _ in range(count)]
        pictures = [preprocess_image(np.array(picture)[..., ::-1]) for picture, _ in scenes]
        notes = [annotations for _, annotations in scenes]
        targets = anchors.anchor_targets_bbox(grid, pictures, notes, len(SHAPES))
        yield np.stack(pictures), list(targets)


def block(x: Any, channels: int, stride: int) -> Any:
    # With a stride, "same" padding would shift the features by whether the picture's size is odd.
    x = layers.ZeroPadding2D(1 if stride == 1 else ((0, 2), (0, 2)))(x)
    x = layers.Conv2D(channels, 3, strides=stride, use_bias=False)(x)
    return layers.Activation("relu")(layers.BatchNormalization(momentum=0.9)(x))


def head(values: int, activation: str, bias: Any) -> Any:
    features = layers.Input((None, None, WIDTH))
    x = layers.Conv2D(WIDTH, 3, padding="same", activation="relu")(features)
    small = keras.initializers.normal(stddev=0.01)
    x = layers.Conv2D(ANCHORS * values, 3, padding="same", kernel_initializer=small, bias_initializer=bias)(x)
    return keras.Model(features, layers.Activation(activation)(layers.Reshape((-1, values))(x)))


def detector() -> Any:
    picture = layers.Input((None, None, 3), name="picture")
    c3 = block(block(block(block(picture, 8, 2), 16, 2), 24, 2), 24, 1)
    c4 = block(block(c3, 32, 2), 32, 1)
    c5 = block(c4, 32, 2)
    pyramid = getattr(retinanet, "__create_pyramid_features")
    return retinanet.retinanet(
        picture,
        [c3, c4, c5],
        len(SHAPES),
        create_pyramid_features=lambda *stages: pyramid(*stages, feature_size=WIDTH),
        submodels=[
            ("regression", head(4, "linear", "zeros")),
            ("classification", head(len(SHAPES), "sigmoid", initializers.PriorProbability())),
        ],
    )


def fit(model: Any, data: Iterator[Any], epochs: int) -> None:
    def rate(epoch: int) -> float:
        return 0.002 * (1 + math.cos(math.pi * epoch / epochs))

    model.compile(keras.optimizers.Adam(), [losses.smooth_l1(), losses.focal()])
    schedule = keras.callbacks.LearningRateScheduler(rate)
    model.fit_generator(data, steps_per_epoch=100, epochs=epochs, callbacks=[schedule], verbose=2, workers=0)


def train_coarse_levels(model: Any) -> None:
    """Small pictures give P6 and P7 nothing but edge cells, so these two learn last, on large ones."""
    for layer in model.layers:
        layer.trainable = layer.name in ("P6", "P7")
    fit(model, batches((640, 640), count=1, tries=30), epochs=1)
    for layer in model.layers:
        layer.trainable = True


def main() -> None:
    np.random.seed(0)
    tf.set_random_seed(0)
    one_thread = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    keras.backend.set_session(tf.Session(config=one_thread))
    model = detector()
    fit(model, batches((160, 160), count=4, tries=6), epochs=26)
    train_coarse_levels(model)
    model.save(str(HERE / "retinanet.h5"), include_optimizer=False)
    (HERE / "classes.csv").write_text("".join(f"{name},{i}\n" for i, name in enumerate(SHAPES)))
    picture, _ = scene(random.Random(183), DEMO_SIZE, (28, 34, 52), 100, gap=72)
    picture.save(HERE / "shapes.png", optimize=True)


if __name__ == "__main__":
    main()
