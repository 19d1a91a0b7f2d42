"""Compares Thaw with Keras on models that a test builds."""

import json
import warnings

import h5py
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


def run_layer(folder, kind, config, feeds, weights=(), outputs=1, version="2.2.4", backend="tensorflow"):
    """Writes a model of one layer as that version of Keras would, and runs it."""
    names = [f"x{i}" for i in range(len(feeds))]
    layers = [
        {"name": name, "class_name": "InputLayer", "config": {"batch_input_shape": [None, *feed.shape[1:]]}}
        for name, feed in zip(names, feeds, strict=True)
    ]
    ports = [[name, 0, 0] for name in names]
    layers.append({"name": "y", "class_name": kind, "config": config, "inbound_nodes": [ports]})
    graph = {"layers": layers, "input_layers": ports, "output_layers": [["y", 0, i] for i in range(outputs)]}
    with h5py.File(folder / "model.h5", "w") as file:
        file.attrs["model_config"] = json.dumps({"class_name": "Model", "config": graph})
        file.attrs["keras_version"], file.attrs["backend"] = version, backend
        file.create_group("model_weights").attrs["layer_names"] = np.array([b"y"])
        group = file.create_group("model_weights/y")
        group.attrs["weight_names"] = np.array([f"w{i}" for i in range(len(weights))], "S")
        for i, weight in enumerate(weights):
            group[f"w{i}"] = weight
    results = list(thaw.load(folder / "model.h5").run(dict(zip(names, feeds, strict=True))).values())
    return results[0] if outputs == 1 else results
