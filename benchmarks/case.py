"""A case is a folder with one frozen model, two inputs for it, and TensorFlow's answers to them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]

INPUT = "input"
GRAPH, FEED, ORACLE = "model.pb", "inputs.npy", "answers.npz"

# The largest difference from TensorFlow that counts as right, as a share of the output's largest value.
TOLERANCE = 2e-4


def output_names(case: Path) -> list[str]:
    with np.load(case / ORACLE) as oracle:
        return list(oracle)


def error_of(case: Path, feed: int, outputs: Sequence[Array]) -> float:
    """How far the outputs for one of the inputs are from TensorFlow's. A NaN or another shape is infinite."""
    worst = 0.0
    with np.load(case / ORACLE) as oracle:
        for got, answers in zip(outputs, oracle.values(), strict=True):
            want = answers[feed]
            if got.shape != want.shape or not np.isfinite(got).all():
                return float("inf")
            worst = max(worst, float(np.abs(got - want).max() / np.abs(want).max()))
    return worst
