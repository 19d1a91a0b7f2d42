"""Random graphs that are, or only look like, what the backend's rules fuse, against TensorFlow."""

import os

import numpy as np
import pytest
import tensorflow as tf
from graphs import load, new_graph, v1
from oracle import SESSION_CONFIG, assert_same

SEEDS = range(int(os.environ.get("THAW_TEST_SEEDS", "8")))  # set it to search further


class Maker:
    """The means to build one graph."""

    def __init__(self, seed):
        self.random = np.random.RandomState(seed)
        self.is_open = seed % 2 == 1
        self.feed = {}
        self.outputs = []

    def pick(self, *choices):
        return choices[self.random.randint(len(choices))]

    def rarely(self):
        return self.random.randint(5) == 0

    def usually(self, usual, *others):
        """Keeps most graphs close enough to a pattern for its rule to apply."""
        return self.pick(*others) if self.rarely() else usual

    def numbers(self, *shape):
        return self.random.uniform(-1, 1, shape).astype(np.float32)

    def weights(self, *shape):
        return self.numbers(*shape) * np.float32(np.sqrt(3 / np.prod(shape[:-1])))

    def fed(self, array):
        shape = [None] * (array.ndim - 1) + list(array.shape[-1:]) if self.is_open else array.shape
        x = v1.placeholder(array.dtype, shape, f"x{len(self.feed)}")
        self.feed[x.op.name] = array
        return x

    def input(self, *shape, may_be_spoiled=False):
        array = self.numbers(*shape)
        if may_be_spoiled and array.size and self.rarely():
            array.flat[self.random.randint(array.size)] = self.pick(np.nan, np.inf, -np.inf)
        return self.fed(array)

    def shrunk(self, *shape):
        """A shape that broadcasts to this one."""
        return [self.pick(n, 1) for n in shape][self.pick(0, 0, self.random.randint(len(shape) + 1)) :]

    def shown(self, x):
        """A value within a pattern, which is sometimes an output too."""
        if self.random.randint(10) == 0:
            self.outputs.append(x)
        return x


def attention(m):
    batch, heads = m.pick(1, 2, 3), m.pick(1, 2, 3)
    queries, keys = m.pick(1, 3, 5, 25, 50, 0), m.pick(1, 5, 17, 65)
    depth, width = m.pick(1, 5, 16, 33), m.pick(1, 7, 16, 70)

    def operand(*shape):
        shape = [1 if m.rarely() else n for n in (batch, heads)] + list(shape)
        order = m.pick((0, 1, 2, 3), (0, 2, 1, 3), (0, 2, 1, 3), m.random.permutation(4))
        x = m.shown(tf.transpose(m.input(*(shape[axis] for axis in np.argsort(order))), order))
        return x * m.pick(0.5, -2.0) if m.rarely() else x

    scores = m.pick(
        lambda: tf.matmul(operand(queries, depth), operand(keys, depth), transpose_b=True),
        lambda: tf.matmul(operand(depth, queries), operand(depth, keys), transpose_a=True),
        lambda: tf.linalg.matrix_transpose(operand(keys, depth) @ operand(depth, queries)),
        lambda: operand(queries, depth) @ operand(depth, 1) + m.input(keys),
    )()
    scores = m.shown(m.pick(lambda: scores / 3.0, lambda: -0.5 * scores, lambda: scores)())
    mask = m.fed(np.asarray(m.random.rand(*m.shrunk(batch, heads, queries, keys)) < m.pick(0, 0.6, 0.6)))
    fill = m.pick(-1e9, -np.inf, 0.0, -3.0)
    scores = m.pick(
        lambda: scores,
        lambda: tf.where(mask, scores, fill),
        lambda: tf.where(mask, fill, scores),
        lambda: scores + tf.where(mask, 0.0, fill),
        lambda: tf.where(mask, 0.0, fill) - scores,
    )()
    result = m.shown(tf.nn.softmax(scores, -2 if m.rarely() else -1)) @ operand(keys, width)
    return tf.transpose(result, m.pick((0, 2, 1, 3), m.random.permutation(4)))


def normalisation(m):
    size = m.pick(3, 16, 37)
    shape = m.pick((size,), (size, size), (2, size, size), (0, size), (3, 1))
    x = m.input(*shape, may_be_spoiled=True) + m.pick(0.0, 0.0, 5.0)

    def average(y):
        if m.rarely() and shape[0] > 0:
            return tf.reduce_mean(y, m.pick(0, None), keepdims=True)
        return tf.reduce_mean(y, -1, keepdims=True)

    mean = m.shown(average(x))
    variance = m.pick(
        lambda: average(tf.math.squared_difference(x, mean)),
        lambda: average((x - mean) ** 2),
        lambda: average(x * x),
    )()
    scale, offset = (m.numbers(*m.pick(shape[-1:], shape[-1:], m.shrunk(2, *shape))) for _ in range(2))
    inverse = m.shown(tf.math.rsqrt(variance + 0.01))
    return m.pick(
        lambda: x * (inverse * scale) + (offset - mean * (inverse * scale)),
        lambda: (x - mean) / tf.sqrt(0.01 + variance) * scale + offset,
        lambda: ((mean - x) * inverse + offset) * scale,
        lambda: (x - mean) * tf.sqrt(variance + 0.01),
        lambda: (x + mean) * inverse,
        lambda: offset - x * inverse * scale,
    )()


def chain(m):
    shape = m.pick((3, 1, 7), (2, 33, 40), (1100, 3), (2, 2500), (2, 0, 3))
    values = [m.input(*m.pick(shape, m.shrunk(*shape)), may_be_spoiled=True) for _ in range(3)]
    steps = [
        *(tf.add, tf.subtract, tf.multiply, tf.maximum, tf.minimum),
        lambda a, b: a / (2 + b * b),
        lambda a, b: a * tf.sigmoid(m.pick(a, a, b, -a)),
        lambda a, b: m.pick(a, a, b) * tf.nn.relu6(a + m.pick(3.0, 2.0)) / 6,
        lambda a, b: tf.nn.gelu(a, m.pick(True, False)),
        lambda a, b: m.pick(tf.nn.relu, tf.nn.elu, tf.tanh, tf.nn.leaky_relu, tf.nn.softplus)(a),
    ]
    for _ in range(m.pick(2, 5, 20)):
        operands = [values[-1], m.pick(*values)][:: m.pick(1, -1)]
        values.append(m.shown(m.pick(*steps)(*operands)))
    return values[-1]


def transposed(m):
    """What a transpose to channels first may sink through."""
    rank = m.pick(3, 4, 4, 5)
    order = list(m.random.permutation(rank - 1))
    order.insert(1, rank - 1)
    sizes = [m.pick(1, 2, 4, 4) for _ in range(rank)]
    x, other = (tf.transpose(m.input(*sizes), order) for _ in range(2))
    shape = [sizes[axis] for axis in order]
    x = m.shown(x * m.pick(m.numbers, m.input)(*m.shrunk(*shape)))
    axis = m.random.randint(-rank, rank)
    axes = m.random.permutation(rank)[: m.pick(1, 2, rank)] - m.pick(0, rank)
    ranges = (slice(None), slice(1, None), slice(None, None, -1), slice(-1, 0, -2), slice(None, 3, 2))
    return [
        tf.concat([x, m.pick(other, m.numbers(*shape))], axis),
        tf.reduce_max(x, axes, m.pick(True, False)),
        tf.argmax(x, axis),
        tf.gather(x, m.pick([0, 0], 0, [[0]]), axis=axis),
        tf.split(x, [1, -1], axis),
        tf.squeeze(x, [i for i, n in enumerate(shape) if n == 1][: m.pick(1, 2)]),
        tf.pad(x, m.random.randint(0, 2, (rank, 2)), m.pick("CONSTANT", "SYMMETRIC")),
        x[tuple(m.pick(*ranges) for _ in range(m.pick(1, 2, rank)))],
        tf.slice(x, [m.pick(0, n - 1) for n in shape], [m.pick(1, -1) for _ in shape]),
        tf.reshape(x, [-1]),
        tf.shape(x),
    ]


def loop(m):
    time, batch, width = m.pick(1, 4, 4, 7), m.pick(1, 2, 5, 13, 29, 50), m.pick(1, 5, 16, 35)
    xs = m.input(time, batch, width)
    lengths = m.fed(m.random.randint(0, time + 3, batch).astype(np.int32))
    limit = m.pick(time, tf.shape(xs)[0], m.fed(np.int32(m.pick(-1, 0, time - 1))))
    inputs = tf.TensorArray(tf.float32, time, clear_after_read=False).unstack(xs)

    def dense(x, columns=width):
        return x @ m.weights(x.shape[-1], columns) + m.numbers(*m.pick((columns,), (1,), (1, columns)))

    def body(t, h, c, written):
        at = m.usually(t, time - 1 - t, t // 2)
        x = tf.ensure_shape(m.pick(inputs.read, lambda i: tf.gather(xs, i))(at), (None, width))
        joined = m.pick(lambda: dense(tf.concat([x, h], 1), 2 * width), lambda: dense(h, 2 * width))()
        a, b = m.pick(lambda: tf.split(joined, 2, 1), lambda: (joined[:, -width:], joined[:, :width]))()
        other = m.pick(
            lambda: dense(x) + dense(c),
            lambda: dense(c, 1) + x,
            lambda: c[:, :1] * x,
            lambda: m.pick(c[:, ::-1], c[:1]) - x,
            lambda: x * tf.cast(t, tf.float32) + c,
            lambda: dense(tf.concat([x, c * a], -1)),
        )()
        new = tf.sigmoid(a) * tf.tanh(other) + m.pick(0.5 * c, tf.tanh(b))
        is_live = (t < lengths)[:, None]
        new = m.pick(
            lambda: new,
            lambda: tf.where(is_live, new, h),
            lambda: tf.where(is_live, new, tf.zeros_like(new)),
            lambda: tf.where(is_live, 0.5, new),
            lambda: v1.where(t >= lengths, h, new),
        )()
        new = tf.ensure_shape(new, h.shape)
        return t + 1, *m.pick((new, h), (c, new), (new, c)), written.write(m.usually(t, time - 1 - t), new)

    written = tf.TensorArray(tf.float32, time, element_shape=(batch, width))
    start = (m.usually(0, 1), m.input(batch, width), m.input(batch, width), written)
    *results, written = tf.while_loop(lambda t, *_: t < limit, body, start)
    return [*results, written.stack()]


def growing(m):
    """Shape arithmetic whose inputs change at some steps and not at others."""
    start = m.fed(m.random.randint(0, 4, 3).astype(np.int32))

    def body(t, rows, counts):
        at = m.pick(t % 3, t // 3, tf.shape(rows)[0] % 3)
        counts = tf.tensor_scatter_nd_add(m.pick(counts, start, tf.cumsum(counts)), [[at]], [counts[t // 4]])
        row = tf.cast(tf.stack([tf.size(rows), tf.reduce_max(counts)]), tf.float32)
        return t + 1, m.pick(tf.concat([rows, row[None]], 0), tf.tile(row[None], [t // 2, 1])), counts % 11

    shapes = tuple(tf.TensorShape(dims) for dims in ([], [None, 2], [3]))
    limit = m.fed(np.int32(m.pick(0, 1, 8)))
    return tf.while_loop(lambda t, *_: t < limit, body, (0, m.input(m.pick(0, 2), 2), start), shapes)


def convolutions(m):
    rank = m.pick(1, 2, 2, 2, 3)
    batch, depth = m.pick(1, 2, 3), m.pick(1, 8, 24, 35)
    sizes = [m.pick(1, 2, 7, 12, 15 if rank == 3 else 23) for _ in range(rank)]

    def conv(x, size, columns, stride=1, dilation=1):
        weights = m.weights(*[size] * rank, x.shape[-1], columns)
        return tf.nn.convolution(x, weights, stride, "SAME", dilations=dilation) + m.numbers(columns)

    def by_channel(x):
        shape = (batch, *sizes, x.shape[-1])
        per_image = (batch, *[1] * rank, shape[-1])
        return m.pick(m.numbers, m.input)(*m.pick(shape[-1:], shape[-1:], per_image, m.shrunk(*shape)))

    x = m.input(batch, *sizes, depth)
    y = m.shown(conv(x, m.pick(2, 3, 3), m.pick(depth, 32), dilation=m.pick(1, 2, 5)))
    if rank == 2 and m.pick(True, False):
        size, stride = m.pick(3, 5, 7), m.pick(1, 2)
        weights = m.numbers(size, size, y.shape[-1], 1) / size
        m.outputs.append(tf.nn.depthwise_conv2d(y, weights, [1, stride, stride, 1], "SAME"))
    if m.pick(True, False, False):
        y = m.shown(tf.nn.relu(y + x if y.shape[-1] == depth else y))
        # TensorFlow misplaces 3-D windows that are further apart.
        return [conv(y, 1, 8, m.pick(2, 2 if rank == 3 else 3)) for _ in range(m.pick(1, 2))]
    y = tf.concat([x, tf.concat([y, x], -1)], -1)
    y = m.pick(lambda: y - by_channel(y), lambda: by_channel(y) - y, lambda: y)()
    y = m.pick(tf.nn.relu, tf.nn.relu6, tf.identity)(m.shown(y * by_channel(y)) + by_channel(y))
    y = conv(y, 1, m.pick(depth, 70))
    return tf.tanh(y + x) if y.shape[-1] == depth else y


def detector(m):
    batch, classes, anchors = m.pick(1, 2), m.pick(1, 3), m.pick(1, 3)
    maps = [m.input(batch, *sizes, 24) for sizes in ((17, 16), m.pick((1, 1), (5, 9)))]

    def head(columns):
        size, dilation = m.pick((3, 1), (3, 1), (3, 2), (2, 1), (1, 1))
        first, last = m.weights(size, size, 24, 32), m.weights(3, 3, 32, anchors * columns)
        hidden = [m.shown(tf.nn.relu(tf.nn.conv2d(x, first, 1, "SAME", dilations=dilation))) for x in maps]
        bias = m.numbers(anchors * columns) / 8
        parts = [tf.reshape(tf.nn.conv2d(x, last, 1, "SAME") + bias, (batch, -1, columns)) for x in hidden]
        return m.shown(tf.concat(parts, 1))

    scores = m.usually(tf.sigmoid, lambda x: 1 - tf.sigmoid(x), tf.identity)(head(classes))
    corner, extent = tf.split(head(4), 2, -1)
    corner = m.usually(corner, corner[:, ::-1], corner - tf.reduce_mean(corner, 1, keepdims=True))
    boxes = tf.concat([corner, corner + tf.exp(extent)], -1)
    threshold = m.usually(m.pick(0.65, 0.7, 0.75), 0.0, 1.0, -1.0)
    if m.rarely():
        return list(tf.image.combined_non_max_suppression(boxes[:, :, None], scores, 3, 5, 0.5, threshold))
    image = m.pick(0, -1)
    scores = m.pick(
        lambda: scores[image, :, -1],
        lambda: scores[image, :: m.usually(1, -1), 0],
        lambda: m.usually(tf.reduce_max, tf.reduce_sum, tf.reduce_min)(scores[image], -1),
    )()
    rows = m.pick(
        lambda: tf.where(m.usually(tf.greater, tf.greater_equal, tf.less)(scores, threshold))[:, 0],
        lambda: tf.image.non_max_suppression(boxes[image], scores, 5, 0.5, threshold),
    )()
    moved = m.usually(rows, rows // 2)
    return [rows, tf.gather(boxes, moved, axis=1), tf.gather_nd(scores, moved[:, None])]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "pattern", [attention, normalisation, chain, transposed, loop, growing, convolutions, detector]
)
def test_pattern(pattern, seed):
    m = Maker(seed)
    with new_graph(functional=seed % 4 >= 2) as graph:
        results = tf.nest.flatten(pattern(m)) + m.outputs
        names = [tf.identity(y, f"y{i}").op.name for i, y in enumerate(results)]
    with v1.Session(graph=graph, config=SESSION_CONFIG) as session:
        answers = session.run([f"{name}:0" for name in names], {f"{k}:0": x for k, x in m.feed.items()})
    alone, shared = (load(graph, inputs=list(m.feed), outputs=names, threads=n) for n in (1, 3))
    first = alone.run(m.feed)
    shared.run({name: np.zeros_like(x) for name, x in m.feed.items()})
    second = shared.run(m.feed)
    for name, expected in zip(names, answers, strict=True):
        assert_same(first[name], expected, 2e-4 if expected.dtype == np.float32 else 0, name)
        np.testing.assert_array_equal(first[name], second[name], "threads or an earlier run changed it")
