"""The arrays and settings of a job, as TensorFlow takes and gives them.

Every string in an array's file has a full stop after it, as numpy would drop its trailing NULs.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

FOLDER = Path(__file__).parent


class Refusal(Exception):
    """Its text is the whole message."""


def read_array(index: int) -> Any:
    array = np.load(FOLDER / f"input{index}.npy")
    if array.dtype.kind != "S":
        return array
    return np.array([text[:-1] for text in array.flat], object).reshape(array.shape)


def write_array(name: str, value: Any) -> None:
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    if array.dtype.kind == "O":
        array = np.array([text + b"." for text in array.flat], "S").reshape(array.shape)
    elif array.dtype.names:  # a quantised integer
        array = array[array.dtype.names[0]]
    elif array.dtype.name == "bfloat16":
        array = array.astype(np.float32)
    np.save(FOLDER / f"{name}.npy", array)


def parse_setting(text: str, tensor: Any) -> Any:
    """The value of --set for that tensor."""
    dtype = tf.as_dtype(tensor.dtype)
    words = re.split(r"[\s,]+", text.lower().replace("[", " ").replace("]", " ").strip())
    numbers = [{"true": "1", "false": "0"}.get(word, word) for word in words]
    values = np.array([text.encode()], object) if dtype == tf.string else np.array(numbers, np.longdouble)
    values = values.astype(dtype.as_numpy_dtype)
    shape = tf.TensorShape(tensor.shape)
    if shape.rank is None:
        return values[0] if len(values) == 1 else values
    if len(values) == 1:
        return np.full([1 if size is None else size for size in shape.as_list()], values[0], values.dtype)
    return values.reshape([-1 if size is None else size for size in shape.as_list()])


def listed_outputs(results: Any, job: dict[str, Any]) -> Any:
    names = [output["name"] for output in job["outputs"]]
    if isinstance(results, dict) and set(names) == set(results):
        return [results[name] for name in names]
    return tf.nest.flatten(results)
