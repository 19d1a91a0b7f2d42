"""Compares Thaw with Keras on models that a test builds."""

import warnings

import keras
import numpy as np
import thaw

FORMATS = ["keras", "h5"]


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def seed_weights(model):
    """Initialisers leave biases at zero and statistics at one, which would hide a mix-up."""
    for seed, weight in enumerate(model.weights):
        values = numbers(*weight.shape, seed=seed) / 2
        weight.assign(np.abs(values) + 0.5 if "variance" in weight.name else values)
    return model


def save(model, folder, ending):
    path = folder / f"model.{ending}"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model.save(path)
    return path


def assert_close(actual, expected, name="", tolerance=2e-5):
    expected = np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), name
    np.testing.assert_allclose(
        actual, expected, rtol=0, atol=tolerance * np.abs(expected).max(), err_msg=name
    )


def assert_agrees(model, feeds, folder, formats=FORMATS):
    """`feeds` is a list with an array for each input."""
    expected = keras.tree.flatten(model(feeds if len(feeds) > 1 else feeds[0]))
    for ending in formats:
        loaded = thaw.load(save(model, folder, ending))
        outputs = loaded.run({spec.name: feed for spec, feed in zip(loaded.inputs, feeds, strict=True)})
        for (name, actual), wanted in zip(outputs.items(), expected, strict=True):
            assert_close(actual, wanted, f"{name} from .{ending}")
