"""What Keras 3 cannot write: files of Keras 1 and 2, and the layers of keras-retinanet."""

import numpy as np
import pytest
import tensorflow as tf
import thaw
from keras_models import assert_close, numbers, run_layer

IMAGE = numbers(2, 5, 6, 3)
KERNEL = numbers(2, 3, 3, 4, seed=1)


def test_theano_kernels_are_refused(tmp_path):
    config = {"filters": 4, "kernel_size": [2, 3], "use_bias": False}
    with pytest.raises(thaw.UnsupportedError, match="Theano"):
        run_layer(tmp_path, "Conv2D", config, [IMAGE], [KERNEL], backend="theano")


def test_keras_1_keeps_kernels_in_the_order_of_its_images(tmp_path):
    config = {
        "nb_filter": 4,
        "nb_row": 2,
        "nb_col": 3,
        "bias": False,
        "dim_ordering": "th",
        "subsample": [2, 1],
    }
    feeds, weights = [IMAGE.transpose(0, 3, 1, 2)], [KERNEL.transpose(3, 2, 0, 1)]
    y = run_layer(tmp_path, "Convolution2D", config, feeds, weights, version="1.2.2")
    assert_close(y.transpose(0, 2, 3, 1), tf.nn.conv2d(IMAGE, KERNEL, [2, 1], "VALID"))


def test_hard_sigmoid_was_steeper_before_keras_3(tmp_path):
    y = run_layer(tmp_path, "Activation", {"activation": "hard_sigmoid"}, [IMAGE])
    assert_close(y, np.clip(0.2 * IMAGE + 0.5, 0, 1))


@pytest.mark.parametrize(("version", "centres"), [("2.2.4", False), ("2.4.0", True)])
def test_bilinear_upsampling_follows_the_version(version, centres, tmp_path):
    y = run_layer(
        tmp_path, "UpSampling2D", {"size": 2, "interpolation": "bilinear"}, [IMAGE], version=version
    )
    assert_close(y, tf.compat.v1.image.resize_bilinear(IMAGE, (10, 12), half_pixel_centers=centres))


@pytest.mark.parametrize("implementation", [1, 3])
def test_locally_connected(implementation, tmp_path):
    kernel, bias = numbers(16, 18, 2), numbers(4, 4, 2)
    config = {"filters": 2, "kernel_size": [2, 3], "implementation": implementation}
    stored = kernel if implementation == 1 else kernel.transpose(0, 2, 1).ravel()
    y = run_layer(tmp_path, "LocallyConnected2D", config, [IMAGE], [stored, bias])
    for row, column in np.ndindex(4, 4):
        window = IMAGE[:, row : row + 2, column : column + 3].reshape(2, -1)
        assert_close(y[:, row, column], window @ kernel[4 * row + column] + bias[row, column])


@pytest.mark.parametrize(("mode", "merge"), [("sum", np.add), ("mul", np.multiply), ("max", np.maximum)])
def test_keras_1_merges(mode, merge, tmp_path):
    y = run_layer(tmp_path, "Merge", {"mode": mode}, [IMAGE, IMAGE[::-1]], version="1.2.2")
    assert_close(y, merge(IMAGE, IMAGE[::-1]))


def test_anchors(tmp_path):
    config = {"size": 8, "stride": 4, "ratios": [0.25, 1], "scales": [1, 2]}
    cell = np.array([[-8, -2, 8, 2], [-16, -4, 16, 4], [-4, -4, 4, 4], [-8, -8, 8, 8]], np.float32)
    centres = np.array([[4 * x + 2, 4 * y + 2] * 2 for y, x in np.ndindex(5, 6)], np.float32)
    expected = (centres[:, None] + cell).reshape(-1, 4)
    assert_close(run_layer(tmp_path, "Anchors", config, [IMAGE]), np.stack([expected] * 2))


def test_regress_boxes(tmp_path):
    feeds = [np.float32([[[10, 20, 30, 60]]]), np.float32([[[1, -1, 2, 0]]])]
    y = run_layer(tmp_path, "RegressBoxes", {"mean": [0, 0, 0, 0.5], "std": [0.1, 0.2, 0.5, 1]}, feeds)
    assert_close(y, np.float32([[[12, 12, 50, 80]]]))


@pytest.mark.parametrize(("version", "corner"), [("2.2.4", [6, 5]), ("2.4.0", [5, 4])])
def test_clip_boxes(version, corner, tmp_path):
    y = run_layer(tmp_path, "ClipBoxes", {}, [IMAGE[:1], np.float32([[[-1, 2, 9, 9]]])], version=version)
    assert y.tolist() == [[[0, 2, *corner]]]


@pytest.mark.parametrize("nms", [True, False])
@pytest.mark.parametrize("per_class", [True, False])
def test_filter_detections(nms, per_class, tmp_path):
    random = np.random.default_rng(0)
    corners = random.uniform(0, 10, (2, 30, 2))
    boxes = np.concatenate([corners, corners + 8], -1).astype(np.float32)
    scores = (random.uniform(size=(2, 30, 3)) * np.array([1, 0.65])[:, None, None]).astype(np.float32)
    other = numbers(2, 30, 2)
    config = {"nms": nms, "class_specific_filter": per_class, "max_detections": 12}
    config |= {"nms_threshold": 0.3, "score_threshold": 0.6}
    results = run_layer(tmp_path, "FilterDetections", config, [boxes, scores, other], outputs=4)
    for image, table in enumerate(scores):
        found = []
        for labels in [np.full(30, label) for label in range(3)] if per_class else [table.argmax(1)]:
            own = table[np.arange(30), labels]
            kept = tf.image.non_max_suppression(boxes[image], own, 12, 0.3 if nms else 1.0, 0.6).numpy()
            found += [(own[i], i, labels[i]) for i in kept]
        best, rows, labels = map(np.array, zip(*sorted(found, reverse=True)[:12], strict=True))
        for result, expected in zip(
            results, [boxes[image, rows], best, labels, other[image, rows]], strict=True
        ):
            np.testing.assert_array_equal(result[image, : len(rows)], expected)
            assert (result[image, len(rows) :] == -1).all()


def test_keras_1_highway_and_maxout(tmp_path):
    x, (w, gate_w), (b, gate_b) = numbers(2, 4), numbers(2, 4, 4, seed=1), numbers(2, 4, seed=2)
    y = run_layer(tmp_path, "Highway", {"activation": "tanh"}, [x], [w, gate_w, b, gate_b], version="1.2.2")
    gate = 1 / (1 + np.exp(-(x @ gate_w + gate_b)))
    assert_close(y, gate * np.tanh(x @ w + b) + (1 - gate) * x)
    config, weights = {"nb_feature": 2, "output_dim": 4}, [np.stack([w, gate_w]), np.stack([b, gate_b])]
    y = run_layer(tmp_path, "MaxoutDense", config, [x], weights, version="1.2.2")
    assert_close(y, np.maximum(x @ w + b, x @ gate_w + gate_b))


def test_keras_1_line_kernels_have_four_axes(tmp_path):
    config = {"nb_filter": 4, "filter_length": 2, "bias": False}
    y = run_layer(tmp_path, "Convolution1D", config, [IMAGE[:, 0]], [KERNEL[:, :1]], version="1.2.2")
    assert_close(y, tf.nn.conv1d(IMAGE[:, 0], KERNEL[:, 0], 1, "VALID"))


def test_keras_1_deconvolution(tmp_path):
    config = {"nb_filter": 4, "nb_row": 2, "nb_col": 3, "bias": False, "output_shape": [None, 6, 8, 4]}
    y = run_layer(tmp_path, "Deconvolution2D", config, [IMAGE], [KERNEL], version="1.2.2")
    assert_close(y, tf.nn.conv2d_transpose(IMAGE, KERNEL.swapaxes(2, 3), [2, 6, 8, 4], 1, "VALID"))


def test_keras_1_cosine_of_sequences_is_not_the_cosine(tmp_path):
    a, b = np.abs(IMAGE[:, 0]), np.abs(IMAGE[:, 1])
    y = run_layer(tmp_path, "Merge", {"mode": "cos", "dot_axes": 2}, [a, b], version="1.2.2")
    assert_close(y[:, 0], a @ b.swapaxes(1, 2) / np.sqrt((a @ a.swapaxes(1, 2)) * (b @ b.swapaxes(1, 2))))


def test_old_products_of_four_axes_are_refused(tmp_path):
    with pytest.raises(thaw.UnsupportedError, match="more than 3 axes"):
        run_layer(tmp_path, "Dot", {"axes": 3}, [IMAGE, IMAGE])


@pytest.mark.parametrize(
    ("kind", "config"),
    [("LayerNormalization", {}), ("GroupNormalization", {"groups": 3}), ("RegressBoxes", {})],
)
def test_a_users_class_with_a_known_name_is_refused(kind, config, tmp_path):
    with pytest.raises(thaw.UnsupportedError, match=kind):
        run_layer(tmp_path, kind, config, [IMAGE], [numbers(3), numbers(3)])


@pytest.mark.parametrize(
    "layer",
    [
        ("Identity", {}),
        ("Rescaling", {"scale": 1, "offset": 0}),
        ("Normalization", {"axis": [-1], "mean": 0.0, "variance": 1.0}),
    ],
)
def test_layers_that_drop_a_mask_in_keras_2(layer, tmp_path):
    layers = [("Masking", {}), layer, ("GlobalAveragePooling1D", {})]
    config = {"layers": [{"class_name": kind, "config": settings} for kind, settings in layers]}
    x = np.maximum(IMAGE[:, 0], 0) * np.float32([1, 1, 1, 1, 0, 0])[:, None]
    assert_close(run_layer(tmp_path, "Sequential", config, [x], version="2.15.0"), x.mean(1))
