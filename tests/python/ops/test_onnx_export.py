"""Every case of this folder's tables is either refused as ONNX, or has Thaw's answers in ONNX Runtime."""

import re
import warnings

import onnx
import pytest
from exports import count_right, write
from onnx_files import run_onnx
from oracle import assert_same

# For each table, how many of its cases must at least be written when their shapes are known.
LEAST_WRITTEN = {
    "conv": 65,
    "ctc": 2,
    "datasets": 18,
    "diagonal": 27,
    "eight_bit": 37,
    "elementwise": 324,
    "identity": 17,
    "image": 71,
    "indexing": 58,
    "linalg": 9,
    "list": 42,
    "normalization": 28,
    "pool": 31,
    "products": 57,
    "quantize": 79,
    "random": 4,
    "reduce": 154,
    "rnn": 16,
    "search": 42,
    "segment": 51,
    "shape": 131,
    "signal": 1,
    "slice": 47,
    "sparse": 41,
    "strings": 4,
}


# With open shapes, ONNX Runtime stops on a convolution that is wider than its input, and on padding a scalar.
STOPS = re.compile(r"running (Conv node.*Invalid input shape|Pad node.*no dimensions)", re.S)
# It may stop in these ways only after that warning.
WARNED_STOPS = {"with one group": "kernel channels", "reshaping an empty tensor": "cannot be reshaped"}


def is_written_right(case, known, opset, path):
    if not (sample := write(case, known, path, opset=opset)):
        return False
    feed, answers = sample
    written = onnx.load(path)
    ends = [end.type.tensor_type for end in [*written.graph.input, *written.graph.output]]
    if all(end.HasField("shape") for end in ends):
        onnx.checker.check_model(written, full_check=True)
    # Neither bfloat16 nor bytes that are not text can pass between numpy and ONNX Runtime.
    if any(end.elem_type == onnx.TensorProto.BFLOAT16 for end in ends):
        return False
    try:
        results = run_onnx(path, feed)
    except UnicodeDecodeError:
        return False
    for name, expected in answers.items():
        if any(node.op_type.startswith("Random") for node in written.graph.node):
            assert (results[name].shape, results[name].dtype) == (expected.shape, expected.dtype)
        else:
            assert_same(results[name], expected, case.tolerance or None, name)
    return True


def is_expected_stop(error, caught):
    said = " ".join(str(warning.message) for warning in caught)
    return STOPS.search(error) or any(words in said and stop in error for words, stop in WARNED_STOPS.items())


def check_table(table, known, opset, path):
    def check(case):
        try:
            with warnings.catch_warnings(record=True) as caught:
                return is_written_right(case, known, opset, path)
        except Exception as error:
            if known != "shapes" and is_expected_stop(str(error), caught):
                return False
            raise

    return count_right(table, check)


@pytest.mark.thorough
@pytest.mark.parametrize("table", LEAST_WRITTEN)
def test_static_shapes(table, tmp_path):
    assert check_table(table, "shapes", 18, tmp_path / "case.onnx") >= LEAST_WRITTEN[table]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("known", "opset"), [("ranks", 18), ("nothing", 18), ("shapes", 11), ("ranks", 13), ("shapes", 23)]
)
@pytest.mark.parametrize("table", LEAST_WRITTEN)
def test_open_shapes_and_other_opsets(table, known, opset, tmp_path):
    check_table(table, known, opset, tmp_path / "case.onnx")
