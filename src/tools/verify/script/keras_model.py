"""Runs a Keras model, in whichever Keras can load it."""

from __future__ import annotations

import functools
import importlib
import inspect
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf
from job_data import FOLDER, Refusal, listed_outputs, parse_setting, read_array


def keras_config(path: Path, kind: str) -> str:
    """Read without Keras."""
    if path.is_dir():
        path /= "config.json"
    if kind == "JSON":
        return path.read_text(encoding="utf-8-sig")
    if kind == "archive":
        with zipfile.ZipFile(path) as archive:
            return archive.read("config.json").decode("utf-8-sig")
    with importlib.import_module("h5py").File(path, "r") as file:
        text = file.attrs["model_config"]
    return str(text.decode() if isinstance(text, bytes) else text)


def refuse_bytecode(entry: dict[str, Any]) -> dict[str, Any]:
    if any(entry.get(key) in ("Lambda", "__lambda__") for key in ("class_name", "registered_name")) or any(
        key.endswith("_type") and value == "lambda" for key, value in entry.items()
    ):
        raise Refusal("the model has a Lambda, whose code Keras would run; use --against reference")
    return entry


def retinanet_layers() -> dict[str, Any]:
    try:
        return dict(importlib.import_module("keras_retinanet.models").backbone("resnet50").custom_objects)
    except ImportError:
        return {}


def nested_layers(model: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for layer in model.layers:
        yield prefix + layer.name, layer
        if hasattr(layer, "layers"):
            yield from nested_layers(layer, f"{prefix}{layer.name}/")


class KerasModel:
    def __init__(self, job: dict[str, Any]) -> None:
        self.job = job
        _, major, self.kind = job["format"].split()
        self.config = keras_config(Path(job["path"]), self.kind)
        json.loads(self.config, object_hook=refuse_bytecode)
        failures: list[Exception] = []
        for package in (
            ["keras", "tensorflow.keras"] if major == "3" else ["tf_keras", "keras", "tensorflow.keras"]
        ):
            try:
                self.keras = importlib.import_module(package)
                self.model = self.load()
                break
            except Exception as failure:
                failures.append(failure)
        else:
            raise next((each for each in failures if not isinstance(each, ImportError)), failures[-1])
        self.name = f"Keras {getattr(self.keras, '__version__', '2')} on TensorFlow {tf.__version__}"
        self.wanted: list[str] = []
        self.calls: dict[str, list[Any]] = {}
        for path, layer in nested_layers(self.model):
            layer.call = self.recording(path, layer.call)

    def load(self) -> Any:
        path, models = Path(self.job["path"]), self.keras.models
        options: dict[str, Any] = {"custom_objects": retinanet_layers()}
        if path.name == "config.json" and (path.parent / "model.weights.h5").exists():
            path = path.parent
        if self.kind == "JSON" and not path.is_dir():
            model = models.model_from_json(self.config, **options)
        else:
            if "safe_mode" in inspect.signature(models.load_model).parameters:
                options["safe_mode"] = True
            # Keras goes by the name's ending.
            link = FOLDER / ("model.h5" if self.kind == "HDF5" else "model.keras")
            if not path.is_dir() and not link.exists():
                link.symlink_to(path.resolve())
            model = models.load_model(str(path if path.is_dir() else link), compile=False, **options)
        if self.job["weights"]:
            model.load_weights(self.job["weights"])
        return model

    def recording(self, path: str, call: Any) -> Any:
        @functools.wraps(call)
        def record(*args: Any, **kwargs: Any) -> Any:
            results = call(*args, **kwargs)
            if any(name.rpartition(":")[0] == path for name in self.wanted):
                self.calls.setdefault(path, []).append(tf.nest.flatten(results))
            return results

        return record

    def arguments(self) -> Any:
        inputs, given = self.model.inputs, self.job["inputs"]
        structure = getattr(self.model, "input", inputs)
        keys = {id(value): key for key, value in structure.items()} if isinstance(structure, dict) else {}
        arrays = {endpoint["tensor"]: read_array(i) for i, endpoint in enumerate(given)}
        values = []
        for tensor in inputs:
            layer = tensor._keras_history[0].name
            setting = self.job["set"].get(keys.get(id(tensor), layer))
            if setting is not None:
                value = parse_setting(setting, tensor)
            elif len(inputs) == len(given) == 1:
                value = read_array(0)
            else:  # an input that the chosen outputs do not need is not fed
                value = arrays[f"{layer}:0"] if f"{layer}:0" in arrays else parse_setting("0", tensor)
            values.append(tf.constant(value, tensor.dtype))
        return tf.nest.pack_sequence_as(structure, values)

    def run(self, names: list[str]) -> tuple[Any, dict[str, Any]]:
        """The model's own outputs, and those of the named tensors whose layer is called just once."""
        for _, layer in nested_layers(self.model):
            if getattr(layer, "stateful", False):
                layer.reset_states()
        self.wanted, self.calls = names, {}
        results = self.model(self.arguments())
        once = {path: calls[0] for path, calls in self.calls.items() if len(calls) == 1}
        found = {f"{path}:{i}": tensor for path, tensors in once.items() for i, tensor in enumerate(tensors)}
        return results, {name: found[name] for name in names if found.get(name) is not None}

    def evaluate(self, tensors: Any) -> Any:
        if tf.executing_eagerly():
            return tf.nest.map_structure(lambda tensor: tf.convert_to_tensor(tensor).numpy(), tensors)
        return self.keras.backend.get_session().run(tensors)

    def outputs(self) -> Any:
        if self.job["has_own_outputs"]:
            return self.evaluate(listed_outputs(self.run([])[0], self.job))
        names = [output["tensor"] for output in self.job["outputs"]]
        found = self.inner(names)
        if len(found) < len(set(names)):
            raise Refusal("Keras cannot give the output of a shared layer; leave out --outputs")
        return [found[name] for name in names]

    def inner(self, names: list[str]) -> Any:
        return self.evaluate(self.run(names)[1])
