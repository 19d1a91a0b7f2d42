"""Random frozen CNNs against TensorFlow: rewrites, the arena and the tuned kernels, all at once."""

import numpy as np
import pytest
import tensorflow as tf
from graphs import load, new_graph, v1
from oracle import SESSION_CONFIG

ACTIVATIONS = [
    tf.nn.relu,
    tf.nn.relu6,
    tf.nn.leaky_relu,
    tf.nn.elu,
    tf.sigmoid,
    tf.tanh,
    lambda x: x * tf.sigmoid(x),
    lambda x: tf.maximum(0.1 * x, x),
    lambda x: tf.clip_by_value(x, -1.0, 2.0),
    lambda x: x * tf.nn.relu6(x + 3) / 6,
    tf.identity,
]


class RandomCnn:
    """A seed gives the same network in either layout, as TensorFlow's CPU kernels run NHWC alone."""

    def __init__(self, seed, layout):
        self.random = np.random.RandomState(seed)
        self.layout = layout
        self.axis = layout.index("C")
        self.filters = {}
        channels = self.pick(3, 16, 19)
        self.sizes = [(self.pick(1, 2), *self.random.randint(24, 50, 2), channels) for _ in range(3)]
        batch, height, width, _ = self.sizes[0]
        shape = self.pick((batch, height, width), (None, height, width), (None, None, None))
        self.sizes = [(*(a or b for a, b in zip(shape, s[:3], strict=True)), channels) for s in self.sizes]
        with new_graph() as self.graph:
            values = [v1.placeholder(tf.float32, self.arrange((*shape, channels)), "x")]
            for _ in range(6):
                values.append(self.block(self.pick(values[-1], values[-1], self.pick(*values))))
            results = [values[-1], self.pick(*values[1:]), self.head(self.pick(*values[1:]))]
            self.outputs = [tf.identity(y, f"y{i}").op.name for i, y in enumerate(results)]

    def pick(self, *choices):
        return choices[self.random.randint(len(choices))]

    def arrange(self, nhwc):
        return [nhwc["NHWC".index(axis)] for axis in self.layout]

    def depth(self, x):
        return x.shape[self.axis]

    def size(self, x):
        return [tf.shape(x)[self.layout.index(axis)] for axis in "HW"]

    def numbers(self, *shape, low=-1.0, high=1.0):
        return tf.constant(self.random.uniform(low, high, shape), tf.float32)

    def filter(self, *shape, inputs=None):
        """Keeps the size of the values, and is often one that an earlier layer has too."""
        if shape not in self.filters or self.pick(True, False, False):
            limit = np.sqrt(3 / (inputs or np.prod(shape[:-1])))
            self.filters[shape] = self.numbers(*shape, low=-limit, high=limit)
        return self.filters[shape]

    def conv(self, x, size, out, stride=1, dilation=1, padding="SAME", groups=1):
        weights = self.filter(*size, self.depth(x) // groups, out)
        return tf.nn.conv2d(x, weights, stride, padding, self.layout, dilation)

    def depthwise(self, x, multiplier=1):
        size = self.pick(3, 3, 5)
        stride, dilation = self.pick((1, 1), (1, 1), (2, 1), (1, 2))
        weights = self.filter(size, size, self.depth(x), multiplier, inputs=size * size)
        strides = self.arrange((1, stride, stride, 1))
        y = tf.nn.depthwise_conv2d(x, weights, strides, "SAME", self.layout, [dilation] * 2)
        y.set_shape(self.arrange((None, None, None, self.depth(x) * multiplier)))
        return y

    def normalise(self, x):
        depth = self.depth(x)
        kind = self.pick("batch norm", "arithmetic", "bias", "nothing")
        scale, offset, mean = (self.numbers(depth, low=low) for low in (-1.5, -0.5, -0.5))
        if kind == "batch norm":
            variance = self.numbers(depth, low=0.5)
            return v1.nn.fused_batch_norm(x, scale, offset, mean, variance, 1e-3, self.layout, False)[0]
        if kind == "arithmetic":
            scale, offset, mean = (
                tf.reshape(v, self.arrange((1, 1, 1, depth))) for v in (scale, offset, mean)
            )
            return scale * (x - mean) + offset
        return tf.nn.bias_add(x, offset, self.layout) if kind == "bias" else x

    def finish(self, x):
        return self.pick(*ACTIVATIONS)(self.normalise(x))

    def block(self, x):
        kinds = [self.dense, self.dense, self.odd, self.padded, self.residual, self.bottleneck, self.branches]
        return self.pick(*kinds, self.separable, self.transposed, self.resized, self.gated)(x)

    def dense(self, x):
        return self.finish(self.conv(x, (3, 3), self.pick(24, 32, 32, 70)))

    def odd(self, x):
        groups = self.pick(*(n for n in (1, 2, 4) if self.depth(x) % n == 0))
        stride, dilation = self.pick((1, 1), (2, 1), ((1, 3), 1), (1, 2), (1, (3, 1)))
        size = self.pick((1, 1), (1, 7), (2, 2), (3, 3), (5, 3))
        return self.finish(self.conv(x, size, groups * self.pick(3, 8), stride, dilation, groups=groups))

    def padded(self, x):
        margins = self.arrange([(0, 0), *self.random.randint(1, 4, (2, 2)).tolist(), (0, 0)])
        if self.pick(True, False, False):
            return self.finish(self.conv(x, (3, 3), 32, padding=margins))
        x = tf.pad(x, margins, constant_values=self.pick(0, 0, 0.5))
        return self.finish(self.conv(x, (3, 3), 32, self.pick(1, 2), padding=self.pick("VALID", "SAME")))

    def residual(self, x):
        y = self.normalise(self.conv(self.dense(x), self.pick((1, 1), (3, 3)), self.depth(x)))
        return self.finish(self.pick(tf.add, tf.add, tf.subtract)(*self.pick((x, y), (y, x))))

    def bottleneck(self, x):
        wide = self.finish(self.conv(x, (3, 3) if self.depth(x) == 3 else (1, 1), self.pick(96, 139)))
        mixed = self.depthwise(wide)
        y = self.normalise(self.conv(self.finish(mixed), (1, 1), self.depth(x)))
        is_strided = mixed.op.type == "DepthwiseConv2dNative" and 2 in mixed.op.get_attr("strides")
        return y if is_strided else x + y

    def branches(self, x):
        stride = self.pick(1, 2)
        pool = self.pick(tf.nn.max_pool2d, tf.nn.avg_pool2d)
        pooled = pool(x, self.pick(2, 3, (5, 1)), stride, "SAME", self.layout)
        convolved = [self.finish(self.conv(x, (size, size), 12, stride)) for size in (1, 3)]
        return self.finish(tf.concat([pooled, *convolved], self.axis))

    def separable(self, x):
        return self.finish(self.conv(self.depthwise(x, self.pick(1, 2)), (1, 1), 16))

    def transposed(self, x):
        size, stride = self.pick((2, 2), (3, 2), (4, 2), (3, 1), (1, 2))
        height, width = (stride * n - self.pick(0, stride - 1) for n in self.size(x))
        shape = tf.stack(self.arrange((tf.shape(x)[0], height, width, 8)))
        weights = self.filter(size, size, 8, self.depth(x), inputs=size * size * self.depth(x))
        y = tf.nn.conv2d_transpose(x, weights, shape, stride, "SAME", self.layout)
        return self.finish(tf.ensure_shape(y, self.arrange((None, None, None, 8))))

    def resized(self, x):
        """A step of a feature pyramid."""
        coarse = tf.transpose(self.conv(x, (3, 3), 16, 2), [self.layout.index(axis) for axis in "NHWC"])
        resize = self.pick(v1.image.resize_bilinear, v1.image.resize_nearest_neighbor)
        fine = resize(coarse, self.size(x), **self.pick({}, {"align_corners": True}))
        return self.normalise(self.conv(x, (1, 1), 16)) + tf.transpose(fine, self.arrange(range(4)))

    def average(self, x, keepdims=False):
        return tf.reduce_mean(x, [self.layout.index(axis) for axis in "HW"], keepdims)

    def gated(self, x):
        """What it joins broadcasts, so it is no residual."""
        summary = self.conv(self.average(x, keepdims=True), (1, 1), 32)
        return self.pick(tf.add, tf.multiply)(self.conv(x, (1, 1), 32), self.finish(summary))

    def head(self, x):
        return tf.nn.softmax(self.average(x) @ self.filter(self.depth(x), 10) + self.numbers(10))


@pytest.mark.parametrize("seed", range(30))
def test_random_cnn(seed):
    oracle = RandomCnn(seed, "NHWC")
    network = RandomCnn(seed, "NCHW") if seed % 3 == 0 else oracle
    model = load(network.graph, outputs=network.outputs, threads=1 + seed % 2)
    order = network.arrange(range(4))
    with v1.Session(graph=oracle.graph, config=SESSION_CONFIG) as session:
        for size in oracle.sizes:
            x = oracle.random.uniform(-2, 2, size).astype(np.float32)
            results = model.run(x.transpose(order))
            answers = session.run([f"{name}:0" for name in oracle.outputs], {"x:0": x})
            for name, expected in zip(oracle.outputs, answers, strict=True):
                arranged = expected.transpose(order) if expected.ndim == 4 else expected
                # An activation hides the size of the sums before it, which is what rounding depends on.
                np.testing.assert_allclose(results[name], arranged, 1e-4, 1e-4, err_msg=name, strict=True)
