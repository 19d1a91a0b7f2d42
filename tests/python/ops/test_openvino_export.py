"""Every case of this folder's tables is either refused as IR, or has Thaw's answers there and in OpenVINO."""

import warnings

import numpy as np
import pytest
import thaw
from exports import count_right, write
from openvino_files import compiled, layer_types
from oracle import TOLERANCES, assert_same

# For each table, how many of its cases must at least be written when their shapes are known.
LEAST_WRITTEN = {
    "conv": 68,
    "ctc": 1,
    "datasets": 14,
    "diagonal": 25,
    "eight_bit": 1,
    "elementwise": 272,
    "identity": 16,
    "image": 70,
    "indexing": 51,
    "linalg": 9,
    "list": 31,
    "normalization": 29,
    "pool": 30,
    "products": 58,
    "quantize": 78,
    "random": 4,
    "reduce": 131,
    "rnn": 16,
    "search": 39,
    "segment": 49,
    "shape": 106,
    "signal": 1,
    "slice": 44,
    "sparse": 24,
}


def is_comparable(arrays):
    """The manual leaves out NaN and infinity."""
    return all(x.dtype.kind in "biu" or (x.dtype.kind == "f" and np.isfinite(x).all()) for x in arrays)


def may_differ(case, known):
    """The manual has both: pooling an open batch that is empty, and a range that spans more than an int32."""
    if case.op == "Range":
        return abs(case.inputs[1].array.item() - case.inputs[0].array.item()) >= 2**31
    return known != "shapes" and case.op in ("MaxPool", "AvgPool") and case.inputs[0].array.size == 0


def is_written_right(case, known, path):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if not (sample := write(case, known, path)):
            return False
    if known != "shapes" and any("with one group" in str(warning.message) for warning in caught):
        return False  # a feed with more groups may crash OpenVINO
    feed, answers = sample
    engines = {"Thaw": thaw.load(path).run}
    in_openvino = compiled(path)
    has_bfloat16 = "BF16" in path.read_text()  # which numpy lacks
    if (
        not has_bfloat16
        and not may_differ(case, known)
        and is_comparable([*feed.values(), *answers.values()])
    ):
        engines["OpenVINO"] = in_openvino
    is_random = "RandomUniform" in layer_types(path)
    for engine, run in engines.items():
        results = run(feed)
        for name, expected in answers.items():
            if is_random:
                assert (results[name].shape, results[name].dtype) == (expected.shape, expected.dtype)
            else:
                usual = {"float64": "float32", "float32": "bfloat16" if has_bfloat16 else "float32"}
                tolerance = case.tolerance or TOLERANCES.get(usual.get(expected.dtype.name))
                assert_same(results[name], expected, tolerance, f"{name} in {engine}")
    return True


@pytest.mark.slow
@pytest.mark.parametrize("known", ["shapes", "ranks"])
@pytest.mark.parametrize("table", LEAST_WRITTEN)
def test_table(table, known, tmp_path):
    count = count_right(table, lambda case: is_written_right(case, known, tmp_path / "case.xml"))
    assert known != "shapes" or count >= LEAST_WRITTEN[table]
