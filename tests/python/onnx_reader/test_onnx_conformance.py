"""ONNX's own node tests, for every op in the importer's table."""

import os
import re
import textwrap
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
import thaw
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx_models import assert_same, claimed_ops, declare, node, save, untyped

DOCS = Path(__file__).parents[3] / "docs" / "onnx.md"
# ONNX leaves the random numbers open, and these cases record numpy's.
RANDOM_CASES = re.compile(r"test_(bernoulli.*|training_dropout(_default)?(_mask)?)$")
# It counts the overhang of a rounded-up window as padding. ONNX Runtime and PyTorch do not, nor does Thaw.
DISPUTED_CASE = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
# The refusals that the manual lists.
LIMITS = re.compile(r"the type (float[468]|u?int[24])\w* is not supported|it uses opset [1-6],|or optionals")

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def ops_in(graph):
    for inner in graph.node:
        yield f"{inner.domain}.{inner.op_type}" if inner.domain else inner.op_type
        for attribute in inner.attribute:
            yield from ops_in(attribute.g)


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def as_thaw_has_it(array):
    if array.dtype.kind in "OU":
        texts = [text if isinstance(text, bytes) else text.encode() for text in array.flat]
        return np.array(texts, object).reshape(array.shape)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def with_tensors_only(model, inputs, outputs):
    """Thaw's callers see only tensors, so the model itself builds its sequences and takes them apart."""
    graph, feeds, expected = model.graph, {}, {}
    for info, value in zip(list(graph.input), inputs, strict=True):
        if not info.type.HasField("sequence_type"):
            feeds[info.name] = as_array(value)
            continue
        parts = {f"{info.name}.{i}": as_array(part) for i, part in enumerate(value)}
        empty = node(
            "SequenceEmpty", "", info.name, dtype=info.type.sequence_type.elem_type.tensor_type.elem_type
        )
        graph.node.append(node("SequenceConstruct", " ".join(parts), info.name) if parts else empty)
        graph.input.remove(info)
        graph.input.extend(declare(*part) for part in parts.items())
        feeds |= parts
    for name, value in zip([info.name for info in graph.output], outputs, strict=True):
        if not isinstance(value, list):
            expected[name] = as_array(value)
            continue
        graph.node.append(node("SequenceLength", name, f"{name}.length"))
        expected[f"{name}.length"] = np.array(len(value))
        for i, part in enumerate(value):
            graph.node.append(node("Constant", "", f"{name}.at{i}", value_int=i))
            graph.node.append(node("SequenceAt", f"{name} {name}.at{i}", f"{name}.{i}"))
            expected[f"{name}.{i}"] = as_array(part)
    del graph.output[:]
    graph.output.extend(untyped(" ".join(expected)))
    return feeds, list(expected.values())


def run_case(case, with_weights):
    """`with_weights` makes constants of all inputs but the first, as real models have them."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    if any(info.type.HasField("optional_type") for info in model.graph.input):
        thaw.load(save(model))
    feeds, expected = with_tensors_only(model, *case.data_sets[0])
    for name in list(feeds)[1:] if with_weights else []:
        model.graph.initializer.append(numpy_helper.from_array(feeds.pop(name), name))
    answers = thaw.load(save(model), threads=1).run({name: as_thaw_has_it(x) for name, x in feeds.items()})
    # The expected 16-bit floats were rounded after every step, and Thaw's only at the end.
    coarseness = max({"float16": 2e-3, "bfloat16": 2e-2}.get(x.dtype.name, 0) for x in expected)
    tolerances = max(case.rtol, coarseness), max(case.atol, coarseness, 1e-6)
    assert_same(answers.values(), map(as_thaw_has_it, expected), *tolerances)


def node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return load_model_tests(kind="node")


@pytest.mark.thorough
def test_node_tests_pass_for_every_claimed_op():
    claimed = set(claimed_ops(".")[0])
    failures, passed, refused = [], [], []
    for case in node_cases():
        is_exempt = case.name == DISPUTED_CASE or RANDOM_CASES.match(case.name)
        if is_exempt or not claimed.issuperset(ops_in(case.model.graph)):
            continue
        try:
            for with_weights in (False, True):
                run_case(case, with_weights)
            passed.append(case)
        except (thaw.Error, AssertionError) as error:
            is_limit = isinstance(error, thaw.UnsupportedError) and LIMITS.search(str(error))
            (refused if is_limit else failures).append(f"{case.name}: {' '.join(str(error).split())[:300]}")
    print(f"{len(passed)} cases pass, and {len(refused)} are refused")
    assert not failures, "\n".join(failures)
    # These have no case with a fixed answer; the other files here test them.
    untested = claimed - {op for case in passed for op in ops_in(case.model.graph)}
    assert {op for op in untested if not op.startswith("Random")} <= {
        "Bernoulli",
        "ConcatFromSequence",
        "GlobalLpPool",
        "Multinomial",
        "SequenceErase",
    }


def test_the_manual_lists_the_ops():
    """THAW_WRITE_DOCS=1 writes the lists."""
    text = current = DOCS.read_text()
    for heading, ops in zip(("Supported ops", "Other ops"), claimed_ops("."), strict=True):
        listing = textwrap.fill(" ".join(ops), 110)
        pattern = rf"(### {heading}\n.*?```text\n).*?(\n```)"
        current, count = re.subn(pattern, rf"\g<1>{listing}\g<2>", current, count=1, flags=re.DOTALL)
        assert count == 1
    if os.environ.get("THAW_WRITE_DOCS") == "1":
        DOCS.write_text(text := current)
    assert text == current
