"""What is too large or too deep gets a refusal that names the limit, and what is only long loads."""

import json
import runpy
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
import small_models
import tensorflow as tf
import thaw
from onnx import TensorProto, helper
from small_models import DATA, command, command_error, v1, write_graph

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

CHAINS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/chains.py"))
field = CHAINS["field"]


def refusal(content):
    Path("model").write_bytes(content.encode() if isinstance(content, str) else content)
    return command_error("inspect", "model")


def test_rank(tmp_path):
    model = small_models.identity(tmp_path, shape=[1] * 13)
    assert "the limit is 12" in command_error("inspect", model, status=3)


def test_a_tensor_larger_than_the_machine():
    model = write_graph(Path("model.pb"), lambda: tf.fill([1 << 24] * 2, v1.placeholder(tf.float32, [], "x")))
    with pytest.raises(thaw.InputError, match="this machine has"):
        thaw.load(model).run(np.float32(1))


def test_an_archive_of_arrays_that_unpacks_too_far(tmp_path):
    with zipfile.ZipFile("x.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("x.npy", "y.npy"):
            archive.writestr(name, "")
            archive.getinfo(name).file_size = 600 << 20
    assert "unpacks to more than 1 GiB" in command_error("run", small_models.identity(tmp_path), "x.npz")


@pytest.mark.parametrize(
    ("count", "extra_fields", "words"),
    [(100, 0, "more bytes than it has"), (200, 16383, "list of members is larger than the limit of 8 MiB")],
)
def test_an_archive_whose_members_share_their_bytes(tmp_path, count, extra_fields, words):
    with zipfile.ZipFile("x.npz", "w") as archive:
        member = zipfile.ZipInfo("x.npy")
        member.extra = b"\x99\x99\0\0" * extra_fields
        archive.writestr(member, bytes(1000))
        archive.filelist *= count
    assert words in command_error("run", small_models.identity(tmp_path), "x.npz")


def png_chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def write_png(name, *chunks):
    Path(name).write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks) + png_chunk(b"IEND", b""))


@pytest.mark.parametrize("is_interlaced", [False, True])
def test_a_png_with_more_than_its_pixels(is_interlaced):
    def run(surplus=0, profiles=0, status=0):
        write_png(
            "x.png",
            png_chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, is_interlaced)),
            png_chunk(b"iCCP", b"name\0\0" + zlib.compress(bytes(200))) * profiles,
            png_chunk(b"IDAT", zlib.compress(bytes(2 + surplus), 0)),
        )
        return command("run", DATA / "shapes.pb", "--preprocess=tf", "x.png", status=status)

    assert run(surplus=60_000, profiles=4).stdout == run().stdout
    assert "64 KiB of pixels after its last row" in run(surplus=100_000, status=2).stderr
    assert "more than 4 colour profiles" in run(profiles=5, status=2).stderr


def test_a_picture_of_too_many_pixels(tmp_path):
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", 20_000, 20_000, 8, 2, 0, 0, 0))
    write_png("big.png", header, png_chunk(b"IDAT", b""))
    model = small_models.identity(tmp_path, tf.uint8, [1, None, None, 3])
    assert "the limit is 178 million pixels" in command_error("run", model, "big.png")


@pytest.mark.parametrize("is_text", [False, True])
def test_nested_protobuf(is_text):
    attribute = b""
    for _ in range(1000):
        attribute = field(1, "f") + field(2, field(10, field(1, "f") + field(2, attribute)))
    binary = field(1, field(1, "x") + field(2, "NoOp") + field(5, attribute))
    text = 'node { name: "x" op: "NoOp" ' + "attr { value { func { " * 100_000
    assert "100" in refusal(text if is_text else binary)


@pytest.mark.parametrize(("depth", "calls"), [(100, 1), pytest.param(40, 2, marks=pytest.mark.thorough)])
def test_onnx_functions_that_nest_or_multiply(depth, calls):
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]

    def body(level):
        if level == depth:
            return [helper.make_node("Identity", ["x"], ["y"])]
        names = ["x", "y"] if calls == 1 else ["x", "between", "y"]
        return [
            helper.make_node(f"f{level + 1}", [names[i]], [names[i + 1]], domain="local")
            for i in range(calls)
        ]

    functions = [
        helper.make_function("local", f"f{i}", ["x"], ["y"], body(i), opsets) for i in range(1, depth + 1)
    ]
    x, y = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, [1])] for name in "xy")
    model = helper.make_model(
        helper.make_graph(body(0), "g", x, y), opset_imports=opsets, functions=functions
    )
    assert "nest more than 64 deep, or come to more than" in refusal(model.SerializeToString())


def test_nested_openvino_bodies():
    flag = '<layer id="0" name="x" type="Parameter" version="opset1"><data element_type="boolean" shape=""/>'
    start = f'<layers>{flag}<output><port id="0"/></output></layer>'
    start += '<layer id="1" name="y" type="If" version="opset8">'
    start += '<input><port id="0"/></input><output><port id="1" precision="BOOL"/></output>'
    for branch in ("then", "else"):
        start += f'<{branch}_port_map><input external_port_id="0" internal_layer_id="0"/>'
        start += f'<output external_port_id="0" internal_layer_id="2"/></{branch}_port_map>'
    result = (
        '<layer id="2" name="r" type="Result" version="opset1"><input><port id="0"/></input></layer></layers>'
    )
    edge = '<edge from-layer="{}" from-port="{}" to-layer="{}" to-port="0"/>'.format
    end = f"</layer>{result}<edges>{edge(0, 0, 1)}{edge(1, 1, 2)}</edges>"
    leaf = f'<layers>{flag}<output><port id="0"/></output></layer>{result}<edges>{edge(0, 0, 2)}</edges>'
    body = f"{start}<else_body>{leaf}</else_body><then_body>" * 2000 + leaf + f"</then_body>{end}" * 2000
    assert "more than 32 deep" in refusal(f'<net name="deep" version="11">{body}</net>')


@pytest.mark.thorough
def test_keras_models_that_call_their_inner_model_twice():
    layer = {"class_name": "Activation", "config": {"name": "inner", "activation": "linear"}}
    x = {"class_name": "InputLayer", "name": "x", "config": {"name": "x", "batch_input_shape": [1]}}
    for _ in range(25):
        first = int(layer["class_name"] == "Model")  # a model's own input counts as its first call
        inner = {**layer, "name": "inner", "inbound_nodes": [[["x", 0, 0, {}]], [["inner", first, 0, {}]]]}
        ends = {"input_layers": [["x", 0, 0]], "output_layers": [["inner", first + 1, 0]]}
        layers = [{**x, "inbound_nodes": []}, inner]
        layer = {"class_name": "Model", "config": {"name": "inner", "layers": layers, **ends}}
    assert "more than 500000 layers" in refusal(json.dumps({**layer, "keras_version": "2.2.4"}))


# `measure` fails unless each command succeeds, on a small stack.
@pytest.mark.thorough
@pytest.mark.parametrize("link", CHAINS["LINKS"])
def test_long_chains_of_every_kind(link, tmp_path):
    assert CHAINS["measure"](link, "reversed", 5000, tmp_path)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "form", ["function", "thaw", "onnx", "xml", "pb", "page", "verify", "keras", "sequential"]
)
def test_long_chains_in_every_format(form, tmp_path):
    assert CHAINS["measure"]("elementwise", form, 5000, tmp_path)


@pytest.mark.parametrize("form", ["sorted", "reversed"])
def test_a_constant_that_every_node_reads(form):
    Path("model.pb").write_bytes(CHAINS["tensorflow_file"]("ones", 1002, form))
    assert (thaw.load("model.pb").run(np.zeros([1, 2, 2, 2], np.float32))["y"] == 1000).all()
