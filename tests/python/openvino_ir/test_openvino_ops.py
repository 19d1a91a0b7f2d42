"""Thaw reads each op as OpenVINO computes it. The IR is OpenVINO's own."""

import itertools

import numpy as np
import openvino as ov
import pytest
import thaw
from numpy.testing import assert_allclose
from openvino import opset15 as op
from openvino.utils.node_factory import NodeFactory
from openvino_files import CORE, SETTINGS

RANDOM = np.random.default_rng(0)


def f(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def u(*shape):
    return RANDOM.uniform(0.05, 0.95, shape).astype(np.float32)


def i(low, high, *shape):
    return RANDOM.integers(low, high, shape).astype(np.int32)


class Case:
    """A layer such as "Gather-8". Arrays are fed, and all other inputs are constants."""

    def __init__(self, kind, *inputs, **attributes):
        self.kind, self.inputs, self.attributes = kind, inputs, attributes

    def __str__(self):
        return f"{self.kind} {[np.shape(x) for x in self.inputs]} {self.attributes}"

    def build(self, *fed):
        fed = iter(fed)
        inputs = [next(fed) if isinstance(x, np.ndarray) else constant(x) for x in self.inputs]
        name, opset = self.kind.split("-")
        layer = NodeFactory(f"opset{opset}").create(name, [x.output(0) for x in inputs], self.attributes)
        return layer.outputs()

    def feeds(self):
        return [x for x in self.inputs if isinstance(x, np.ndarray)]


def constant(value):
    array = np.array(value)
    return op.constant(array.astype(np.float32) if array.dtype == np.float64 else array)


def fixed(array):
    return array.tolist()


def check(build, feeds, path):
    inputs = [op.parameter(x.shape, x.dtype) for x in feeds]
    ov.save_model(ov.Model(list(build(*inputs)), inputs), path, compress_to_fp16=False)
    expected = CORE.compile_model(str(path), "CPU", SETTINGS)(feeds).to_tuple()
    named = {layer.friendly_name: x for layer, x in zip(inputs, feeds, strict=True)}
    for shapes in [None, {name: [-1] * x.ndim for name, x in named.items() if x.ndim}]:
        results = thaw.load(path, threads=1, shape=shapes).run(named)
        for result, array in zip(results.values(), expected, strict=True):
            assert (result.dtype, result.shape) == (array.dtype, array.shape)
            assert_allclose(result, array, rtol=1e-4, atol=2e-5)


def each(**choices):
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]


def arithmetic():
    unary = "Abs Negative Sign Exp Sin Cos Tan Atan Sinh Cosh Tanh Asinh Erf Floor Ceiling Relu Sigmoid IsNaN"
    for name in [*unary.split(), "IsFinite", "HSwish", "HSigmoid", "Mish", "SoftPlus", "SoftSign", "Swish"]:
        yield Case(f"{name}-15", 2 * f(2, 9))
    yield from (Case(f"{name}-15", u(7)) for name in ["Sqrt", "Log", "Asin", "Acos", "Atanh"])
    binary = "Add Subtract Multiply Divide Mod FloorMod Minimum Maximum SquaredDifference Equal NotEqual Less"
    for name in [*binary.split(), "LessEqual", "Greater", "GreaterEqual"]:
        yield Case(f"{name}-15", f(3, 4), f(3, 1))
    for name in ["Divide", "Mod", "FloorMod", "BitwiseAnd", "BitwiseOr", "BitwiseXor"]:
        yield Case(f"{name}-15", i(-20, 20, 9), i(1, 6, 9))
    yield from (Case(f"Bitwise{side}Shift-15", i(0, 99, 9), i(0, 6, 9)) for side in ["Left", "Right"])
    yield from (Case(f"Logical{name}-15", f(9) > 0, f(9) > 0) for name in ["And", "Or", "Xor"])
    yield Case("Divide-1", i(-20, 20, 9), i(1, 6, 9), m_pythondiv=False)
    yield from (Case("Power-1", u(5), exponent) for exponent in [2.0, -0.5, -1.0, f(5)])
    yield from (
        Case("Round-5", np.float32([-1.5, 0.5, 2.5]), mode=m) for m in ["half_to_even", "half_away_from_zero"]
    )
    yield Case("IsInf-10", np.float32([np.inf, -np.inf, 0]), detect_negative=False, detect_positive=True)
    yield from (Case("Clamp-1", x, min=-0.5, max=1.5) for x in [2 * f(9), i(-4, 4, 9)])
    yield Case("Elu-1", f(9), alpha=0.3)
    yield Case("Selu-1", f(9), [1.2], [0.7])
    yield Case("HardSigmoid-1", f(9), 0.4, 0.5)
    yield Case("Swish-4", f(9), 1.7)
    yield from (Case("PRelu-1", f(2, 3, 4, 3), fixed(f(*shape))) for shape in [(3,), (1,), (4, 1)])
    yield from (Case("PRelu-1", f(2, channels, 4), fixed(f(4))) for channels in [1, 3])
    yield from (Case("Gelu-7", f(9), approximation_mode=mode) for mode in ["erf", "tanh"])
    yield Case("Select-1", f(3, 1) > 0, f(3, 4), f(4))
    yield from (Case("Convert-1", 9 * f(9), destination_type=name) for name in ["i32", "boolean"])
    yield Case("ConvertLike-1", 9 * f(9), i(0, 2, 1))
    yield Case(
        "FakeQuantize-1", f(1, 3, 4, 4), fixed(-u(1, 3, 1, 1)), fixed(u(1, 3, 1, 1)), -2.0, 3.0, levels=256
    )
    yield Case("FakeQuantize-1", f(20), 0.1, 0.1, 0.0, 1.0, levels=2)
    for name in ["Sum", "Mean", "Prod", "Min", "Max", "L1", "L2"]:
        yield Case(f"Reduce{name}-4", f(2, 3, 4), [0, -1], keep_dims=name < "N")
    yield from (Case(f"ReduceLogical{name}-1", f(9, 2) > 0, 1, keep_dims=False) for name in ["And", "Or"])
    yield Case("CumSum-3", f(3, 4), -1, exclusive=True, reverse=True)
    for a, b in [((2, 4, 3), (5, 4)), ((4,), (2, 3, 4)), ((4, 3), (4,))]:
        yield Case("MatMul-1", f(*a), f(*b), transpose_a=True, transpose_b=True)
    yield Case("Einsum-7", f(2, 3), f(3, 4), f(4), equation="ab,bc,c")
    yield Case("ScaledDotProductAttention-13", f(1, 2, 3, 4), f(1, 2, 3, 4), f(1, 2, 3, 4), causal=True)
    yield Case("ScaledDotProductAttention-13", f(2, 3, 4), f(2, 5, 4), f(2, 5, 2), f(3, 5), 0.3, causal=False)
    yield Case("RandomUniform-8", np.int32([2, 3]), -1.0, 3.0, output_type="f32", global_seed=5, op_seed=7)


def normalization():
    x = f(2, 4, 3, 5)
    yield from (Case(kind, x, axis=1) for kind in ["Softmax-1", "Softmax-8", "LogSoftmax-5"])
    for settings in each(normalize_variance=[True, False], across_channels=[True, False]):
        yield Case("MVN-2", x, eps=0.1, **settings)
    for mode in ["inside_sqrt", "outside_sqrt"]:
        yield Case("MVN-6", x, [2, -1], eps=0.1, normalize_variance=True, eps_mode=mode)
    yield from (Case("NormalizeL2-1", x, [1], eps=2.0, eps_mode=mode) for mode in ["add", "max"])
    yield Case("GRN-1", x, bias=0.1)
    yield Case("BatchNormInference-5", x, *(fixed(u(4)) for _ in range(4)), epsilon=0.01)
    yield Case("GroupNormalization-12", x, fixed(f(4)), fixed(f(4)), num_groups=2, epsilon=0.01)
    yield from (Case("LRN-1", x, axes, alpha=0.7, beta=0.6, bias=2.0, size=3) for axes in [[1], [2, 3]])


def arrays():
    x = f(2, 4, 6, 4)
    yield Case("ShapeOf-3", x, output_type="i32")
    yield Case("Reshape-1", x, [0, -1, 3], special_zero=True)
    yield Case("Squeeze-1", f(1, 3, 1), [-1])
    yield from (Case("Unsqueeze-1", f(2, 3), axes) for axes in [[-1, 1], [0, 0]])
    yield Case("Transpose-1", x, [1, 3, 0, 2])
    yield Case("Broadcast-3", f(3, 1), [2, 3, 4], mode="numpy")
    yield Case("Broadcast-3", f(3, 1), [2, 1, 4], mode="bidirectional")
    yield Case("Broadcast-3", f(3), [2, 3, 4], [1], mode="explicit")
    yield from (Case("Tile-1", f(2, 3), repeats) for repeats in [[2], [2, 1, 3]])
    yield Case("Concat-1", f(2, 3), f(2, 1), axis=-1)
    yield Case("Split-1", x, -2, num_splits=3)
    yield Case("VariadicSplit-1", x, 2, [1, -1, 2])
    masks = {f"{name}_mask": [0, 0, 0] for name in ["begin", "end", "new_axis", "shrink_axis", "ellipsis"]}
    for given in [
        {"begin_mask": [1, 0, 0], "end_mask": [0, 0, 1], "shrink_axis_mask": [0, 1, 0]},
        {"new_axis_mask": [1, 0, 0], "end_mask": [0, 0, 1]},
        {"ellipsis_mask": [0, 1, 0], "end_mask": [0, 0, 1]},
    ]:
        yield Case("StridedSlice-1", x, [1, 2, -2], [9, 3, 0], [1, 1, -2], **masks | given)
    for given in [
        {},
        {"begin_mask": [1, 1, 0], "shrink_axis_mask": [1, 0, 0]},
        {"ellipsis_mask": [1, 0, 0], "new_axis_mask": [0, 0, 1]},
        {"new_axis_mask": [1, 0, 0], "end_mask": [0, 1, 1]},
    ]:
        yield Case("StridedSlice-1", x, [1, -99, -99], [2, -99, -99], [1, -1, -2], **masks | given)
    yield Case(
        "StridedSlice-1",
        x,
        [1, 2, 0],
        [2, 3, 4],
        [1, 1, 1],
        **masks | {"begin_mask": [1, 1, 0], "shrink_axis_mask": [1, 1, 0]},
    )
    yield Case("Slice-8", x, [-1, 1], [-99, 99], [-2, 1], [2, 1])
    for mode in ["edge", "reflect", "symmetric"]:
        yield Case("Pad-12", x, [0, 1, 2, 0], [0, 0, 3, 1], pad_mode=mode)
        yield Case("Pad-12", x, [0, 0, -2, 3], [0, 0, 4, -3], pad_mode=mode)
    yield Case("Pad-12", x, [0, -1, 2, 0], [1, 0, -3, 1], 7.0, pad_mode="constant")
    yield Case("ReverseSequence-1", x, np.int32([3, 5]), batch_axis=0, seq_axis=2)
    yield Case("Roll-7", x, [1, -8], [1, -2])
    yield Case("Range-4", np.array(9, np.int32), 2, -3, output_type="i32")
    yield Case("Range-4", np.array(0.5, np.float32), 2.0, 0.25, output_type="f32")
    yield Case("Eye-9", np.array(3, np.int32), 4, 1, [2], output_type="f32")
    for name, mode in itertools.product(["SpaceToDepth", "DepthToSpace"], ["blocks_first", "depth_first"]):
        yield Case(f"{name}-1", f(2, 8, 2, 4), block_size=2, mode=mode)
    yield Case("SpaceToBatch-2", x, [1, 1, 2, 3], [0, 0, 1, 2], [0, 0, 1, 0])
    yield Case("BatchToSpace-2", f(12, 2, 3), [1, 2, 3], [0, 1, 0], [0, 0, 2])
    yield Case("ShuffleChannels-3", x, axis=2, group=2)


def indexing():
    x = f(2, 3, 4, 5)
    yield Case("Gather-1", x, i(0, 4, 2, 2), 2)
    yield from (
        Case("Gather-8", x, i(-6, 6, 2, 7), axis, batch_dims=batch)
        for axis, batch in [(2, 0), (2, 1), (1, -1)]
    )
    yield from (Case(f"GatherND-{opset}", x, i(0, 4, 2, 3, 2, 1), batch_dims=2) for opset in [5, 8])
    yield Case("GatherElements-6", x, i(0, 4, 2, 3, 7, 5), axis=2)
    yield Case("ScatterUpdate-3", x, np.int32([[3], [0]]), f(2, 3, 2, 1, 5), 2)
    yield Case("ScatterNDUpdate-4", x, np.int32([[1, 2], [0, 0]]), f(2, 4, 5))
    yield Case("ScatterNDUpdate-15", x, np.int32([[1, 2], [1, 2]]), f(2, 4, 5), reduction="sub")
    for settings in each(reduction=["sum", "prod", "min", "max", "mean"], use_init_val=[True, False]):
        yield Case("ScatterElementsUpdate-12", f(3, 5), i(-2, 2, 3, 4), f(3, 4), 1, **settings)
    yield Case("OneHot-1", i(0, 5, 2, 3), 4, 2.0, -1.0, axis=1)
    for settings in each(mode=["max", "min"], sort=["value", "index"]):
        yield Case("TopK-11", x, 2, axis=2, index_element_type="i64", **settings)
    yield Case("NonZero-3", i(0, 2, 3, 4), output_type="i32")
    for bound in [True, False]:
        yield Case(
            "Bucketize-3", f(3, 9).round(), [-1.0, 0.0, 0.5], output_type="i32", with_right_bound=bound
        )
    yield Case("GatherTree-1", i(0, 9, 4, 2, 3), i(0, 3, 4, 2, 3), np.int32([4, 3]), np.array(7, np.int32))
    mask = np.float32(np.arange(9)[:, None] < [9, 5])
    for merges in [True, False]:
        yield Case("CTCGreedyDecoder-1", f(9, 2, 3), mask, ctc_merge_repeated=merges)
        types = {"classes_index_type": "i32", "sequence_length_type": "i32"}
        yield Case("CTCGreedyDecoderSeqLen-6", f(2, 9, 3), np.int32([9, 5]), merge_repeated=merges, **types)


def windows():
    x = f(2, 4, 7, 8)
    pads = {"pads_begin": [1, 0], "pads_end": [2, 1]}
    for mode in ["explicit", "valid", "same_upper", "same_lower"]:
        window = {"strides": [2, 1], "dilations": [1, 2], "auto_pad": mode, **pads}
        yield Case("Convolution-1", x, fixed(f(5, 4, 2, 2)), **window)
        yield Case("GroupConvolution-1", x, fixed(f(2, 3, 2, 3, 2)), **window)
        window |= {"output_padding": [1, 0]}
        yield Case("ConvolutionBackpropData-1", x, fixed(f(4, 3, 4, 3)), **window)
        yield Case("GroupConvolutionBackpropData-1", x, fixed(f(2, 2, 3, 4, 3)), **window)
        size = {"explicit": [14, 11], "valid": [17, 12]}.get(mode, [14, 9])
        yield Case("ConvolutionBackpropData-1", x, fixed(f(4, 3, 4, 3)), size, **window)
        for rounding in ["floor", "ceil"]:
            pool = {"strides": [2, 2], "kernel": [3, 2], "auto_pad": mode, "rounding_type": rounding}
            pool |= {"pads_begin": [1, 1], "pads_end": [0, 0]}
            yield Case("MaxPool-1", x, **pool)
            yield from (Case("AvgPool-1", x, **pool, **{"exclude-pad": flag}) for flag in [True, False])
    pool = {
        "strides": [2, 3],
        "kernel": [2, 2],
        "dilations": [2, 1],
        "pads_begin": [1, 1],
        "pads_end": [1, 1],
    }
    yield Case("MaxPool-14", x, **pool, rounding_type="ceil_torch", axis=2, index_element_type="i32")
    pool = {
        "strides": [2, 3],
        "kernel": [3, 4],
        "pads_begin": [1, 1],
        "pads_end": [1, 1],
        "exclude-pad": False,
    }
    yield Case("AvgPool-14", f(1, 2, 6, 9), **pool, rounding_type="ceil_torch")
    yield Case(
        "Convolution-1",
        f(1, 2, 9),
        fixed(f(3, 2, 3)),
        strides=[2],
        dilations=[1],
        pads_begin=[1],
        pads_end=[0],
    )
    yield from (Case("AdaptiveAvgPool-8", x, size) for size in [[1, 1], [3, 5]])
    yield Case("ExtractImagePatches-3", x, sizes=[2, 3], strides=[2, 1], rates=[1, 2], auto_pad="same_upper")


def resizing():
    x = f(1, 2, 5, 6)
    coordinates = ["half_pixel", "pytorch_half_pixel", "asymmetric", "tf_half_pixel_for_nn", "align_corners"]
    for settings in each(
        mode=["nearest", "linear", "linear_onnx", "cubic"], coordinate_transformation_mode=coordinates
    ):
        yield Case("Interpolate-11", x, [8, 4], [2, 3], shape_calculation_mode="sizes", **settings)
    for rounding in ["round_prefer_ceil", "floor", "ceil", "simple"]:
        settings = {"mode": "nearest", "nearest_mode": rounding, "shape_calculation_mode": "scales"}
        yield Case("Interpolate-4", x, [1, 1], [2.0, 0.5], [2, 3], **settings)
    for mode in ["linear", "bilinear_pillow", "bicubic_pillow"]:
        yield Case(
            "Interpolate-11",
            x,
            [3, 4],
            [2, 3],
            shape_calculation_mode="sizes",
            mode=mode,
            antialias=True,
            cube_coeff=-0.5,
        )
    yield Case(
        "Interpolate-11",
        f(1, 2, 4, 5, 6),
        [2, 3, 4],
        [2, 3, 4],
        shape_calculation_mode="sizes",
        mode="linear",
        antialias=True,
    )
    yield Case("Interpolate-11", x, [1.1, 1.5], [2, 3], shape_calculation_mode="scales", mode="linear_onnx")
    shifted = {"mode": "linear_onnx", "coordinate_transformation_mode": "tf_half_pixel_for_nn"}
    yield Case("Interpolate-11", x, [5, 3], [2, 3], shape_calculation_mode="sizes", **shifted)
    pads = {"pads_begin": [0, 0, 1, 0], "pads_end": [0, 0, 0, 2]}
    yield Case(
        "Interpolate-11", x, [1.0, 1, 1.5, 0.7], shape_calculation_mode="scales", mode="linear_onnx", **pads
    )
    for settings in each(mode=["nearest", "linear"], align_corners=[True, False]):
        yield Case("Interpolate-1", x, [8, 4], axes=[2, 3], pads_begin=[0], pads_end=[0], **settings)


def recurrent():
    x, h, c, lengths = f(2, 4, 3), f(2, 5), f(2, 5), np.int32([4, 2])

    def weights(gates, *first, biases=None):
        shapes = [(5 * gates, 3), (5 * gates, 5), (5 * (biases or gates),)]
        return [fixed(f(*first, *shape) / 2) for shape in shapes]

    usual = {"hidden_size": 5, "activations_alpha": [], "activations_beta": []}
    lstm, gru = ["sigmoid", "tanh", "tanh"], ["sigmoid", "tanh"]
    for clip in [0.0, 0.7]:
        yield Case("LSTMCell-4", f(2, 3), h, c, *weights(4), activations=lstm, clip=clip, **usual)
    yield Case("RNNCell-1", f(2, 3), h, *weights(1), activations=["relu"], clip=0.0, **usual)
    usual |= {"clip": 0.0}
    for late in [False, True]:
        gates = weights(3, biases=3 + late)
        yield Case("GRUCell-3", f(2, 3), h, *gates, activations=gru, linear_before_reset=late, **usual)
    for direction, count in [("forward", 1), ("reverse", 1), ("bidirectional", 2)]:
        h, c, usual["direction"] = f(2, count, 5), f(2, count, 5), direction
        yield Case("LSTMSequence-5", x, h, c, lengths, *weights(4, count), activations=lstm, **usual)
        yield Case("GRUSequence-5", x, h, lengths, *weights(3, count), activations=gru, **usual)
        yield Case("RNNSequence-5", x, h, [4, 4], *weights(1, count), activations=["tanh"], **usual)


def detection():
    boxes, scores = u(2, 20, 4), u(2, 3, 20)
    for settings in each(box_encoding=["corner", "center"], sort_result_descending=[True, False]):
        yield Case("NonMaxSuppression-9", boxes, scores, 4, 0.3, 0.2, output_type="i32", **settings)
    yield Case("NonMaxSuppression-9", boxes, scores, 4, 0.3, 0.2, 0.5, output_type="i64")
    yield Case("NonMaxSuppression-9", np.float32([[[0, 0, 1, 2], [0, 0, 1, 1]]]), u(1, 1, 2), 2, 0.5, 0.0)
    yield Case("NonMaxSuppression-5", boxes, scores, 4, 0.3, 0.2)
    corners = np.concatenate([u(12, 2) / 2, u(12, 2) / 2 + 0.5], 1).ravel()
    priors = np.stack([corners, np.tile(np.float32([0.1, 0.1, 0.2, 0.2]), 12)])[None]
    usual = {"keep_top_k": [7], "nms_threshold": 0.45, "confidence_threshold": 0.3, "normalized": True}
    usual |= {"code_type": "caffe.PriorBoxParameter.CENTER_SIZE", "background_label_id": 0, "top_k": -1}
    variants = [
        {},
        {"keep_top_k": [-1]},
        {"keep_top_k": [-1], "top_k": 4, "background_label_id": -1},
        {"keep_top_k": [40], "code_type": "caffe.PriorBoxParameter.CORNER", "clip_before_nms": True},
        {"clip_after_nms": True, "background_label_id": 2},
        {"decrease_label_id": True, "top_k": 6},
        {"confidence_threshold": 0.99},
    ]
    for variant in variants:
        yield Case("DetectionOutput-8", f(2, 48), u(2, 36), priors, **usual | variant)
    yield Case("DetectionOutput-1", f(1, 48), u(1, 36), priors, num_classes=3, **usual)
    yield Case("DetectionOutput-8", f(2, 144), u(2, 36), priors, share_location=False, **usual)
    yield Case(
        "DetectionOutput-8", f(1, 48) / 4, u(1, 36), priors[:, :1], variance_encoded_in_target=True, **usual
    )
    yield Case(
        "DetectionOutput-8", f(1, 48), u(1, 36), priors, u(1, 24), f(1, 48), objectness_score=0.3, **usual
    )
    pixels = np.concatenate([np.zeros((12, 1), np.float32), corners.reshape(12, 4) * 10], 1).reshape(1, 1, 60)
    usual |= {"normalized": False, "input_width": 12, "input_height": 10, "variance_encoded_in_target": True}
    yield Case("DetectionOutput-8", f(1, 48) / 4, u(1, 36), pixels, **usual)

    sides = np.int32([3, 4]), np.int32([30, 50])
    usual = {"offset": 0.4, "step": 0.0, "aspect_ratio": [2.0, 3.0], "variance": [0.1, 0.1, 0.2, 0.2]}
    usual |= {"scale_all_sizes": True, "flip": True, "clip": False}
    variants = [
        {"min_size": [8.0, 12.0], "max_size": [12.0, 20.0]},
        {"min_size": [8.0], "max_size": [12.0], "step": 9.0, "clip": True},
        {"min_size": [0.2, 0.4], "scale_all_sizes": False, "step": 0.3, "flip": False, "variance": [0.3]},
        {
            "fixed_size": [10.0, 16.0],
            "density": [3.0, 1.0],
            "fixed_ratio": [2.0],
            "aspect_ratio": [],
            "step": 8.0,
        },
        {"fixed_size": [8.0], "density": [2.0]},
    ]
    yield from (Case("PriorBox-8", *sides, **usual | variant) for variant in variants)
    yield Case("PriorBox-8", [3, 4], [30, 50], min_max_aspect_ratios_order=False, **usual | variants[0])
    usual = {"width": [5.0, 9.0], "height": [7.0, 30.0], "offset": 0.5, "variance": [0.1, 0.1, 0.2, 0.2]}
    yield Case("PriorBoxClustered-1", *sides, clip=True, **usual)
    yield Case("PriorBoxClustered-1", *sides, clip=False, step_w=8.0, step_h=6.0, **usual)
    usual = {"coords": 4, "classes": 3, "axis": 1, "end_axis": 3, "anchors": [1.0, 2.0], "mask": [0, 1]}
    yield Case("RegionYolo-1", f(1, 16, 3, 2), num=2, do_softmax=True, **usual)
    yield Case("RegionYolo-1", f(1, 16, 3, 2), num=6, do_softmax=False, **usual)


FAMILIES = [arithmetic, normalization, arrays, indexing, windows, resizing, recurrent, detection]


@pytest.mark.thorough
@pytest.mark.parametrize("cases", [list(family()) for family in FAMILIES], ids=[x.__name__ for x in FAMILIES])
def test_ops(cases, tmp_path):
    failures = []
    for case in cases:
        try:
            check(case.build, case.feeds(), tmp_path / "case.xml")
        except Exception as error:
            failures.append(f"{case}: {' '.join(str(error).split())[:400]}")
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("is_backward", [False, True])
@pytest.mark.parametrize("part", [1, 2])
def test_tensor_iterator(is_backward, part, tmp_path):
    def build(x, first, scale):
        row, total, factor = op.parameter([2, part, 3]), op.parameter([2, part, 3]), op.parameter([3])
        summed = op.add(total, op.multiply(row, factor))
        body = ov.Model([summed, op.tanh(summed)], [row, total, factor])
        layer = op.tensor_iterator()
        layer.set_body(body)
        slicing = (-1, -part, part, 0, 1) if is_backward else (0, part, part, -1, 1)
        layer.set_sliced_input(row, x.output(0), *slicing)
        layer.set_merged_input(total, first.output(0), body.results[0].output(0))
        layer.set_invariant_input(factor, scale.output(0))
        last = [layer.get_iter_value(result.output(0), -1) for result in body.results]
        return [*last, layer.get_concatenated_slices(body.results[1].output(0), *slicing)]

    check(build, [f(2, 6, 3), f(2, part, 3), f(3)], tmp_path / "m.xml")


@pytest.mark.parametrize("count", [-1, 1, 3, 50])
def test_loop_with_a_branch(count, tmp_path):
    def branch(condition, x):
        layer = op.if_op(condition.output(0))
        a, b = op.parameter([1, 3]), op.parameter([1, 3])
        bodies = ov.Model([op.add(a, a)], [a]), ov.Model([op.add(b, constant(1.0))], [b])
        layer.set_then_body(bodies[0])
        layer.set_else_body(bodies[1])
        layer.set_input(x.output(0), a, b)
        return layer.set_output(bodies[0].results[0], bodies[1].results[0])

    def build(x, limit):
        step, value = op.parameter([], np.int64), op.parameter([1, 3])
        grown = branch(op.equal(op.floor_mod(step, constant(2)), constant(0)), value)
        goes_on = op.less(op.reduce_sum(grown, constant([0, 1])), constant(40.0))
        body = ov.Model([grown, goes_on.output(0)], [step, value])
        layer = op.loop(limit, constant(True))
        layer.set_function(body)
        layer.set_special_body_ports([0, 1])
        layer.set_merged_input(value, x.output(0), grown)
        return [layer.get_iter_value(grown, -1), layer.get_concatenated_slices(grown, 0, 1, 1, -1, 0)]

    check(build, [u(1, 3), np.array(count)], tmp_path / "m.xml")
