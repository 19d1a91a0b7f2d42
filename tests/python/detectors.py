"""Tiny detectors with seeded weights, and keras-retinanet's decoding written out in numpy."""

import numpy as np
import tensorflow as tf
from small_models import v1, write_graph

CLASSES = 2
SIZES, STRIDES = [32, 64, 128, 256, 512], [8, 16, 32, 64, 128]
RATIOS, SCALES = [0.5, 1, 2], [2 ** (i / 3) for i in range(3)]


def retinanet(path, shape=(None, None, None, 3), backbone="plain", anchors=9, shares=True):
    """Raw heads under names that say nothing. A second dimension of 3 makes the input NCHW."""
    rng = np.random.default_rng(0)

    def weights(*dims):
        return (rng.normal(size=dims) / np.sqrt(np.prod(dims[:-1]))).astype(np.float32)

    def features(x):
        x = tf.transpose(x, [0, 2, 3, 1]) if shape[1] == 3 else x
        x = tf.nn.conv2d(x / 2 if backbone == "scaled" else x, weights(3, 3, 3, 4) / 50, 8, "SAME")
        if backbone in ("mobilenet", "efficientnet"):
            x = tf.nn.depthwise_conv2d(x, weights(3, 3, 4, 1), [1, 1, 1, 1], "SAME")
            x = tf.nn.relu6(x) if backbone == "mobilenet" else x * tf.sigmoid(x)
        for _ in range(2 if backbone == "densenet" else 0):
            x = tf.concat([x, tf.nn.conv2d(x, weights(1, 1, x.shape[-1], 2), 1, "SAME")], 3)
        return x

    def head(levels, length, finish):
        shared = weights(3, 3, levels[0].shape[-1], anchors * length)
        rows = []
        for level in levels:
            cells = tf.nn.conv2d(level, shared if shares else weights(*shared.shape), 1, "SAME")
            cells = tf.nn.bias_add(cells, np.full(anchors * length, -1 if length == CLASSES else 0, "f"))
            rows.append(finish(tf.reshape(cells, [tf.shape(cells)[0], -1, length])))
        return tf.concat(rows, 1)

    def build():
        levels = [features(v1.placeholder(tf.float32, shape, "x"))]
        while len(levels) < len(SIZES):
            levels.append(tf.nn.avg_pool2d(levels[-1], 2, 2, "SAME"))
        tf.identity(head(levels, CLASSES, tf.sigmoid), "a")
        tf.identity(head(levels, 4, tf.identity), "b")

    return write_graph(path, build)


def anchor_boxes(height, width, sizes, ratios, scales):
    levels = []
    for size, stride in zip(sizes, STRIDES, strict=True):
        halves = np.array([[size * s / r**0.5, size * s * r**0.5] for r in ratios for s in scales]) / 2
        cells = np.mgrid[: -(-height // stride), : -(-width // stride)][::-1].reshape(2, -1).T
        centres = (cells[:, None] + 0.5) * stride
        levels.append(np.concatenate([centres - halves, centres + halves], -1).reshape(-1, 4))
    return np.concatenate(levels)


def decode(regression, scores, size, sizes=SIZES, ratios=RATIOS, scales=SCALES):
    """Rows of label, score and box for one picture of `size`, height first."""
    anchors = anchor_boxes(*size, sizes, ratios, scales)
    boxes = anchors + 0.2 * regression * np.tile(anchors[:, 2:] - anchors[:, :2], 2)
    boxes = boxes.clip(0, [*size[::-1]] * 2).astype(np.float32)
    rows = [
        [label, scores[i, label], *boxes[i]]
        for label in range(scores.shape[1])
        for i in tf.image.non_max_suppression(boxes, scores[:, label], 300, 0.5, 0.05).numpy()
    ]
    return np.array(sorted(rows, key=lambda row: -row[1])[:300]).reshape(-1, 6)


def detection_api(path, dtype=tf.uint8, shape=(None, None, None, 3)):
    """Finds the same two boxes in every picture, the worse one first; its third row is unused."""

    def build():
        x = v1.placeholder(dtype, shape, "image_tensor")
        for name, rows in {
            "detection_boxes": [[0.1, 0.2, 0.3, 0.4], [0.0, 0.25, 0.5, 1.0], [0.0, 0.0, 1.0, 1.0]],
            "detection_scores": [0.6, 0.9, 0.8],
            "detection_classes": [2.0, 1.0, 1.0],
            "num_detections": 2.0,
        }.items():
            tf.gather([rows], tf.zeros(tf.raw_ops.Shape(input=x)[:1], tf.int32), name=name)

    return write_graph(path, build)
