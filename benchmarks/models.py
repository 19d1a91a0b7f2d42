"""The architectures that are compared, at their published sizes. This imports TensorFlow."""

from pathlib import Path

import tensorflow as tf
from tensorflow.nn import max_pool2d, relu, relu6

import further_models
from layers import RESIDUAL_GAIN, Layers, Tensor


def resnet_stages(net: Layers, x: Tensor) -> list[Tensor]:
    """The four stages of ResNet-50 v1, which has its strides in the first 1x1 convolution of a stage."""
    x = max_pool2d(relu(net.conv_norm(x, 7, 64, stride=2)), 3, 2, "SAME")
    stages = []
    for width, blocks, stride in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]:
        for block in range(blocks):
            shortcut = x if block else net.conv_norm(x, 1, 4 * width, stride, gain=0.5)
            x = relu(net.conv_norm(x, 1, width, 1 if block else stride))
            x = relu(net.conv_norm(x, 3, width))
            x = relu(shortcut + net.conv_norm(x, 1, 4 * width, gain=RESIDUAL_GAIN))
        stages.append(x)
    return stages


def resnet50(net: Layers) -> list[Tensor]:
    return [net.classify(resnet_stages(net, net.picture(224, 224))[-1])]


def mobilenet_v2(net: Layers) -> list[Tensor]:
    x = relu6(net.conv_norm(net.picture(224, 224), 3, 32, stride=2))
    x = net.conv_norm(relu6(net.depthwise_norm(x, 1)), 1, 16)
    for width, blocks, stride in [(24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]:
        for block in range(blocks):
            wide = relu6(net.conv_norm(x, 1, 6 * x.shape[-1]))
            wide = relu6(net.depthwise_norm(wide, 1 if block else stride))
            narrow = net.conv_norm(wide, 1, width, gain=RESIDUAL_GAIN if block else 0.7)
            x = x + narrow if block else narrow
    return [net.classify(relu6(net.conv_norm(x, 1, 1280)))]


# A block's widths: the 1x1 branch, two pairs of a 1x1 and a 3x3, and the 1x1 after the pooling.
INCEPTION_STAGES = [
    [(64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)],
    [
        (192, 96, 208, 16, 48, 64),
        (160, 112, 224, 24, 64, 64),
        (128, 128, 256, 24, 64, 64),
        (112, 144, 288, 32, 64, 64),
        (256, 160, 320, 32, 128, 128),
    ],
    [(256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)],
]


def inception_v1(net: Layers) -> list[Tensor]:
    """As in TF-Slim, with batch norm, and 3x3 convolutions where the paper has 5x5."""

    def unit(x: Tensor, size: int, channels: int, stride: int = 1) -> Tensor:
        return relu(net.conv_norm(x, size, channels, stride, gain=0.9))

    x = max_pool2d(unit(net.picture(224, 224), 7, 64, stride=2), 3, 2, "SAME")
    x = unit(unit(x, 1, 64), 3, 192)
    for window, blocks in zip([3, 3, 2], INCEPTION_STAGES, strict=True):
        x = max_pool2d(x, window, 2, "SAME")
        for plain, narrow_a, wide_a, narrow_b, wide_b, pooled in blocks:
            branches = [
                unit(x, 1, plain),
                unit(unit(x, 1, narrow_a), 3, wide_a),
                unit(unit(x, 1, narrow_b), 3, wide_b),
                unit(max_pool2d(x, 3, 1, "SAME"), 1, pooled),
            ]
            x = tf.concat(branches, 3)
    return [net.classify(x)]


def unet(net: Layers) -> list[Tensor]:
    """Four levels from 32 channels, with padded convolutions and two classes."""

    def level(x: Tensor, width: int, depth: int) -> Tensor:
        x = relu(net.conv_bias(relu(net.conv_bias(x, 3, width)), 3, width))
        if depth == 0:
            return x
        below = level(max_pool2d(x, 2, 2, "VALID"), 2 * width, depth - 1)
        return level(tf.concat([x, net.up_conv(below, width)], 3), width, 0)

    return [net.conv_bias(level(net.picture(256, 256), 32, 4), 1, 2)]


def feature_pyramid(net: Layers, stages: list[Tensor]) -> list[Tensor]:
    """P3 to P7, from the backbone's last three stages."""
    merged = [net.conv_bias(stage, 1, 256) for stage in stages]
    for i in (1, 0):
        merged[i] += tf.raw_ops.ResizeNearestNeighbor(images=merged[i + 1], size=merged[i].shape[1:3])
    p6 = net.conv_bias(stages[-1], 3, 256, stride=2)
    return [*(net.conv_bias(x, 3, 256) for x in merged), p6, net.conv_bias(relu(p6), 3, 256, stride=2)]


def retinanet_head(net: Layers, pyramid: list[Tensor], values: int) -> Tensor:
    """So many values for each of the nine anchors at every place. All levels share the weights."""
    for layer, width in enumerate([256, 256, 256, 256, 9 * values]):
        kernel, bias = net.kernel(3, 256, width), net.bias(width)
        inputs = [relu(x) if layer else x for x in pyramid]
        pyramid = [tf.nn.bias_add(tf.nn.conv2d(x, kernel, 1, "SAME"), bias) for x in inputs]
    return tf.concat([tf.reshape(x, [1, -1, values]) for x in pyramid], 1)


def retinanet_heads(net: Layers) -> list[Tensor]:
    """ResNet-50 RetinaNet for 80 classes, up to its box offsets and scores: no decoding and no NMS."""
    pyramid = feature_pyramid(net, resnet_stages(net, net.picture(480, 640))[1:])
    return [retinanet_head(net, pyramid, 4), tf.sigmoid(retinanet_head(net, pyramid, 80))]


def build(model: str, folder: Path) -> None:
    """Writes a case such as resnet50 or resnet50@8x224x224, which the function of that name defines."""
    name, _, size = model.partition("@")
    with tf.Graph().as_default():
        net = Layers([int(length) for length in size.split("x") if length])
        net.save((vars(further_models) | globals())[name](net), folder)
