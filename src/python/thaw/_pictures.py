import os
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import InputError


class _PilImage(Protocol):
    def convert(self, mode: str, /) -> object: ...


Picture: TypeAlias = str | os.PathLike[str] | bytes | _PilImage | ArrayLike


class Detection(NamedTuple):
    """`box` is x1, y1, x2, y2 in the picture's pixels. `name` is None unless `labels` has one."""

    box: tuple[float, float, float, float]
    score: float
    label: int
    name: str | None


class ScoredClass(NamedTuple):
    """`score` is as the model gives it, with no softmax added."""

    score: float
    label: int
    name: str | None


def plain_picture(picture: Picture) -> str | bytes | NDArray[Any]:
    """A path, a file's bytes, or pixels."""
    if isinstance(picture, str | os.PathLike):
        return os.fsdecode(picture)
    if isinstance(picture, bytes | bytearray):
        return bytes(picture)
    # As an array, a PIL image with a palette would be its indices, and a CMYK one would pass for RGBA.
    convert = getattr(picture, "convert", None)
    pixels = np.asarray(convert("RGB") if convert else picture)
    if pixels.dtype != np.uint8:
        raise InputError(
            f"a picture is a path, a file's bytes or uint8 pixels, not {pixels.dtype}; "
            "an array that you have prepared yourself goes to `run`"
        )
    return pixels
