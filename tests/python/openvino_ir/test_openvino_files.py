"""IR files as OpenVINO and the old Model Optimizer wrote them, and as users damage them."""

import re
from pathlib import Path

import numpy as np
import openvino as ov
import pytest
import thaw
from numpy.testing import assert_allclose
from openvino import opset15 as op
from openvino_files import compiled, layer_types
from small_models import command, command_error, command_json

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

RANDOM = np.random.default_rng(0)
PICTURE = RANDOM.normal(size=(1, 3, 8, 8)).astype(np.float32)

# The form of 2020: no names on the ports, and every tensor in float16.
VERSION_10 = """<?xml version="1.0" ?>
<net name="old" version="10"><layers>
  <layer id="0" name="data" type="Parameter" version="opset1"><data element_type="f16" shape="1,4"/>
    <output><port id="0" precision="FP16"><dim>1</dim><dim>4</dim></port></output></layer>
  <layer id="7" name="scale" type="Const" version="opset1">
    <data element_type="f16" offset="1" shape="4" size="8"/>
    <output><port id="1" precision="FP16"/></output></layer>
  <layer id="2" name="axis" type="Const" version="opset1">
    <data element_type="i64" offset="9" shape="" size="8"/>
    <output><port id="1" precision="I64"/></output></layer>
  <layer id="4" name="halves" type="Split" version="opset1"><data num_splits="2"/>
    <input><port id="0"/><port id="1"/></input>
    <output><port id="2" precision="FP16"/><port id="3" precision="FP16"/></output></layer>
  <layer id="3" name="scaled" type="Multiply" version="opset1">
    <input><port id="0"/><port id="1"/></input><output><port id="2" precision="FP16"/></output></layer>
  <layer id="5" name="halves/sink_port_1" type="Result" version="opset1"><input><port id="0"/></input></layer>
</layers><edges>
  <edge from-layer="0" from-port="0" to-layer="3" to-port="0"/>
  <edge from-layer="7" from-port="1" to-layer="3" to-port="1"/>
  <edge from-layer="3" from-port="2" to-layer="4" to-port="0"/>
  <edge from-layer="2" from-port="1" to-layer="4" to-port="1"/>
  <edge from-layer="4" from-port="3" to-layer="5" to-port="0"/>
</edges><meta_data><MO_version value="2020.1"/></meta_data></net>"""


def named(layer, name):
    layer.friendly_name = name
    layer.output(0).set_names({f"{name}:0"})
    return layer


def save_cnn(is_compressed=False):
    random = np.random.default_rng(1)
    x = picture = named(op.parameter([1, 3, 8, 8]), "picture")
    for name, channels in [("first", 3), ("second", 16)]:
        weights = random.normal(size=(16, channels, 3, 3)).astype(np.float32) / 4
        x = op.convolution(x, weights, [1, 1], [1, 1], [1, 1], [1, 1])
        x = named(op.relu(op.add(x, random.normal(size=(1, 16, 1, 1)).astype(np.float32))), name)
    model = ov.Model([named(op.reduce_mean(x, [2, 3]), "scores")], [picture])
    ov.save_model(model, "m.xml", compress_to_fp16=is_compressed)
    return compiled("m.xml")([PICTURE])["scores:0"]


def write_old(text=VERSION_10):
    Path("m.xml").write_text(text)
    Path("m.bin").write_bytes(b"\0" + np.float16([1, 2, 3, 4]).tobytes() + np.int64(1).tobytes())


def scores(path, **options):
    return thaw.load(path, **options).run(PICTURE)["scores"]


@pytest.mark.parametrize("is_compressed", [False, True])
def test_a_cnn_runs_fused_and_channels_last(is_compressed):
    expected = save_cnn(is_compressed)
    assert ("Convert" in layer_types("m.xml")) == is_compressed
    assert_allclose(scores("m.xml"), expected, rtol=1e-4)
    ops = [layer["op"] for layer in command_json("bench", "m.xml", "--profile", "--seconds=0.01")["layers"]]
    assert ops.count("Transpose") == 1
    assert not {"Binary", "Unary", "Cast"} & set(ops)


def test_inspect_verify_and_plans():
    expected = save_cnn()
    report = command_json("inspect", "m.xml")
    assert (report["format"], report["op_counts"]["Convolution"]) == ("OpenVINO IR version 11", 2)
    np.save("picture.npy", PICTURE)
    command("verify", "m.xml", "picture.npy")
    command("convert", "m.xml", "-o", "m.thaw")
    assert_allclose(scores("m.thaw"), expected, rtol=1e-4)


def test_cuts_shapes_and_settings():
    expected = save_cnn()
    middle = thaw.load("m.xml", outputs=["first:0"]).run(PICTURE)["first"]
    assert_allclose(thaw.load("m.xml", inputs=["first"]).run(middle)["scores"], expected, rtol=1e-4)
    larger = thaw.load("m.xml", shape={"picture": [-1, 3, 9, 9]})
    assert larger.run(np.ones((2, 3, 9, 9), np.float32))["scores"].shape == (2, 16)
    fixed = thaw.load("m.xml", set={"picture": 1}).run({})["scores"]
    assert_allclose(fixed, thaw.load("m.xml").run(np.ones_like(PICTURE))["scores"], rtol=1e-5)
    assert "'second'" in command_error("inspect", "m.xml", "--outputs=secnod")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_another_name_encoding_and_line_end(encoding):
    expected = save_cnn()
    Path("my model.txt").write_text(Path("m.xml").read_text(), encoding, newline="\r\n")
    with pytest.raises(thaw.InputError, match=r"my model\.bin.*--weights"):
        thaw.load("my model.txt")
    assert_allclose(scores("my model.txt", weights="m.bin"), expected, rtol=1e-4)


def test_version_10_takes_float32_and_goes_by_layer_names():
    write_old()
    results = thaw.load("m.xml").run({"data": np.float32([[1, 1, 1e5, 0.1]])})
    assert list(results) == ["halves.1"]
    assert results["halves.1"].tolist() == np.float32([[3e5, 0.4]]).tolist()


def test_results_of_one_tensor_keep_their_own_names():
    x = named(op.parameter([2]), "x")
    y = op.relu(x)
    results = [op.result(y), op.result(y)]
    for result, name in zip(results, ["first", "twin"], strict=True):
        result.output(0).set_names({name})
    ov.save_model(ov.Model(results, [x]), "m.xml")
    assert list(thaw.load("m.xml").run(np.float32([-1, 2]))) == ["first", "twin"]
    assert thaw.load("m.xml", outputs=["twin"]).run(np.float32([-1, 2]))["twin"].tolist() == [0, 2]


def test_weights_of_4_bits():
    x = named(op.parameter([5]), "x")
    parts = [
        op.convert(op.constant([1, 2, 7, 0, last], kind), "f32")
        for kind, last in [(ov.Type.u4, 15), (ov.Type.i4, -8)]
    ]
    ov.save_model(ov.Model([named(x * parts[0] + parts[1], "y")], [x]), "m.xml")
    assert thaw.load("m.xml").run(np.float32([1, 1, 1, 1, 2]))["y"].tolist() == [2, 4, 14, 0, 22]


@pytest.mark.parametrize("version", [2, 7, 12])
def test_other_versions_are_named(version):
    write_old(VERSION_10.replace('version="10"', f'version="{version}"'))
    assert re.search(f"version {version}.*original model", command_error("inspect", "m.xml", status=3))


def test_all_that_is_unsupported_is_listed():
    write_old(VERSION_10.replace('"Multiply"', '"Proposal"').replace('"Split"', '"Acme"'))
    with pytest.raises(thaw.UnsupportedError, match=r"(?s)Proposal at 'scaled'.*Acme at 'halves'"):
        thaw.load("m.xml")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('offset="9"', 'offset="10"', "not inside"),
        ('offset="9"', 'offset="-1"', "not inside"),
        ('offset="9"', 'offset="9223372036854775807"', "not inside"),
        ('shape="4"', 'shape="5"', "needs 10"),
        ('shape="4"', 'shape="four"', "should be a number"),
        ('from-layer="7"', 'from-layer="8"', "no layer with the id 8"),
        ('from-layer="7" from-port="1"', 'from-layer="7" from-port="0"', "port that 'scale' lacks"),
        ('from-layer="7" from-port="1"', 'from-layer="4" from-port="2"', "depends on itself"),
        ('to-layer="3" to-port="1"', 'to-layer="3" to-port="5"', "no edge leads to input 1"),
        ('id="7"', 'id="0"', "another has its id"),
        ("</edges>", "", "damaged or cut short at line"),
    ],
)
def test_damage_is_named(old, new, words):
    write_old(VERSION_10.replace(old, new))
    with pytest.raises(thaw.InputError, match=words):
        thaw.load("m.xml")


def test_changed_numbers_never_crash():
    save_cnn()
    text = Path("m.xml").read_text()
    numbers = list(re.finditer(r'(?<=[", ])\d+(?=[",])', text))
    refusals = 0
    for number in numbers:
        value = RANDOM.choice(["0", "-1", "3", "4294967296", "9223372036854775807", ""])
        Path("m.xml").write_text(text[: number.start()] + value + text[number.end() :])
        try:
            scores("m.xml")
        except (thaw.InputError, thaw.UnsupportedError):
            refusals += 1
    assert refusals > len(numbers) / 2
