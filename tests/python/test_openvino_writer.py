"""`thaw convert -o MODEL.xml` and `Model.save`, with OpenVINO and Thaw as the readers."""

from pathlib import Path
from xml.etree import ElementTree

import detectors
import numpy as np
import openvino
import pytest
import small_models
import tensorflow as tf
import test_onnx_writer
import thaw
from graphs import load, new_graph, v1
from numpy.testing import assert_allclose
from openvino_files import CORE, compiled, layer_types
from oracle import assert_same, floats
from small_models import command, command_error, command_json

pytestmark = pytest.mark.usefixtures("in_scratch_folder")
cnn = test_onnx_writer.cnn


def check_written(model, *all_feeds, tolerance=1e-4):
    model.save("m.xml")
    for run in (compiled("m.xml"), thaw.load("m.xml").run):
        for feeds in all_feeds:
            results, expected = run(feeds), model.run(feeds)
            assert list(results) == list(expected)
            for name, array in expected.items():
                assert_same(results[name], array, tolerance if array.dtype.kind == "f" else None, name)


def function(build, *inputs):
    """A model from x0, x1, ... of these types and shapes to y0, y1, ..."""
    with new_graph() as graph:
        results = build(*(v1.placeholder(*spec, f"x{i}") for i, spec in enumerate(inputs)))
        names = [tf.identity(result, f"y{i}").op.name for i, result in enumerate(tf.nest.flatten(results))]
    return load(graph, outputs=names)


def test_a_cnn_has_one_transpose_and_keeps_its_open_dimensions(cnn):
    check_written(thaw.load(cnn), *({"picture": floats(*shape, 3)} for shape in [(1, 16, 16), (2, 21, 30)]))
    assert layer_types("m.xml").count("Transpose") == 1
    assert str(CORE.read_model("m.xml").input().partial_shape) == "[?,?,?,3]"


def test_layout_nchw_leaves_no_transpose(cnn):
    assert "Checked" in command("convert", cnn, "-o", "m.xml", "--layout", "nchw").stdout
    assert "Transpose" not in layer_types("m.xml")
    picture = floats(1, 12, 18, 3)
    results = compiled("m.xml")({"picture": picture.transpose(0, 3, 1, 2)})
    assert_same(results["scores"], thaw.load(cnn).run(picture)["scores"], 1e-4)


def test_fp16_compresses_the_weights_and_keeps_the_types(cnn):
    command("convert", cnn, "-o", "whole.xml", "--no-check")
    command("convert", cnn, "-o", "half.xml", "--precision=fp16")
    assert Path("half.bin").stat().st_size < 0.75 * Path("whole.bin").stat().st_size
    marks = [name for layer in CORE.read_model("half.xml").get_ops() for name in layer.rt_info]
    assert any(name.startswith("decompression") for name in marks)
    feeds = {"picture": floats(1, 16, 16, 3)}
    assert_same(compiled("half.xml")(feeds)["scores"], thaw.load(cnn).run(feeds)["scores"], 5e-3)


def test_convert_and_save_give_the_same_bytes(cnn, tmp_path):
    for threads in (1, 2):
        command("convert", cnn, "-o", f"{threads}.XML", f"--threads={threads}", "--no-check")
    thaw.load(cnn).save("saved.xml")
    assert len(list(tmp_path.iterdir())) == 6
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 2


@pytest.mark.parametrize("functional", [False, True])
def test_loops_branches_and_lists(functional):
    def step(i, rows, ragged, a, b):
        row = tf.cond(i % 2 > 0, lambda: x[i] * 2, lambda: -x[i])
        return i + 1, rows.write(i, row), ragged.write(i, x[: i + 1]), b, a + 1

    with new_graph(functional) as graph:
        x = v1.placeholder(tf.float32, [None, None], "x")
        count = tf.shape(x)[0]
        rows = tf.TensorArray(tf.float32, count)
        ragged = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False, element_shape=[None] * 2)
        _, rows, ragged, a, _ = tf.while_loop(lambda i, *_: i < count, step, [0, rows, ragged, x, -x])
        tf.identity(rows.stack(), "rows")
        tf.identity(ragged.concat(), "joined")
        tf.identity(a, "swapped")
        tf.identity(tf.switch_case(count - 2, [lambda: x, lambda: x + 1, lambda: x * x]), "chosen")
    model = load(graph, outputs=["rows", "joined", "swapped", "chosen"])
    check_written(model, *({"x": floats(count, 3)} for count in (1, 2, 5, 3)))
    assert {"Loop", "If"} <= set(layer_types("m.xml"))


@pytest.mark.parametrize("shape", [[2], [None]])
def test_loops_that_take_no_step_or_swap_their_values(shape):
    def build(x, count):
        return tf.while_loop(lambda i, *_: i < count, lambda i, a, b: (i + 1, b, a + b), [0, x, x * 2])

    model = function(build, (tf.float32, shape), (tf.int32, []))
    check_written(model, *({"x0": floats(2), "x1": np.array(count, np.int32)} for count in (0, 3, 0, 1)))


def test_repeated_outputs_and_inputs_as_outputs():
    with new_graph() as graph:
        y = v1.placeholder(tf.float32, [2], "x") * 2
        tf.identity(y, "b")
        tf.identity(y, "a")
        tf.constant([1, 2], name="fixed")
    check_written(load(graph, outputs=["b", "a", "x", "fixed"]), {"x": floats(2)})


def test_a_default_is_a_constant_to_openvino_and_a_default_to_thaw():
    with new_graph() as graph:
        tf.multiply(v1.placeholder(tf.float32, [2], "x"), v1.placeholder_with_default(3.0, [], "scale"), "y")
    check_written(load(graph), {"x": floats(2)})
    assert len(CORE.read_model("m.xml").inputs) == 1
    assert thaw.load("m.xml").run({"x": [1, 2], "scale": 2})["y"].tolist() == [2, 4]
    check_written(load(graph, inputs=["x", "scale"]), {"x": floats(2), "scale": floats()})


def test_a_default_is_frozen_if_only_another_value_is_an_obstacle():
    with new_graph() as graph:
        x = v1.placeholder(tf.float32, [2], "x")
        is_noisy = v1.placeholder_with_default(False, [], "is_noisy")
        tf.identity(tf.cond(is_noisy, lambda: x + tf.random.uniform([2], seed=1), lambda: -x), "y")
    check_written(load(graph), {"x": floats(2)})
    assert [spec.name for spec in thaw.load("m.xml").inputs] == ["x"]


def test_an_open_rank_is_that_of_the_first_convolution():
    model = function(lambda x: tf.nn.conv2d(x - 1, floats(2, 2, 3, 4), 1, "SAME"), (tf.float32, None))
    check_written(model, {"x0": floats(1, 4, 5, 3)})


def test_names_stay_text():
    name = 'a,b <c d="e"/> & é\\'
    x = openvino.opset15.parameter([2], name="x")
    y = openvino.opset15.relu(x, name=name)
    y.output(0).set_names({name})
    openvino.save_model(openvino.Model([y], [x]), "source.xml")
    check_written(thaw.load("source.xml"), {"x": floats(2)})
    assert CORE.read_model("m.xml").output().names == {name}


def test_ties_keep_their_order_and_an_overlap_at_the_threshold_stays():
    def build(boxes, scores):
        kept = tf.image.non_max_suppression(boxes, scores, 50, 0.5)
        return tf.math.top_k(scores, 20).indices, kept, tf.argmax(scores)

    model = function(build, (tf.float32, [None, 4]), (tf.float32, [None]))
    check_written(model, {"x0": floats(300, 4).round(), "x1": floats(300).round()})


def test_divisions_are_exact_where_that_shows():
    model = function(
        lambda a, b: (a // b, a % b, tf.truncatediv(a, b)), (tf.int32, [None]), (tf.int32, [None])
    )
    random = np.random.default_rng(0)
    a = random.integers(-(2**31) + 1, 2**31, 3000, np.int32)
    b = (random.integers(1, 2 ** random.integers(1, 32, 3000)) * random.choice([-1, 1], 3000)).astype(
        np.int32
    )
    check_written(model, {"x0": a, "x1": b}, {"x0": a // b * b, "x1": b})
    whole = np.arange(1, 200, dtype=np.float32)
    model = function(
        lambda a, b: (a // b, tf.cast(a / 41, tf.int32)), (tf.float32, [None]), (tf.float32, [None])
    )
    check_written(model, {"x0": 41 * whole, "x1": whole}, tolerance=0)


def test_large_integers_pass_a_select_and_an_lrn_keeps_its_bias():
    def build(is_first, a, x):
        return tf.where(is_first, a, -a), tf.nn.local_response_normalization(x, 1, 1.7, 0.4, 0.6)

    model = function(build, (tf.bool, [2]), (tf.int32, [2]), (tf.float32, [1, 2, 2, 4]))
    check_written(
        model, {"x0": np.array([True, False]), "x1": np.int32([2**30 + 1] * 2), "x2": floats(1, 2, 2, 4)}
    )


def test_a_mean_of_integers_is_cut_and_an_empty_scatter_loads():
    def build(x, rows, updates):
        return tf.reduce_mean(x, 1), tf.scatter_nd(rows, updates, [3, 2])

    model = function(build, (tf.int8, [2, 4]), (tf.int32, [0, 1]), (tf.float32, [0, 2]))
    x = np.int8([[3, 4, 4, 4], [-3, -4, -4, -4]])
    check_written(model, {"x0": x, "x1": np.zeros((0, 1), np.int32), "x2": floats(0, 2)})


@pytest.mark.parametrize("shape", [[3, 8], [None, None]])
def test_large_integers_are_reduced_multiplied_and_padded_exactly(shape):
    def build(x):
        reduced = [f(x, 1) for f in (tf.reduce_sum, tf.reduce_prod, tf.reduce_max, tf.reduce_min)]
        padded = tf.pad(x, [[1, 0], [0, 1]], constant_values=2**30 + 3)
        return reduced, tf.reduce_sum(x, keepdims=True), tf.matmul(x, x, transpose_b=True), padded

    x = np.random.default_rng(0).integers(0, 9, (3, 8), np.int32) + np.int32([[2**30], [-(2**30) - 4], [0]])
    check_written(function(build, (tf.int32, shape)), {"x0": x})


def test_an_empty_cache_keeps_its_open_batch():
    def build(x):
        cache = tf.transpose(tf.zeros([tf.shape(x)[0], 0, 4, 8]), [0, 2, 1, 3])
        return tf.tile(tf.expand_dims(cache, 1), [1, 4, 1, 1, 1])

    check_written(function(build, (tf.float32, [None])), {"x0": floats(3)})


def test_the_sum_of_a_picture_is_exact():
    model = function(lambda x: tf.reduce_sum(tf.cast(x, tf.int32)), (tf.uint8, [None]))
    check_written(model, {"x0": np.full(200001, 255, np.uint8)})


@pytest.mark.thorough
def test_nothing_is_selected_from_no_boxes_and_for_a_count_of_0():
    def build(boxes, scores, threshold, x, count):
        kept = tf.image.non_max_suppression(boxes, scores, 5, threshold, threshold)
        return kept, tuple(tf.math.top_k(x, count)), tuple(tf.math.top_k(x, 0))

    types = [(tf.float32, shape) for shape in ([0, 4], [0], [], [None, None])]
    feeds = {"x0": floats(0, 4), "x1": floats(0), "x2": np.array(0.5, np.float32), "x3": floats(3, 40)}
    model = function(build, *types, (tf.int32, []))
    check_written(model, *(feeds | {"x4": np.array(count, np.int32)} for count in (0, 40, 0, 1)))


@pytest.mark.thorough
def test_draws_are_independent_and_differ_between_loads():
    def build(x):
        return [x + draw([4000]) for draw in (tf.random.uniform, tf.random.uniform, tf.random.normal)]

    function(build, (tf.float32, [])).save("m.xml")
    draws = [list(compiled("m.xml")({"x0": np.zeros((), np.float32)}).values()) for _ in range(2)]
    first, _, normal = draws[0]
    assert 0 <= first.min() < first.max() < 1
    assert_allclose([first.mean(), normal.mean(), normal.std()], [0.5, 0, 1], atol=0.1)
    assert_allclose(np.corrcoef([*draws[0], *draws[1]]), np.eye(6), atol=0.1)


@pytest.mark.thorough
def test_int8_is_fake_quantize():
    path, model = test_onnx_writer.int8_cnn()
    model.save("m.xml")
    assert "FakeQuantize" in layer_types("m.xml")
    assert Path("m.bin").stat().st_size < path.stat().st_size / 3
    feeds = {"x": floats(2, 8, 8, 32)}
    expected = model.run(feeds)["y"]
    for run in (compiled("m.xml"), thaw.load("m.xml").run):
        assert_allclose(run(feeds)["y"], expected, atol=0.02 * np.abs(expected).max())


@pytest.mark.thorough
def test_fp16_spares_the_weights_that_it_would_spoil():
    faint = floats(40, 40)
    faint[:, 0] *= 1e-8
    tables = [np.arange(4096, dtype=np.float32).reshape(-1, 8), floats(512, 4) * 500]

    def build():
        rows = v1.placeholder(tf.int32, [2], "rows")
        tf.identity((v1.placeholder(tf.float32, [1, 40], "x") @ faint)[:, 0], "faint")
        for name, table in zip(["numbers", "anchors"], tables, strict=True):
            tf.identity(tf.gather(table, rows), name)

    small_models.write_graph(Path("m.pb"), build)
    command("convert", "m.pb", "-o", "m.xml", "--precision=fp16")
    feeds = {"rows": np.int32([3, 511]), "x": floats(1, 40)}
    results = compiled("m.xml")(feeds)
    for name, array in thaw.load("m.pb").run(feeds).items():
        assert_allclose(results[name], array, rtol=2e-5)


def test_narrow_integers_wrap():
    model = function(lambda x: (x * x + 100, tf.cast(tf.cast(x, tf.int32) * 3, tf.int8)), (tf.uint8, [None]))
    check_written(model, {"x0": np.arange(256, dtype=np.uint8)})


def test_open_sizes_get_past_openvinos_own_rewrites():
    def build(cell, x, row):
        joined = tf.concat([tf.tile(cell, [1, 4, 5, 1]), x], 3)
        return tf.nn.conv2d(joined, floats(1, 1, 5, 4), 1, "SAME"), tf.zeros_like(row) + tf.reduce_sum(x)

    model = function(
        build, (tf.float32, [None, 1, 1, 2]), (tf.float32, [None, 4, 5, 3]), (tf.float32, [None])
    )
    check_written(model, {"x0": floats(2, 1, 1, 2), "x1": floats(2, 4, 5, 3), "x2": floats(0)})


@pytest.mark.parametrize(
    ("dtype", "build", "words"),
    [
        (tf.float64, tf.exp, "float64"),
        (tf.int64, lambda x: x + 1, "32 bits"),
        (tf.int64, lambda x: tf.cast(x % 7, tf.int32), "32 bits"),
        (tf.int32, lambda x: tf.cast(x, tf.int64) * 100000, "32 bits"),
        (tf.int64, lambda x: tf.raw_ops.PopulationCount(x=x), "32 bits"),
        (tf.int32, tf.reduce_mean, "32 bits"),
        (tf.string, tf.identity, "string"),
    ],
)
def test_numbers_that_openvino_would_change_are_refused(dtype, build, words, tmp_path):
    with pytest.raises(thaw.UnsupportedError, match=words):
        function(build, (dtype, [2])).save("m.xml")
    assert not list(tmp_path.iterdir())


def test_int64_serves_as_an_index():
    model = function(lambda ids: (tf.gather(floats(9, 2), ids), tf.argmax(ids), ids > 0), (tf.int64, [None]))
    check_written(model, {"x0": np.int64([3, 0, 8])})


@pytest.mark.filterwarnings("ignore:.*(anchors|recipe)")
@pytest.mark.parametrize("form", ["boxes", "table"])
def test_detections(form, tmp_path):
    path = detectors.retinanet(tmp_path / "heads.pb")
    command("convert", path, "-o", "m.xml", "--detections", form)
    model = thaw.load(path, detections=form)
    feeds = {model.inputs[0].name: floats(1, 70, 90, 3)}
    results, expected = compiled("m.xml")(feeds), model.run(feeds)
    assert list(results) == list(expected)
    for name, array in expected.items():
        # Further down, the last bit of a score can decide the order.
        assert results[name].shape == array.shape
        assert_allclose(results[name].squeeze()[:20], array.squeeze()[:20], rtol=1e-3, atol=1e-3)
    picture = np.random.default_rng(0).integers(0, 256, (70, 90, 3), np.uint8)
    found, wanted = (thaw.load(source, resize="none").detect(picture)[0] for source in ("m.xml", path))
    assert_allclose(found.box, wanted.box, atol=0.01)


def test_the_recipe_is_kept_even_if_openvino_saves_the_model_again(cnn, tmp_path):
    command(
        "convert", cnn, "-o", "m.xml", "--no-check", "--preprocess=unit", "--channels=bgr", "--mean=0.5,0,1"
    )
    assert CORE.read_model("m.xml").get_rt_info(["thaw", "channels"]).astype(str) == "bgr"
    openvino.save_model(CORE.read_model("m.xml"), "again.xml")
    command(
        "convert", cnn, "-o", "m.thaw", "--no-check", "--preprocess=unit", "--channels=bgr", "--mean=0.5,0,1"
    )
    recipe = command_json("inspect", "m.thaw")["recipe"]
    for name in ("m.xml", "again.xml"):
        assert command_json("inspect", name)["recipe"] == recipe
    command("convert", detectors.retinanet(tmp_path / "heads.pb"), "-o", "heads.xml", "--no-check")
    notes = {note.tag: note.get("value") for note in ElementTree.parse("heads.xml").find("rt_info/thaw")}
    assert notes.items() >= {"preprocess": "caffe", "channels": "bgr", "resize": "800:1333"}.items()


def test_all_that_cannot_be_written_is_listed_and_the_old_files_stay(tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [2, 2], "x")
        tf.linalg.cholesky(x, name="factor")
        tf.strings.as_string(x, name="text")
        tf.random.uniform([2], seed=1, name="drawn") + x

    for name in ("m.xml", "m.bin"):
        Path(name).write_text("earlier")
    small_models.write_graph(tmp_path / "odd.pb", build)
    message = command_error("convert", "odd.pb", "-o", "m.xml", status=3)
    assert all(name in message for name in ("'factor'", "'text'", "'drawn/RandomUniform'"))
    assert Path("m.xml").read_text() == Path("m.bin").read_text() == "earlier"


@pytest.mark.parametrize(("blocked", "other"), [("m.xml", "m.bin"), ("m.bin", "m.xml")])
def test_both_files_or_neither(blocked, other, tmp_path):
    Path(blocked).mkdir()
    assert blocked in command_error("convert", small_models.arithmetic(tmp_path), "-o", "m.xml")
    assert not Path(other).exists()


def test_a_dropped_assertion_is_warned_of():
    def checked(x):
        with tf.control_dependencies([tf.raw_ops.Assert(condition=x[0] > 0, data=[x])]):
            return x * 2

    with pytest.warns(Warning, match="assertions are left out"):
        function(checked, (tf.float32, [2])).save("m.xml")
