"""Feed-forward layers. Each table is one model, in which every layer reads the same input."""

import keras
import numpy as np
import pytest
import thaw
from keras import layers as L
from keras_models import assert_agrees, assert_close, numbers, save, seed_weights

ACTIVATIONS = """
linear relu relu6 leaky_relu sigmoid tanh softplus softsign softmax log_softmax exponential elu celu selu
silu gelu mish hard_sigmoid hard_silu log_sigmoid hard_tanh tanh_shrink hard_shrink soft_shrink sparse_plus
sparse_sigmoid squareplus glu sparsemax
"""


def activations():
    return [
        *(L.Activation(name, name=f"by_{name}") for name in ACTIVATIONS.split()),
        L.ReLU(),
        L.ReLU(max_value=6),
        L.ReLU(negative_slope=0.1),
        L.ReLU(max_value=1.5, negative_slope=0.1, threshold=0.5),
        L.LeakyReLU(0.4),
        L.ELU(0.7),
        L.PReLU(),
        L.PReLU(shared_axes=[1]),
        L.Softmax(axis=1),
        L.Softmax(axis=[1, 2]),
        L.Dense(3, activation=L.PReLU()),
    ]


def sequences():
    return [
        L.Dense(3, "tanh"),
        L.Dense(3, use_bias=False),
        L.TernaryDense(3),
        L.TernaryDense(3, threshold=0.2),
        L.EinsumDense("abc,cde->abde", (None, 2, 3), bias_axes="d", activation="relu"),
        L.EinsumDense("...c,cd->...d", 3),
        L.Conv1D(4, 3, padding="causal", dilation_rate=2),
        L.Conv1D(4, 2, strides=2, padding="same", groups=2),
        L.Conv1DTranspose(3, 3, strides=2),
        L.DepthwiseConv1D(3, depth_multiplier=2),
        L.SeparableConv1D(3, 3, strides=2, padding="same"),
        L.MaxPooling1D(3, 2, "same"),
        L.AveragePooling1D(3, 2, "same"),
        L.GlobalMaxPooling1D(),
        L.GlobalAveragePooling1D(data_format="channels_first", keepdims=True),
        L.ZeroPadding1D((1, 2)),
        L.Cropping1D((2, 0)),
        L.UpSampling1D(3),
        L.Reshape((2, -1)),
        L.Permute((2, 1)),
        keras.Sequential([L.Flatten(), L.RepeatVector(2)]),
        L.TimeDistributed(L.Dense(2)),
        L.TimeDistributed(keras.Sequential([L.Dense(3), L.BatchNormalization(), L.Dense(2)])),
        L.SpectralNormalization(L.Dense(2)),
        L.Dropout(0.5),
        L.GaussianNoise(1),
        L.Identity(),
    ]


def images(**layout):
    return [
        L.Conv2D(4, (3, 2), strides=(2, 1), padding="same", activation="softmax", **layout),
        L.Conv2D(4, 2, dilation_rate=2, use_bias=False, **layout),
        L.Conv2D(4, 3, groups=2, **layout),
        L.DepthwiseConv2D(3, strides=2, padding="same", depth_multiplier=2, **layout),
        L.SeparableConv2D(3, 2, dilation_rate=2, depth_multiplier=2, **layout),
        L.MaxPooling2D(**layout),
        L.AveragePooling2D(3, 2, "same", **layout),
        L.GlobalAveragePooling2D(keepdims=True, **layout),
        L.GlobalMaxPooling2D(**layout),
        L.ZeroPadding2D(((1, 0), (2, 3)), **layout),
        L.Cropping2D(((1, 0), (0, 2)), **layout),
        L.Flatten(**layout),
        *(
            L.UpSampling2D((2, 3), interpolation=method, **layout)
            for method in ["nearest", "bilinear", "bicubic", "lanczos3"]
        ),
    ]


def transposed():
    """TensorFlow's CPU kernels for these take the channels last only."""
    return [
        L.Conv2DTranspose(3, (3, 2), strides=2, padding="same"),
        L.Conv2DTranspose(3, (2, 4), strides=3),
        L.Conv2DTranspose(3, 3, strides=2, padding="same", output_padding=(0, 1)),
    ]


def volumes():
    return [
        L.Conv3D(3, 2, strides=(1, 2, 1), padding="same"),
        L.Conv3DTranspose(2, 2, strides=2),
        L.MaxPooling3D(),
        L.AveragePooling3D(2, padding="same"),
        L.GlobalAveragePooling3D(),
        L.ZeroPadding3D((1, 0, 2)),
        L.Cropping3D(((1, 0), (0, 1), (1, 1))),
        L.UpSampling3D((1, 2, 3)),
        L.TimeDistributed(L.Conv2D(2, 2)),
    ]


def normalizations():
    return [
        L.BatchNormalization(),
        L.BatchNormalization(axis=1, scale=False),
        L.BatchNormalization(axis=2, center=False, epsilon=0.1),
        L.LayerNormalization(),
        L.LayerNormalization(axis=[1, 3], scale=False),
        L.RMSNormalization(),
        L.GroupNormalization(2),
        L.GroupNormalization(-1, center=False),
        L.GroupNormalization(3, axis=1),
        L.UnitNormalization(axis=[1, 2]),
        L.AdaptiveAveragePooling2D((4, 3)),
        L.AdaptiveMaxPooling2D(2),
    ]


TABLES = {
    "activations": (activations, (3, 6)),
    "sequences": (sequences, (7, 4)),
    "images": (images, (7, 6, 4)),
    "channels first": (lambda: images(data_format="channels_first"), (4, 7, 6)),
    "transposed": (transposed, (3, 4, 2)),
    "volumes": (volumes, (3, 4, 5, 2)),
    "normalizations": (normalizations, (6, 5, 4)),
}


@pytest.mark.parametrize("table", TABLES)
def test_layers_agree_with_keras(table, tmp_path):
    make, shape = TABLES[table]
    x = keras.Input(shape)
    model = seed_weights(keras.Model(x, [layer(x) for layer in make()]))
    assert_agrees(model, [2 * numbers(2, *shape)], tmp_path)


def test_layers_take_images_of_any_size(tmp_path):
    x = keras.Input((None, None, 4))
    model = seed_weights(keras.Model(x, [layer(x) for layer in images() + transposed()]))
    assert_agrees(model, [numbers(1, 5, 9, 4)], tmp_path, ["keras"])


def merges():
    return [L.Add(), L.Subtract(), L.Multiply(), L.Average(), L.Maximum(), L.Minimum(), L.Concatenate()]


def test_merges(tmp_path):
    a, b, row = keras.Input((3, 4)), keras.Input((3, 4)), keras.Input((4,))
    outputs = [layer([a, b]) for layer in [*merges(), L.Concatenate(1), L.Dot(1), L.Dot(2, normalize=True)]]
    outputs += [L.Add()([a, row, b]), L.Dot(-1)([row, row]), L.Dot((2, 1))([a, row])]
    feeds = [numbers(2, 3, 4), numbers(2, 3, 4, seed=1), numbers(2, 4)]
    assert_agrees(keras.Model([a, b, row], outputs), feeds, tmp_path)


@pytest.mark.filterwarnings("ignore:.*does not support masking")
def test_masks_reach_as_far_as_in_keras(tmp_path):
    ids = [keras.Input((4,), dtype="int32") for _ in range(2)]
    a, b = (L.Embedding(6, 3, mask_zero=True)(x) for x in ids)
    plain = L.Embedding(6, 3)(ids[0])
    masked = [layer(pair) for layer in merges() for pair in ([a, b], [a, plain])]
    masked += [L.Concatenate(1)([a, b]), keras.Sequential([L.Dense(2), L.Dropout(0.1)])(a)]
    for layer in [
        L.LayerNormalization(),
        L.BatchNormalization(),
        L.Conv1D(2, 1),
        L.TimeDistributed(L.Dense(2)),
    ]:
        masked.append(layer(a))
    model = seed_weights(keras.Model(ids, masked + [L.GlobalAveragePooling1D()(y) for y in masked]))
    feeds = np.array([[[1, 2, 0, 0], [3, 0, 5, 1]], [[4, 0, 3, 0], [2, 2, 0, 1]]], np.int32)
    assert_agrees(model, list(feeds), tmp_path)


@pytest.mark.parametrize("tied", [True, False])
def test_reversible_embedding(tied, tmp_path):
    ids, table = keras.Input((3,), dtype="int32"), L.ReversibleEmbedding(5, 4, tie_weights=tied)
    model = seed_weights(keras.Model(ids, table(table(ids), reverse=True)))
    assert_agrees(model, [np.int32([[4, 0, 2]])], tmp_path)


def test_batch_normalization_in_training_mode_uses_the_batch(tmp_path):
    x = keras.Input((3, 4))
    model = seed_weights(keras.Model(x, L.BatchNormalization()(x, training=True)))
    assert_agrees(model, [numbers(5, 3, 4)], tmp_path)


@pytest.mark.parametrize("policy", ["float64", "float16", "mixed_float16"])
def test_outputs_have_the_type_of_their_policy(policy, tmp_path):
    model = seed_weights(keras.Sequential([keras.Input((4,)), L.Dense(3, dtype=policy, name="y")]))
    y = thaw.load(save(model, tmp_path, "keras")).run(numbers(2, 4))["y"]
    assert_close(y, model(numbers(2, 4)), tolerance=1e-12 if policy == "float64" else 3e-3)
