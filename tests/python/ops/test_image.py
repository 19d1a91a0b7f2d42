import numpy as np
from oracle import Case, const, floats, ints, table

CONVENTIONS = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
RESIZES = ["ResizeNearestNeighbor", "ResizeBilinear", "ResizeBicubic", "ResizeArea"]
KERNELS = ["lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"]
IMAGES = floats(2, 7, 10, 3)
COLORS = floats(2, 5, 6, 3, low=0, high=1)
GREYS_AND_PRIMARIES = np.float32(
    [[[0, 0, 0], [0.5, 0.5, 0.5], [1, 0, 0], [1, 1, 0], [0, 1, 1], [-1, -2, -0.5]]]
)
CROPS = np.float32([[0, 0, 1, 1], [0.1, 0.9, 0.7, 0.2], [-0.3, 0.2, 0.5, 1.4], [0.5, 0.5, 0.5, 0.5]])
TRANSFORMS = np.float32([[2.9, -0.4, -25.2, 0.4, 3.3, -9.7, 0.01, 0], [1, 0, 0.3, 0, 1, -0.6, -0.25, 0]])


def boxes(*shape):
    corners = floats(*shape, 2, low=-0.1, high=0.8)
    return np.concatenate([corners, corners + floats(*shape, 2, low=-0.1, high=0.6)], -1)


def scores(*shape):
    """With many that are equal."""
    return ints(*shape, low=0, high=20).astype(np.float32) / 20


def resizes():
    for op in RESIZES:
        for attrs in CONVENTIONS[: 2 if op == "ResizeArea" else 3]:
            # The sizes include those where float32 rounding decides which pixel is nearest.
            yield Case(op, floats(2, 14, 6, 9), [46, 74], **attrs).within(0)
            yield Case(op, floats(1, 26, 30, 3), np.int32([22, 7]), **attrs).within(0)
            yield Case(op, ints(1, 1, 5, 1, dtype=np.uint8), [4, 1], **attrs).within(0)
        yield Case(op, floats(1, 3, 3, 2, dtype=np.float64), [3, 3])
        yield Case(op, floats(0, 3, 3, 2, dtype=np.float16), [4, 2])
        yield Case(op, IMAGES, [0, 2]).fails("positive")


CASES = [
    *resizes(),
    Case("ResizeBilinear", IMAGES, [3, 3], align_corners=True, half_pixel_centers=True).fails(
        "align_corners"
    ),
    *(
        Case(
            "ScaleAndTranslate",
            IMAGES,
            [12, 4],
            [1.7, 0.35],
            [1.5, -0.2],
            kernel_type=kernel,
            antialias=antialias,
        )
        for kernel in KERNELS
        for antialias in (False, True)
    ),
    Case("ScaleAndTranslate", IMAGES, [3, 4], [0.0, 1.0], [0.0, 0.0]).fails("scale"),
    Case("CropAndResize", IMAGES, CROPS, np.int32([0, 1, 1, 0]), [4, 5], extrapolation_value=7.0),
    Case(
        "CropAndResize",
        ints(2, 5, 5, 9, dtype=np.uint8),
        CROPS,
        [0, 1, 1, 0],
        np.int32([1, 3]),
        method="nearest",
    ),
    Case("CropAndResize", IMAGES, floats(0, 4), ints(0), [2, 2]),
    Case("CropAndResize", IMAGES, CROPS, [0, 1, 2, 0], [2, 2]).fails("image 2"),
    Case("CropAndResize", IMAGES, CROPS * np.nan, [0, 1, 1, 0], [2, 2]).fails("finite"),
    *(
        Case(
            "ImageProjectiveTransformV3",
            IMAGES,
            TRANSFORMS,
            [9, 21],
            1.5,
            interpolation=method,
            fill_mode=mode,
        )
        for method in ("NEAREST", "BILINEAR")
        for mode in ("CONSTANT", "NEAREST", "REFLECT", "WRAP")
    ),
    Case(
        "ImageProjectiveTransformV2",
        ints(2, 5, 5, 1, dtype=np.uint8),
        TRANSFORMS[1:],
        [5, 3],
        interpolation="BILINEAR",
    ),
    *(
        Case(op, x)
        for op in ("RGBToHSV", "HSVToRGB")
        for x in (COLORS, GREYS_AND_PRIMARIES, floats(4, 3, dtype=np.float64), floats(0, 3))
    ),
    Case("RGBToHSV", floats(2, 4)).fails("3 channels"),
    *(Case("AdjustHue", x, delta) for x in (COLORS, GREYS_AND_PRIMARIES) for delta in (0.3, -1.7)),
    *(Case("AdjustSaturation", x, factor) for x in (COLORS, GREYS_AND_PRIMARIES) for factor in (0.4, 3.0)),
    Case("AdjustContrastv2", IMAGES, 1.7),
    Case("AdjustContrastv2", floats(4, 3, 2), np.float32(0.3)),
    Case("AdjustContrast", ints(1, 4, 3, 2, dtype=np.uint8), 2.0, 10.0, 200.0),
    Case("NonMaxSuppression", boxes(40), scores(40), 10, iou_threshold=0.3),
    Case("NonMaxSuppressionV2", boxes(40), scores(40), np.int32(100), 0.1),
    Case("NonMaxSuppressionV3", boxes(200), scores(200), 50, 0.4, 0.25),
    Case("NonMaxSuppressionV3", boxes(0), scores(0), 5, 0.4, 0.0),
    Case(
        "NonMaxSuppressionV3",
        np.float32([[0, 0, 1, 1], [0, 0, 1, 2], [0, np.nan, 1, 1], [0, 0, 1, 1]]),
        np.float32([4, 3, 2, np.nan]),
        5,
        0.5,
        -1.0,
    ),
    Case("NonMaxSuppressionV3", boxes(3), np.float32([1, 3, 2]), 5, -1.0, 0.0).like(lambda *_: np.int32([1])),
    Case("NonMaxSuppressionV3", boxes(4), scores(5), 5, 0.5, 0.0).fails("shape"),
    Case("NonMaxSuppressionV4", boxes(20), scores(20), 30, 0.2, 0.1, pad_to_max_output_size=True),
    Case("NonMaxSuppressionV4", boxes(20), scores(20), 30, 0.2, 0.1),
    Case("NonMaxSuppressionV5", boxes(60), scores(60), 30, 0.5, 0.2, 0.3),
    Case(
        "NonMaxSuppressionV5", boxes(20), scores(20), np.int32(25), 0.3, 0.2, 0.0, pad_to_max_output_size=True
    ),
    Case("NonMaxSuppressionWithOverlaps", floats(12, 12), scores(12), 8, 1.2, 0.1),
    Case("CombinedNonMaxSuppression", boxes(2, 50, 1), scores(2, 50, 4), 10, 30, 0.4, 0.3),
    Case(
        "CombinedNonMaxSuppression",
        boxes(2, 9, 3),
        scores(2, 9, 3),
        np.int32(4),
        30,
        0.2,
        0.5,
        pad_per_class=True,
        clip_boxes=False,
    ),
    Case("CombinedNonMaxSuppression", boxes(1, 9, 2), scores(1, 9, 3), 4, 30, 0.2, 0.5).fails("do not fit"),
    *(
        Case("DrawBoundingBoxes", floats(2, 12, 9, channels), boxes(2, 12) * 1.5 - 0.3)
        for channels in (1, 3, 4)
    ),
    Case("DrawBoundingBoxesV2", IMAGES, boxes(2, 5), const(floats(2, 4))),
]

POINTS = np.float32(
    [
        [[0, 0], [1.5, 0.25], [-0.5, 1], [2.75, 1.5], [9, 0]],
        [[2, 1], [0.5, 0.5], [-1, 0], [1, -0.75], [np.nan, 0]],
    ]
)
# What TensorFlow 1.15's tf.contrib.resampler finds there, in images that count from 1 to 12.
SAMPLES = np.float32([[1.0, 3.25, 2.0, 0.75, 0.0], [12.0, 9.0, 0.0, 2.0, 0.0]])
RESAMPLED = [
    Case("Atan2", np.arange(1, 13, dtype=np.float32).reshape(2, 2, 3, 1), POINTS)
    .renamed(op)
    .like(lambda *_: SAMPLES[..., None])
    for op in ["Resampler", "Addons>Resampler"]
]

test_op = table(CASES + RESAMPLED)
