"""Architectures with other kinds of layer than those of models.py. This imports TensorFlow."""

import tensorflow as tf
from tensorflow.nn import max_pool2d, relu

from layers import RESIDUAL_GAIN, Layers, Tensor


def swish(x: Tensor) -> Tensor:
    return x * tf.sigmoid(x)


def squeeze_and_excite(net: Layers, x: Tensor, narrow: int) -> Tensor:
    squeezed = swish(net.conv_bias(tf.reduce_mean(x, [1, 2], keepdims=True), 1, narrow))
    return x * tf.sigmoid(net.conv_bias(squeezed, 1, x.shape[-1]))


# A stage's window, width, blocks, first stride and expansion.
EFFICIENTNET_STAGES = [
    (3, 16, 1, 1, 1),
    (3, 24, 2, 2, 6),
    (5, 40, 2, 2, 6),
    (3, 80, 3, 2, 6),
    (5, 112, 3, 1, 6),
    (5, 192, 4, 2, 6),
    (3, 320, 1, 1, 6),
]


def efficientnet_b0(net: Layers) -> list[Tensor]:
    x = swish(net.conv_norm(net.picture(224, 224), 3, 32, stride=2))
    for size, width, blocks, stride, expansion in EFFICIENTNET_STAGES:
        for block in range(blocks):
            wide = swish(net.conv_norm(x, 1, expansion * x.shape[-1])) if expansion > 1 else x
            wide = swish(net.depthwise_norm(wide, 1 if block else stride, size))
            wide = squeeze_and_excite(net, wide, x.shape[-1] // 4)
            narrow = net.conv_norm(wide, 1, width, gain=RESIDUAL_GAIN if block else 1.5)
            x = x + narrow if block else narrow
    return [net.classify(swish(net.conv_norm(x, 1, 1280)))]


def densenet121(net: Layers) -> list[Tensor]:
    def unit(x: Tensor, size: int, channels: int) -> Tensor:
        return net.conv(relu(net.batch_norm(x)), size, channels)

    x = max_pool2d(relu(net.conv_norm(net.picture(224, 224), 7, 64, stride=2)), 3, 2, "SAME")
    for stage, layers in enumerate([6, 12, 24, 16]):
        if stage:
            x = tf.nn.avg_pool2d(unit(x, 1, x.shape[-1] // 2), 2, 2, "VALID")
        for _ in range(layers):
            x = tf.concat([x, unit(unit(x, 1, 128), 3, 32)], 3)
    return [net.classify(relu(net.batch_norm(x)))]


def resnext50(net: Layers) -> list[Tensor]:
    """With 32 groups of four channels and more."""
    x = max_pool2d(relu(net.conv_norm(net.picture(224, 224), 7, 64, stride=2)), 3, 2, "SAME")
    for width, blocks, stride in [(128, 3, 1), (256, 4, 2), (512, 6, 2), (1024, 3, 2)]:
        for block in range(blocks):
            shortcut = x if block else net.conv_norm(x, 1, 2 * width, stride, gain=0.5)
            x = relu(net.conv_norm(x, 1, width))
            x = relu(net.batch_norm(net.conv(x, 3, width, 1 if block else stride, groups=32)))
            x = relu(shortcut + net.conv_norm(x, 1, 2 * width, gain=RESIDUAL_GAIN))
    return [net.classify(x)]


def convnext_tiny(net: Layers) -> list[Tensor]:
    x = net.layer_norm(net.conv_bias(net.picture(224, 224), 4, 96, stride=4))
    for stage, (width, blocks) in enumerate([(96, 3), (192, 3), (384, 9), (768, 3)]):
        if stage:
            x = net.conv_bias(net.layer_norm(x), 2, width, stride=2)
        for _ in range(blocks):
            mixed = net.layer_norm(tf.nn.bias_add(net.depthwise(x, 1, 7), net.bias(width)))
            wide = tf.nn.gelu(net.conv_bias(mixed, 1, 4 * width))
            x += net.conv_bias(wide, 1, width) * net.normal([width], RESIDUAL_GAIN)
    return [net.classify(x)]


def deeplab_v3(net: Layers) -> list[Tensor]:
    """On ResNet-50 with an output stride of 16, for 21 classes."""

    def dilated(x: Tensor, channels: int, stride: int, rate: int) -> Tensor:
        return relu(net.batch_norm(net.conv(x, 3, channels, stride, dilation=rate)))

    picture = net.picture(513, 513)
    x = max_pool2d(relu(net.conv_norm(picture, 7, 64, stride=2)), 3, 2, "SAME")
    for width, stride, rates in [(64, 1, [1] * 3), (128, 2, [1] * 4), (256, 2, [1] * 6), (512, 1, [2, 4, 8])]:
        for block, rate in enumerate(rates):
            shortcut = x if block else net.conv_norm(x, 1, 4 * width, stride, gain=0.5)
            x = dilated(relu(net.conv_norm(x, 1, width)), width, 1 if block else stride, rate)
            x = relu(shortcut + net.conv_norm(x, 1, 4 * width, gain=RESIDUAL_GAIN))
    whole = relu(net.conv_norm(tf.reduce_mean(x, [1, 2], keepdims=True), 1, 256))
    pyramid = [
        tf.compat.v1.image.resize_bilinear(whole, x.shape[1:3], align_corners=True),
        relu(net.conv_norm(x, 1, 256)),
        *(dilated(x, 256, 1, rate) for rate in (6, 12, 18)),
    ]
    logits = net.conv_bias(relu(net.conv_norm(tf.concat(pyramid, 3), 1, 256)), 1, 21)
    return [tf.compat.v1.image.resize_bilinear(logits, picture.shape[1:3], align_corners=True)]


def c3d(net: Layers) -> list[Tensor]:
    """C3D's convolutions at half their width, on 16 frames."""
    x = net.source([16, 112, 112, 3])
    for stage, widths in enumerate([[32], [64], [128, 128], [256, 256], [256, 256]]):
        for width in widths:
            kernel = net.normal([3, 3, 3, x.shape[-1], width], (2 / (27 * x.shape[-1])) ** 0.5)
            x = relu(tf.nn.conv3d(x, kernel, [1] * 5, "SAME") + net.bias(width))
        window = [1, 2 if stage else 1, 2, 2, 1]
        x = tf.nn.max_pool3d(x, window, window, "VALID")
    return [net.classify(x)]


def m11(net: Layers) -> list[Tensor]:
    """A one-dimensional CNN on raw sound: M11 of Dai and others, 2016."""

    def unit(x: Tensor, size: int, channels: int, stride: int = 1) -> Tensor:
        kernel = net.normal([size, x.shape[-1], channels], (2 / (size * x.shape[-1])) ** 0.5)
        return relu(tf.nn.conv1d(x, kernel, stride, "SAME") + net.bias(channels))

    x = unit(net.source([32000, 1]), 80, 64, stride=4)
    for width, layers in [(64, 2), (128, 2), (256, 3), (512, 2)]:
        x = tf.nn.max_pool1d(x, 4, 4, "VALID")
        for _ in range(layers):
            x = unit(x, 3, width)
    return [net.classify(x)]
