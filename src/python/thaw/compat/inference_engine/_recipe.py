"""Compares what is fed with the recipe that `thaw mo` left in the IR."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

import thaw

_SAMPLES = 4096
_WHITE = 255


class RecipeGuard:
    """Warns once. The model wants `(pixels - mean) / std`."""

    def __init__(self, model: thaw.Model, notes: Mapping[str, str]) -> None:
        self._input = notes.get("recipe_input")
        if self._input is None:
            return
        model._engine.skip_recipe_check()  # its advice is for callers of thaw.load
        self._wants_rgb = notes.get("channels") == "rgb"
        self._flags = notes.get("recipe_flags", "")
        try:
            self._mean = np.array(notes.get("mean", "0,0,0").split(","), float).reshape(3)
            self._std = np.array(notes.get("std", "1,1,1").split(","), float).reshape(3)
        except ValueError:
            raise thaw.InputError(
                "the recipe in the IR's rt_info is damaged; convert the model again"
            ) from None

    def check(self, feeds: Mapping[str, NDArray[Any]], stacklevel: int) -> None:
        if self._input is None or self._input not in feeds:
            return
        problem = self._find_problem(feeds[self._input])
        if problem:
            name, self._input = self._input, None
            warnings.warn(
                f"the array for {name!r} {problem}, so expect few boxes or wrong ones. To feed the pixels of "
                f"cv2.imread as they are, run `thaw mo` with {self._flags} and without "
                "--reverse_input_channels",
                stacklevel=stacklevel + 1,
            )

    def _find_problem(self, array: NDArray[Any]) -> str | None:
        # Neighbouring samples fall in different channels and columns.
        samples = array.flat[:: array.size // _SAMPLES // 6 * 6 + 1].astype(float)
        if samples.size == 0 or samples.min() == samples.max():
            return None  # a blank picture, as for warming up, has no range to judge by
        least, most = samples.min(), samples.max()
        ends = (np.array([[0], [_WHITE]]) - self._mean) / self._std
        darkest, brightest = ends.min(), ends.max()
        takes_raw = not self._mean.any() and (self._std == 1).all()
        wanted = f"{'RGB' if self._wants_rgb else 'BGR'} from {darkest:.4g} to {brightest:.4g}"
        if self._mean.any():
            wanted += f", with the mean {self._mean.tolist()} subtracted"

        is_in_range = least >= 0 and 1 < most <= _WHITE
        # A dark picture's pixels may lie in the wanted range, but subtracting the mean leaves fractions.
        keeps_whole_numbers = (self._mean == self._mean.round()).all() and (self._std == 1).all()
        is_raw = is_in_range and (samples == samples.round()).all() and not keeps_whole_numbers
        margin = 0.15 * (brightest - darkest)  # sharpening resizes overshoot a little
        is_outside = least < darkest - margin or most > brightest + margin
        is_squeezed = max(-least, most) < 0.02 * (brightest - darkest) and array.dtype.kind == "f"
        if is_raw or (is_in_range and is_outside):
            return f"holds raw pixels from {least:.4g} to {most:.4g}, but the model expects {wanted}"
        if is_outside or is_squeezed:
            return f"has values from about {least:.4g} to {most:.4g}, but the model expects {wanted}"
        if takes_raw and self._wants_rgb:
            return "must be RGB, as the IR reverses its channels; OpenCV's pixels are BGR"
        return None
