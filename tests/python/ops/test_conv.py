import random

import numpy as np
import tensorflow as tf
from oracle import Case, bfloat16, const, floats, ints, table
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla.xla_data_pb2 import ConvolutionDimensionNumbers

ONES = [1, 1, 1, 1]


def same(*strides, **attrs):
    return {"strides": [1, *strides, 1], "padding": "SAME", **attrs}


def valid(*strides, **attrs):
    return {"strides": [1, *strides, 1], "padding": "VALID", **attrs}


def explicit(top, bottom, left, right):
    pads = [0, 0, top, bottom, left, right, 0, 0]
    return {"strides": [1, 2, 1, 1], "padding": "EXPLICIT", "explicit_paddings": pads}


def random_windows(count):
    """Shapes of the input and the filter, and attributes."""
    rng = random.Random(1)
    for _ in range(count):
        size, strides, rates = ([rng.randint(1, most) for _ in range(2)] for most in (4, 3, 2))
        groups, inputs, outputs = rng.choice([1, 1, 2]), rng.randint(1, 5), rng.choice([1, 3, 8, 37])
        image = (rng.randint(1, 2), rng.randint(7, 12), rng.randint(7, 12), groups * inputs)
        padded = rng.choice([same, valid])
        yield image, (*size, inputs, groups * outputs), padded(*strides, dilations=[1, *rates, 1])


def spread(weights, rates):
    """The filter with zeros between its taps: a dilation that TensorFlow has every kernel for."""
    for axis, rate in enumerate(rates):
        taps = weights.shape[axis]
        weights = np.moveaxis(
            np.tensordot(np.eye((taps - 1) * rate + 1)[:, ::rate], weights, (1, axis)), 0, axis
        )
    return weights.astype(np.float32)


def transposed(image, weights, attrs):
    """A transposed convolution, against TensorFlow's for each group with the filter spread out."""
    rates, weights = attrs["dilations"][1:3], floats(*weights)
    wide, groups = spread(weights, rates), image[3] // weights.shape[2]
    spans = wide.shape[:2] if attrs["padding"] == "VALID" else (1, 1)
    sizes = [
        (n - span) // stride + 1
        for n, span, stride in zip(image[1:3], spans, attrs["strides"][1:3], strict=True)
    ]

    def by_groups(_shape, _weights, x):
        shape, plain = (*image[:3], weights.shape[2]), attrs | {"dilations": ONES}
        parts = zip(np.split(wide, groups, 3), tf.split(x, groups, 3), strict=True)
        return tf.concat(
            [
                tf.raw_ops.Conv2DBackpropInput(input_sizes=shape, filter=w, out_backprop=y, **plain)
                for w, y in parts
            ],
            3,
        )

    x = floats(image[0], *sizes, weights.shape[3])
    return Case("Conv2DBackpropInput", list(image), const(weights), x, **attrs).like(by_groups)


def fused(op, steps, *inputs, **attrs):
    """A node of TensorFlow's remapper, which Python has no function for."""

    def build(x, weights, *args):
        node = tf.compat.v1.NodeDef(name="fused", op=op)
        node.attr["T"].type = x.dtype.as_datatype_enum
        node.attr["num_args"].i = len(args)
        if op != "_FusedMatMul":
            node.attr["strides"].list.i.extend([1] * (5 if op.endswith("3D") else 4))
            node.attr["padding"].s = b"SAME"
        node.attr["fused_ops"].list.s.extend(step.encode() for step in steps)
        if op == "_FusedConv2D":
            node.attr["num_host_args"].i = 0
            node.attr["TArgs"].list.type.extend([node.attr["T"].type] * len(args))
        for name, value in attrs.items():
            node.attr[name].f = value
        return tf.Operation.from_node_def(node, x.graph, [x, weights, *args]).outputs

    build.__name__ = "_".join([op, *steps])
    return Case(build, *inputs)


def pad_and_convolve(x, margins, weights):
    return tf.raw_ops.FusedPadConv2D(input=x, paddings=margins, filter=weights, mode="REFLECT", **valid(1, 1))


def resize_pad_and_convolve(x, size, margins, weights):
    attrs = same(2, 2, mode="SYMMETRIC", resize_align_corners=True)
    return tf.raw_ops.FusedResizeAndPadConv2D(input=x, size=size, paddings=margins, filter=weights, **attrs)


def xla_case(x, weights, axes, *settings, groups=1, dtype=None):
    """`axes` are those of the input, the filter and the output, each in the order of a plain Conv2D."""
    (x_batch, *x_spatial, x_in), (*w_spatial, w_in, w_out), (y_batch, *y_spatial, y_out) = axes
    numbers = ConvolutionDimensionNumbers(
        input_batch_dimension=x_batch,
        input_spatial_dimensions=x_spatial,
        input_feature_dimension=x_in,
        kernel_spatial_dimensions=w_spatial,
        kernel_input_feature_dimension=w_in,
        kernel_output_feature_dimension=w_out,
        output_batch_dimension=y_batch,
        output_spatial_dimensions=y_spatial,
        output_feature_dimension=y_out,
    )

    def xla_conv(x, weights):
        return xla.conv(x, weights, *settings, numbers, groups, preferred_element_type=dtype)

    return Case(xla_conv, x, const(weights)).like(tf.function(xla_conv, jit_compile=True, autograph=False))


IMAGE, VOLUME = floats(2, 7, 8, 4), floats(1, 5, 6, 4, 2)
FILTER, BIAS = const(floats(3, 2, 4, 5)), const(floats(5))
MIRROR = [[0, 0], [1, 2], [2, 0], [0, 0]]
UP_3D = const(floats(2, 3, 2, 2, 3)), floats(1, 3, 3, 4, 3)

CASES = [
    *(
        Case("Conv2D", floats(*image), const(floats(*weights)), **attrs)
        for image, weights, attrs in random_windows(12)
    ),
    Case("Conv2D", IMAGE, floats(3, 3, 4, 2), **same(2, 2)),
    Case("Conv2D", IMAGE, FILTER, **explicit(1, 4, 0, 2)),
    Case("Conv2D", IMAGE, FILTER, **explicit(1, 4, 0, 2)).channels_first(),
    Case("Conv2D", IMAGE, FILTER, **same(1, 2, dilations=[1, 2, 1, 1])).channels_first(),
    Case("Conv2D", floats(1, 2, 2, 4), const(floats(7, 7, 4, 1)), **same(1, 1)),
    Case("Conv2D", floats(0, 5, 5, 4), FILTER, **same(1, 1)),
    Case("Conv2D", floats(1, 2, 5, 4), FILTER, **valid(1, 1)),
    *(
        Case("Conv2D", floats(1, 4, 4, 2, dtype=t), floats(2, 2, 2, 3, dtype=t), **same(1, 1))
        for t in (np.float64, np.float16, bfloat16)
    ),
    Case("Conv2D", ints(1, 4, 4, 2), ints(2, 2, 2, 3), **valid(1, 1)),
    Case("Conv2D", floats(1, 5, 5, 3), FILTER, **same(1, 1)).fails("channels"),
    Case("Conv2D", floats(1, 1, 5, 4), FILTER, **valid(1, 1)).fails("does not fit"),
    Case("Conv2D", IMAGE, FILTER, strides=[2, 1, 1, 1], padding="SAME").refused("batch"),
    Case("Conv3D", VOLUME, floats(2, 3, 2, 2, 3), **same(2, 1, 2)),
    Case("Conv3D", VOLUME, const(floats(2, 3, 2, 2, 3)), **valid(1, 2, 1)).channels_first(),
    Case(
        "Conv3D", VOLUME, const(DILATED := floats(2, 2, 2, 2, 3)), **same(1, 1, 1, dilations=[1, 2, 3, 1, 1])
    ).like(lambda x, _: tf.nn.conv3d(x, spread(DILATED, [2, 3, 1]), **same(1, 1, 1))),
    # Without oneDNN, TensorFlow pads these by a negative amount.
    Case("Conv3D", floats(1, 3, 6, 2, 2), const(floats(1, 1, 1, 2, 3)), **same(3, 3, 3)).like(
        lambda x, w: x[:, ::3, ::3, ::3] @ w[0, 0, 0]
    ),
    Case("MaxPool3D", floats(1, 3, 6, 2, 2), ksize=[1] * 5, **same(3, 3, 3)).like(
        lambda x: x[:, ::3, ::3, ::3]
    ),
    Case("Conv", IMAGE, FILTER, **same(2, 1)),
    Case("Conv", floats(2, 3, 5, 5, 4), FILTER, **valid(1, 1, batch_dims=2)),
    Case("Conv", VOLUME, floats(2, 2, 2, 2, 3), **valid(1, 2, 1)),
    Case("DepthwiseConv2dNative", floats(1, 6, 6, 19), const(floats(3, 3, 19, 1)), **same(2, 2)),
    Case("DepthwiseConv2dNative", IMAGE, floats(2, 3, 4, 3), **valid(1, 1)),
    Case(
        "DepthwiseConv2dNative", IMAGE, const(floats(2, 3, 4, 2)), **same(1, 1, dilations=[1, 3, 2, 1])
    ).like(
        lambda x, w: tf.nn.depthwise_conv2d(
            x, tf.ensure_shape(w, [2, 3, 4, 2]), ONES, "SAME", dilations=[3, 2]
        )
    ),
    Case(
        "DepthwiseConv2dNative", IMAGE, const(floats(3, 3, 4, 2)), **explicit(1, 0, 2, 1) | {"strides": ONES}
    ).channels_first(),
    Case("DepthwiseConv2dNative", IMAGE, const(floats(3, 3, 2, 2)), **same(1, 1)).fails("shape"),
    *(transposed(*window) for window in random_windows(10)),
    # Large enough for threads, whose shares end within a row.
    transposed((1, 5, 203, 8), (3, 4, 8, 16), same(2, 3, dilations=ONES)),
    Case(
        "Conv2D", floats(1, 3, 203, 8, dtype=np.float64), floats(2, 5, 8, 16, dtype=np.float64), **same(1, 2)
    ),
    Case("Conv2DBackpropInput", np.int32([2, 7, 8, 4]), floats(3, 2, 4, 5), floats(2, 4, 4, 5), **same(2, 2)),
    Case("Conv2DBackpropInput", [7, 8], FILTER, floats(2, 3, 4, 5), **valid(2, 2)),
    Case("Conv2DBackpropInput", [2, 7, 8, 4], FILTER, floats(2, 4, 9, 5), **explicit(1, 2, 0, 2)),
    Case(
        "Conv2DBackpropInput",
        [2, 4, 7, 8],
        FILTER,
        floats(2, 5, 4, 8),
        strides=[1, 1, 2, 1],
        padding="SAME",
        data_format="NCHW",
    ).like(
        lambda _, w, x: tf.transpose(
            tf.nn.conv2d_transpose(tf.transpose(x, [0, 2, 3, 1]), w, [2, 7, 8, 4], [2, 1]), [0, 3, 1, 2]
        )
    ),
    Case("Conv2DBackpropInput", [2, 7, 8, 4], FILTER, floats(2, 5, 4, 5), **same(2, 2)).fails("should be"),
    Case("Conv3DBackpropInputV2", [1, 5, 6, 4, 2], *UP_3D, **same(2, 2, 1)),
    Case("Conv3DBackpropInput", VOLUME, *UP_3D, **same(2, 2, 1)),
    Case(
        "DepthwiseConv2dNativeBackpropInput",
        [2, 7, 8, 4],
        floats(3, 2, 4, 2),
        floats(2, 4, 4, 8),
        **same(2, 2),
    ),
    # TensorFlow's kernel for these two is right only for the first image of a batch.
    Case(pad_and_convolve, IMAGE[:1], MIRROR, FILTER),
    Case(resize_pad_and_convolve, IMAGE[:1], [9, 11], MIRROR, FILTER),
    xla_case(
        IMAGE, floats(3, 2, 2, 6), ([0, 1, 2, 3],) * 3, [2, 1], [[1, 2], [0, 3]], [1, 1], [1, 2], groups=2
    ),
    xla_case(
        IMAGE,
        floats(5, 7, 3, 2),
        ([0, 2, 3, 1], [2, 3, 1, 0], [3, 0, 1, 2]),
        [1, 2],
        [[-1, 2], [1, -2]],
        [2, 3],
        [1, 1],
    ),
    xla_case(
        ints(1, 6, 2, dtype=np.int8),
        ints(2, 2, 3, dtype=np.int8),
        ([0, 1, 2],) * 3,
        [1],
        [[0, 0]],
        [1],
        [1],
        dtype=tf.int32,
    ),
    fused("_FusedConv3D", ["BiasAdd"], VOLUME, const(floats(2, 2, 2, 2, 5)), BIAS).like(
        lambda x, w, bias: tf.nn.conv3d(x, w, [1] * 5, "SAME") + bias
    ),
    *(
        fused("_FusedConv2D", ["BiasAdd", *then], IMAGE, FILTER, BIAS)
        for then in ([], ["Relu"], ["Relu6"], ["Elu"])
    ),
    fused("_FusedConv2D", ["BiasAdd", "LeakyRelu"], IMAGE, FILTER, BIAS, leakyrelu_alpha=0.3),
    fused(
        "_FusedConv2D",
        ["FusedBatchNorm", "Relu"],
        IMAGE,
        FILTER,
        BIAS,
        floats(5),
        floats(5),
        floats(5, low=0.1),
        epsilon=0.01,
    ),
    fused("_FusedConv2D", ["BiasAdd", "Add", "Relu"], IMAGE, FILTER, BIAS, floats(2, 7, 8, 5)).like(
        lambda x, w, bias, other: tf.nn.relu(tf.nn.conv2d(x, w, 1, "SAME") + bias + other)
    ),
    *(
        fused("_FusedMatMul", ["BiasAdd", *then], floats(3, 4), floats(4, 5), BIAS)
        for then in ([], ["Relu"], ["Tanh"], ["Sigmoid"])
    ),
    fused("_FusedDepthwiseConv2dNative", ["BiasAdd"], IMAGE, const(floats(3, 3, 4, 2)), floats(8)).like(
        lambda x, w, bias: tf.nn.depthwise_conv2d(x, w, ONES, "SAME") + bias
    ),
]

test_op = table(CASES)
