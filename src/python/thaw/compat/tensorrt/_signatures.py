"""The signatures of a SavedModel that TensorFlow 2 has loaded, and the keys of their inputs."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel


def input_keys(function: Any) -> list[str]:
    """In the order of `function.inputs`. Its structured signature has other spellings, in another order."""
    return [tf.compat.as_str(key) for key in function._arg_keywords]


def _savable(key: str) -> str:
    """TensorFlow 2 saves only keys that could name a node, which "x:0" cannot. It calls with either."""
    return key if re.fullmatch(r"[A-Za-z0-9.][\w./>-]*", key, re.ASCII) else re.sub(r"\W", "_", key)


def with_inputs_of(function: Any, body: Callable[..., Any]) -> Any:
    """A concrete function of `body`, which takes the inputs by key or in order."""
    inputs = zip(input_keys(function), function.inputs, strict=False)  # the captures follow
    specs = [tf.TensorSpec(tensor.shape, tensor.dtype, _savable(key)) for key, tensor in inputs]
    return tf.function(body, autograph=False).get_concrete_function(*specs)


def in_order(feeds: Any, keys: Sequence[str]) -> list[Any]:
    """The tensors of a dictionary, a list or a single array."""
    if isinstance(feeds, Mapping):
        feeds = [feeds[key] for key in keys]
    return [tf.convert_to_tensor(feed) for feed in (feeds if isinstance(feeds, list | tuple) else [feeds])]


def save_with(model: Any, replaced: Mapping[str, Any], folder: str, options: Any) -> None:
    """Saves a loaded model, with some of its signatures replaced."""
    kept = {name: _resavable(function) for name, function in model.signatures.items() if name not in replaced}
    tf.saved_model.save(model, folder, {**kept, **replaced}, options)
    renamed = [
        (name, key)
        for name, function in model.signatures.items()
        for key in input_keys(function)
        if key != _savable(key)
    ]
    if not renamed:
        return
    path = os.path.join(folder, "saved_model.pb")
    with tf.io.gfile.GFile(path, "rb") as file:
        saved = SavedModel.FromString(file.read())
    for name, key in renamed:
        inputs = saved.meta_graphs[0].signature_def[name].inputs
        inputs[key].CopyFrom(inputs[_savable(key)])
        del inputs[_savable(key)]
    with tf.io.gfile.GFile(path, "wb") as file:
        file.write(saved.SerializeToString(deterministic=True))


def _resavable(function: Any) -> Any:
    """Saving pairs the keys with the sorted inputs, which a sparse one of TensorFlow 1 upsets."""
    keys = input_keys(function)
    if sorted(map(_savable, keys)) == keys:
        return function
    return with_inputs_of(function, lambda *feeds: function(**dict(zip(keys, feeds, strict=True))))
