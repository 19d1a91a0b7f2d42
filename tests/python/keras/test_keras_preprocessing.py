"""Preprocessing layers."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import thaw
from keras import layers as L
from keras_models import FORMATS, assert_close, numbers, run_layer, save

IMAGES = np.abs(numbers(2, 9, 12, 3)) * 60
WORDS = np.array([["cat", "", "émeu", "dog"], ["ox", "dog", "yak", "dog"]], object)
IDS = np.array([[7, 0, -3, 12], [5, 12, 1, 12]])
TEXTS = np.array([["The cat, the DOG!"], [""], ["  a\tcat's  café  of the dog [x]"]], object)


def check(layers, feed, folder, formats=FORMATS, shape=None, tolerance=2e-5):
    """Runs the layers side by side."""
    dtype = "string" if feed.dtype == object else feed.dtype.name
    x = keras.Input(shape or feed.shape[1:], dtype=dtype)
    model = keras.Model(x, [layer(x) for layer in layers])
    expected = keras.tree.flatten(model(tf.constant(feed), training=False))
    for ending in formats:
        outputs = thaw.load(save(model, folder, ending)).run(tf.constant(feed).numpy())
        for (name, actual), wanted in zip(outputs.items(), expected, strict=True):
            if wanted.dtype == tf.string:
                assert actual.tolist() == wanted.numpy().tolist(), name
            else:
                assert_close(actual, wanted, f"{name} from .{ending}", tolerance)


def adapted(layer, data):
    layer.adapt(data)
    return layer


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_images(dtype, tmp_path):
    layers = [
        L.Rescaling([0.5, 2, 3], -1),
        adapted(L.Normalization(), IMAGES),
        adapted(L.Normalization((1, 3), invert=True), IMAGES),
        L.Normalization(None, mean=0.0, variance=4.0),
        L.Normalization(mean=[1, 2, 3], variance=[4, 1, 9]),
        L.Resizing(5, 5, "nearest", crop_to_aspect_ratio=True),
        L.Resizing(18, 6),
        L.CenterCrop(4, 7),
        L.CenterCrop(11, 7),
        L.AutoContrast(),
        L.Pipeline([L.Rescaling(0.5), adapted(L.Normalization(), IMAGES)]),
    ]
    check(layers, IMAGES.astype(dtype), tmp_path)


def test_resizing(tmp_path):
    methods = ["bilinear", "nearest", "bicubic", "lanczos3", "lanczos5"]
    layers = [L.Resizing(4, 14, method, antialias=flag) for method in methods for flag in (False, True)]
    layers += [L.Resizing(*size, pad_to_aspect_ratio=True, fill_value=9) for size in [(8, 5), (3, 8)]]
    layers += [L.Resizing(3, 8, crop_to_aspect_ratio=True), L.CenterCrop(3, 4), L.AutoContrast((0, 400))]
    layers += [L.Resizing(5, 2, data_format="channels_first")]
    check(layers, IMAGES, tmp_path, ["keras"], shape=(None, None, 3))


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_augmentation_is_off(dtype, tmp_path):
    plain = """AugMix CutMix MixUp RandAugment Solarization RandomColorJitter RandomErasing RandomFlip
        RandomElasticTransform RandomGaussianBlur RandomGrayscale RandomInvert RandomPerspective
        RandomShear"""
    by_factor = """RandomBrightness RandomColorDegeneration RandomContrast RandomHue RandomRotation
        RandomSaturation RandomSharpness RandomZoom"""
    layers = [getattr(L, name)() for name in plain.split()] + [
        getattr(L, name)(0.5) for name in by_factor.split()
    ]
    layers += [L.RandomTranslation(0.2, 0.2), L.RandomPosterization(3), L.RandomCrop(4, 4)]
    check(layers, IMAGES.astype(dtype), tmp_path, ["keras"])


def test_augmentation_that_is_pinned_on_is_refused(tmp_path):
    with pytest.raises(thaw.UnsupportedError, match="training=True"):
        check([lambda x: L.RandomFlip()(x, training=True)], IMAGES, tmp_path)


def test_random_crop_resizes_in_keras_2(tmp_path):
    y = run_layer(tmp_path, "RandomCrop", {"height": 4, "width": 4}, [IMAGES], version="2.15.0")
    assert_close(y, keras.ops.image.resize(IMAGES, (4, 4), crop_to_aspect_ratio=True))


ENCODINGS = ["one_hot", "multi_hot", "count"]


def test_discretization(tmp_path):
    layers = [L.Discretization([-1, 0, 0.5], output_mode=mode) for mode in ["int", *ENCODINGS]]
    check(layers, np.round(numbers(3, 5) * 2) / 2, tmp_path)
    check([adapted(L.Discretization(num_bins=3), numbers(50))], numbers(3, 5), tmp_path, ["keras"])


@pytest.mark.parametrize("shape", [(8, 1), (2, 4), (2, 2, 2)])
def test_category_encoding(shape, tmp_path):
    check([L.CategoryEncoding(13, mode) for mode in ENCODINGS], np.abs(IDS).reshape(shape), tmp_path)


@pytest.mark.parametrize(("feed", "mask"), [(WORDS, ""), (IDS, 0)])
def test_hashing(feed, mask, tmp_path):
    layers = [
        L.Hashing(7),
        L.Hashing(7, mask),
        L.Hashing(5, salt=[3, 4]),
        L.Hashing(4, salt=9, output_mode="count"),
    ]
    crossings = [L.HashedCrossing(9, mode) for mode in ["int", "one_hot"]]
    check(layers, feed, tmp_path)
    check([lambda x, layer=layer: layer((x, x)) for layer in crossings], feed.reshape(-1, 1), tmp_path)


@pytest.mark.parametrize(
    ("kind", "feed", "vocabulary", "mask"),
    [(L.StringLookup, WORDS, ["dog", "émeu", "cat"], ""), (L.IntegerLookup, IDS, [12, -3, 5], 0)],
)
def test_lookups(kind, feed, vocabulary, mask, tmp_path):
    listed = {"vocabulary": vocabulary}
    layers = [kind(**listed), kind(num_oov_indices=3, mask_token=mask, **listed)]
    layers += [kind(output_mode=mode, mask_token=mask, **listed) for mode in ENCODINGS]
    layers += [kind(8, output_mode="tf_idf", idf_weights=[1.0, 2.0, 4.5], pad_to_max_tokens=True, **listed)]
    check(layers, feed, tmp_path, ["keras"])
    check(layers[:2], feed, tmp_path, ["h5"])
    learned = [kind(mask_token=mask), kind(3, 2), kind(output_mode="tf_idf")]
    check([adapted(layer, tf.constant(feed[1:])) for layer in learned], feed, tmp_path, ["keras"])
    check([kind(invert=True, mask_token=token, **listed) for token in (None, mask)], IDS - 3, tmp_path)


def test_a_vocabulary_without_an_unknown_index_is_strict(tmp_path):
    config = {"vocabulary": [5, 12], "num_oov_indices": 0}
    assert run_layer(tmp_path, "IntegerLookup", config, [np.array([[12, 5]], np.float32)]).tolist() == [
        [1, 0]
    ]
    with pytest.raises(thaw.Error, match="not in the vocabulary"):
        run_layer(tmp_path, "IntegerLookup", config, [np.array([[12, 6]], np.float32)])


def test_a_vocabulary_is_never_read_from_a_path(tmp_path):
    (tmp_path / "ids.txt").write_text("5\n12\n")
    with pytest.raises(thaw.Error, match="vocabulary is not in the file"):
        run_layer(tmp_path, "IntegerLookup", {"vocabulary": str(tmp_path / "ids.txt")}, [numbers(1, 2)])


def test_text_vectorization(tmp_path):
    settings = [
        {},
        {"output_sequence_length": 5, "standardize": "lower", "max_tokens": 5},
        {"split": "character", "standardize": "strip_punctuation"},
        {"split": None, "standardize": None},
        {"ngrams": 2, "output_mode": "multi_hot"},
        {"ngrams": (1, 3), "output_mode": "count", "max_tokens": 30, "pad_to_max_tokens": True},
        {"output_mode": "tf_idf"},
    ]
    layers = [adapted(L.TextVectorization(**each), tf.constant(TEXTS[:1])) for each in settings]
    check([*layers, L.TextVectorization(vocabulary=["cats", "the"])], TEXTS, tmp_path, ["keras"])


def test_spectrograms(tmp_path):
    mel = {"fft_length": 32, "sequence_stride": 7, "num_mel_bins": 6}
    layers = [
        L.MelSpectrogram(**mel, top_db=12),
        L.MelSpectrogram(
            **mel, sequence_length=21, window="hamming", power_to_db=False, mag_exp=1, max_freq=5e3
        ),
    ]
    check(layers, numbers(2, 100), tmp_path, tolerance=1e-4)
    layers = [
        L.STFTSpectrogram(mode, 12, 5, 16, window=None)
        for mode in ["log", "magnitude", "psd", "real", "imag", "stft"]
    ]
    layers += [L.STFTSpectrogram("real", 8, window=None, padding="same", expand_dims=True)]
    check(layers, numbers(2, 40, 2), tmp_path, tolerance=1e-4)
