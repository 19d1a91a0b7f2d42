"""The conversions that the compiled module leaves to numpy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InputError

_DLPACK_CUDA = 2


def from_dlpack(value: Any) -> object:
    """A view of a tensor that speaks DLPack; `value` itself if numpy cannot view it, as on a GPU."""
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
        return value
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError):
        return value


def cuda_ordinal(value: Any) -> int | None:
    """The number of the GPU that an array is on, if it is."""
    if not hasattr(value, "__dlpack_device__"):
        return None
    kind, ordinal = value.__dlpack_device__()
    return int(ordinal) if kind == _DLPACK_CUDA else None


def cuda_capsule(value: Any, name: str, stream: int) -> object:
    try:
        return value.__dlpack__(stream=stream)
    except (BufferError, RuntimeError) as error:
        raise InputError(f"the array for {name} cannot be borrowed: {error}") from None


def plain_array(value: object, name: str, wanted: str) -> NDArray[Any]:
    """`value` as an aligned row-major array of numbers, for the input `name` of the type `wanted`."""
    try:
        array = np.asarray(from_dlpack(value))
        if array.dtype.kind == "O":
            array = np.array(array.tolist())
    except (ValueError, TypeError) as error:
        raise InputError(f"input {name} takes {wanted}, and its feed is not an array: {error}") from None
    if array.dtype.name == "bfloat16":
        array = array.astype(np.float32)
    if array.dtype.kind not in "biufc":
        fed = "strings" if array.dtype.kind in "SUT" else f"a {type(value).__name__} that is not all numbers"
        raise InputError(f"input {name} takes {wanted}, and was fed {fed}")
    native = {"g": "d", "G": "D"}.get(array.dtype.char, array.dtype.char)  # long doubles are rounded
    return np.require(array, native, ["C_CONTIGUOUS", "ALIGNED"])


def flatten_strings(value: object, name: str) -> tuple[tuple[int, ...], list[bytes | str]]:
    """The shape and the elements of a feed of strings."""
    if isinstance(value, bytearray | memoryview):
        value = bytes(value)
    # numpy's own string types would drop trailing NULs.
    array = np.asarray(value, dtype=object)
    items = array.ravel().tolist()
    for item in items:
        if not isinstance(item, bytes | str):
            raise InputError(
                f"input {name} takes strings, as bytes or str, and was fed {type(item).__name__}"
            )
    return array.shape, items


def object_array(items: list[bytes], shape: list[int]) -> NDArray[np.object_]:
    return np.array(items, dtype=object).reshape(shape)
