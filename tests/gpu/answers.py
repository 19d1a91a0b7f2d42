"""Compares saved answers."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

# Of the largest expected magnitude.
TOLERANCE, HALF_TOLERANCE = 2e-4, 1e-2


def difference(
    path: Path, wanted_path: Path, tolerance: float | None = None, only: Collection[str] = ()
) -> str:
    """The first way in which two .npz files disagree, or nothing. Lone arrays may have different names."""
    with np.load(path) as given, np.load(wanted_path) as wanted:
        results, answers = dict(given), dict(wanted)
    if len(results) == len(answers) == 1:
        results = dict(zip(answers, results.values(), strict=True))
    for name in only or answers:
        got, want = results.get(name), answers[name]
        if got is None or got.shape != want.shape or (got.dtype != want.dtype and want.dtype.kind != "S"):
            return f"{name} is missing, or is not {want.dtype} {want.shape}"
        if want.dtype.kind in "fc":
            share = tolerance or (HALF_TOLERANCE if want.dtype == np.float16 else TOLERANCE)
            allowed = 1e-6 + share * float(np.abs(want[np.isfinite(want)]).max(initial=0))
            wrong = ~np.isclose(got, want, rtol=0, atol=allowed, equal_nan=True)
        else:
            wrong = got != want
        if wrong.any():
            return f"{name} differs in {wrong.sum()} places, first as {got[wrong][0]} for {want[wrong][0]}"
    return ""
