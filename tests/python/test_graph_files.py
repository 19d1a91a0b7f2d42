"""GraphDef files as they really come, and files that are not GraphDefs."""

import gzip
import io
import pickle
import tarfile
import zipfile

import numpy as np
import pytest
import tensorflow as tf
import thaw
from graphs import add_node, assert_runs_like, load, new_graph, v1
from oracle import assert_same, bfloat16, floats

FEED = {"x": np.float32([[1, 2, 3]])}

with new_graph() as GRAPH:
    tf.nn.relu(v1.placeholder(tf.float32, [None, 3], "x") @ floats(3, 40) + 1, "y")
BINARY = GRAPH.as_graph_def().SerializeToString()
TEXT = str(GRAPH.as_graph_def(add_shapes=True))


def zipped(*members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for member in members:
            archive.writestr(member, "{}")
    return buffer.getvalue()


def tarred():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model.pb"))
    return buffer.getvalue()


SPELLINGS = {
    "binary": BINARY,
    "text": TEXT,
    "BOM and CRLF": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "comment": "# A small model\n\n" + TEXT,
    "one line": TEXT.replace("\n", " "),
    "unknown fields": TEXT.replace("node {", 'node { device: "/gpu:0" later_addition { a: B }'),
    "versions first": v1.GraphDef(versions={"producer": 27}).SerializeToString() + BINARY,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_of_one_graph(spelling):
    assert_runs_like(load(SPELLINGS[spelling]), GRAPH, FEED)


def test_old_and_edited_files():
    graph_def = GRAPH.as_graph_def()
    graph_def.ClearField("versions")
    graph_def.node[0].attr["shape"].shape.ClearField("dim")
    for node in graph_def.node:
        node.attr["_output_shapes"].list.shape.add().dim.add(size=77)
    graph_def.node.reverse()
    add_node(graph_def, "leftover", "Identity", "deleted")
    assert_runs_like(load(graph_def, outputs=["y"]), GRAPH, FEED)


BAD_FILES = {
    "empty": (b"", "empty"),
    "truncated": (BINARY[:300], "truncated"),
    "truncated text": (TEXT[:300], r"line \d+"),
    "lfs": ("version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 9\n", "git lfs pull"),
    "html": ("\n\n<!DOCTYPE html>\n<html></html>", "HTML"),
    "gzip": (gzip.compress(BINARY), "unpack"),
    "zip": (zipped("model.pb"), "unpack"),
    "tar": (tarred(), "unpack"),
    "prose": ("Download the model first.\n", "not a model"),
    "noise": (np.random.RandomState(0).bytes(999), "not a model"),
    "utf-16": (TEXT.encode("utf-16"), "UTF-8"),
    "checkpoint index": (bytes(60) + bytes.fromhex("57fb808b247547db"), "checkpoint"),
    "deep text": ("node { " + "a { " * 100000, "line 1"),
    "missing node": ('node { name: "y" op: "Relu" input: "gone" }', "'y'.*'gone'"),
    "one name twice": ('node { name: "a" op: "NoOp" } node { name: "a" op: "NoOp" }', "two nodes.*'a'"),
    "cycle": (
        'node {name: "a" op: "Neg" input: "b"} node {name: "b" op: "Neg" input: "a"} '
        'node {name: "c" op: "Neg" input: "b"}',
        "its own output",
    ),
    "short constant": (
        'node { name: "c" op: "Const" attr { key: "value" value { tensor { dtype: DT_FLOAT '
        'tensor_shape { dim { size: 9 } } tensor_content: "abcd" } } } }',
        "'c'.*4 bytes",
    ),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_bad_files_name_the_file_and_the_cause(kind):
    content, words = BAD_FILES[kind]
    with pytest.raises(thaw.InputError, match=rf"model\.pb.*{words}"):
        load(content)


OTHER_FORMATS = {
    "Lite": b"\x1c\0\0\0TFL3\0\0",
    "OpenVINO": '<?xml version="1.0"?>\n<net name="m" version="7"><layers></layers></net>',
    "PyTorch": zipped("archive/data.pkl"),
    "pickle": pickle.dumps({"weight": 1}, 2),
}


@pytest.mark.parametrize("words", OTHER_FORMATS)
def test_other_formats_are_named(words):
    with pytest.raises(thaw.UnsupportedError, match=words):
        load(OTHER_FORMATS[words])


def test_damaged_bytes_never_crash():
    with new_graph() as graph:
        x = v1.placeholder(tf.float32, [2], "x")
        step = lambda i, y: (i + 1, tf.cond(y[0] > 0, lambda: y - 1, lambda: -y))  # noqa: E731
        tf.while_loop(lambda i, y: i < 3, step, [0, x])
    content = graph.as_graph_def().SerializeToString()
    random = np.random.RandomState(0)
    refusals = 0
    for _ in range(300):
        damaged = bytearray(content)
        damaged[random.randint(len(damaged))] ^= 1 << random.randint(7)
        try:
            load(bytes(damaged))
        except (thaw.InputError, thaw.UnsupportedError):
            refusals += 1
    assert refusals > 100


DTYPES = ["float16", bfloat16, "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16"]


@pytest.mark.parametrize("dtype", [*DTYPES, "uint32", "uint64", "bool", "complex64", "complex128"], ids=str)
def test_constants_in_every_encoding(dtype):
    values = np.array([3, 0, -2]).astype(dtype)
    graph_def = v1.GraphDef()
    tensors = {
        "whole": tf.make_tensor_proto(values),
        "repeated": tf.make_tensor_proto(values[2], shape=[2, 2]),
        "zeros": {"dtype": tf.as_dtype(dtype).as_datatype_enum, "tensor_shape": {"dim": [{"size": 2}]}},
    }
    for name, tensor in tensors.items():
        add_node(graph_def, name, "Const", value={"tensor": tensor})
    results = load(graph_def).run()
    assert_same(results["whole"], values)
    assert_same(results["repeated"], np.full((2, 2), values[2]))
    assert_same(results["zeros"], np.zeros(2, dtype))


def test_strings_packed_as_content():
    graph_def = v1.GraphDef()
    tensor = {"dtype": "DT_STRING", "tensor_shape": {"dim": [{"size": 2}]}, "tensor_content": b"\1\2abc"}
    add_node(graph_def, "c", "Const", value={"tensor": tensor})
    assert load(graph_def).run()["c"].tolist() == [b"a", b"bc"]


def test_a_long_chain_needs_no_deep_stack():
    nodes = [f'node {{ name: "n{i + 1}" op: "Identity" input: "n{i}" }}' for i in range(30000)]
    first = 'node { name: "n0" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }'
    assert load("".join([*reversed(nodes), first])).run(np.float32(4)) == {"n30000": 4}
