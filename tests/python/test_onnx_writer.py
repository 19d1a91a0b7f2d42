"""`thaw convert -o MODEL.onnx` and `Model.save`, with ONNX Runtime as the reader."""

from pathlib import Path

import detectors
import keras
import numpy as np
import onnx
import pytest
import small_models
import tensorflow as tf
import thaw
from graphs import load, new_graph, v1
from numpy.testing import assert_allclose
from onnx_files import op_types, run_onnx
from oracle import assert_same, floats
from small_models import command, command_error

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def check_written(model, *all_feeds, **options):
    model.save("m.onnx", **options)
    onnx.checker.check_model("m.onnx", full_check=True)
    for feeds in all_feeds:
        results, expected = run_onnx("m.onnx", feeds), model.run(feeds)
        assert list(results) == list(expected)
        for name, array in expected.items():
            assert_same(results[name], array, 1e-4 if array.dtype.kind == "f" else None, name)


@pytest.fixture(scope="module")
def cnn(tmp_path_factory):
    layers = keras.layers
    keras.utils.set_random_seed(0)
    picture = keras.Input((None, None, 3), name="picture")
    x = layers.Conv2D(32, 3, 2, "same")(layers.Rescaling(2, -1)(picture))
    x = layers.BatchNormalization(gamma_initializer="uniform", beta_initializer="uniform")(x)
    x = layers.MaxPool2D(3, 2)(layers.ZeroPadding2D(1)(x))
    y = layers.ReLU(6)(layers.DepthwiseConv2D(3, padding="same")(x))
    gate = layers.Dense(32, "sigmoid")(layers.GlobalAveragePooling2D()(y))
    x = layers.Concatenate()([x, x + y * layers.Reshape((1, 1, 32))(gate)])
    x = layers.Conv2DTranspose(16, 3, 2, "same")(layers.UpSampling2D()(x))
    path = tmp_path_factory.mktemp("cnn") / "cnn.keras"
    keras.Model(picture, layers.Dense(5, name="scores")(layers.GlobalAveragePooling2D()(x))).save(path)
    return path


@pytest.mark.parametrize("opset", [None, 11, 13, 23])
def test_a_cnn_has_one_transpose_and_keeps_its_open_dimensions(cnn, opset):
    feeds = [{"picture": floats(*shape, 3)} for shape in [(1, 16, 16), (2, 21, 30)]]
    check_written(thaw.load(cnn), *feeds, opset=opset)
    assert op_types("m.onnx").count("Transpose") == 1
    written = onnx.load("m.onnx")
    assert written.opset_import[0].version == (opset or 18)
    dims = written.graph.input[0].type.tensor_type.shape.dim
    assert [dim.dim_value for dim in dims] == [0, 0, 0, 3]
    assert len({dim.dim_param for dim in dims[:3]}) == 3


def test_layout_nchw_leaves_no_transpose(cnn):
    command("convert", cnn, "-o", "m.onnx", "--layout", "NCHW")
    assert "Transpose" not in op_types("m.onnx")
    picture = floats(1, 12, 18, 3)
    results = run_onnx("m.onnx", {"picture": picture.transpose(0, 3, 1, 2).copy()})
    assert_same(results["scores"], thaw.load(cnn).run(picture)["scores"], 1e-4)


def test_fp16_halves_the_weights_and_keeps_the_types(cnn):
    command("convert", cnn, "-o", "whole.onnx", "--no-check")
    command("convert", cnn, "-o", "half.onnx", "--precision=fp16")
    assert Path("half.onnx").stat().st_size < 0.75 * Path("whole.onnx").stat().st_size
    feeds = {"picture": floats(1, 16, 16, 3)}
    assert_same(run_onnx("half.onnx", feeds)["scores"], run_onnx("whole.onnx", feeds)["scores"], 5e-3)


def int8_cnn():
    """Its file, in the working folder, and the calibrated model."""

    def build():
        x = v1.placeholder(tf.float32, [None, 8, 8, 32], "x")
        x = tf.nn.relu(tf.nn.conv2d(x, floats(3, 3, 32, 64) / 16, 1, "SAME") + floats(64))
        x = x + tf.nn.depthwise_conv2d(x, floats(3, 3, 64, 1) / 3, [1] * 4, "SAME")
        tf.matmul(tf.reshape(tf.nn.max_pool2d(x, 2, 2, "VALID"), [-1, 1024]), floats(1024, 64), name="y")

    path = small_models.write_graph(Path("model.pb"), build)
    np.savez("samples.npz", x=floats(8, 8, 8, 32))
    return path, thaw.load(path, precision="int8", calibrate="samples.npz")


@pytest.mark.parametrize("opset", [13, 23])
def test_int8_is_quantize_and_dequantize(opset):
    path, model = int8_cnn()
    model.save("m.onnx", opset=opset)
    onnx.checker.check_model("m.onnx", full_check=True)
    assert {"QuantizeLinear", "DequantizeLinear"} <= set(op_types("m.onnx"))
    assert Path("m.onnx").stat().st_size < path.stat().st_size / 3
    feeds = {"x": floats(2, 8, 8, 32)}
    expected = model.run(feeds)["y"]
    for results in (run_onnx("m.onnx", feeds), thaw.load("m.onnx").run(feeds)):
        assert_allclose(results["y"], expected, atol=0.02 * np.abs(expected).max())


def test_convert_and_save_give_the_same_bytes(cnn, tmp_path):
    for threads in (1, 2):
        command("convert", cnn, "-o", f"{threads}.ONNX", f"--threads={threads}", "--no-check")
    thaw.load(cnn).save("saved.onnx")
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1


@pytest.mark.parametrize("functional", [False, True])
def test_loops_branches_and_lists(functional):
    def step(i, rows, ragged):
        row = tf.cond(i % 2 > 0, lambda: x[i] * 2, lambda: -x[i])
        return i + 1, rows.write(i, row), ragged.write(i, x[: i + 1])

    with new_graph(functional) as graph:
        x = v1.placeholder(tf.float32, [None, None], "x")
        count = tf.shape(x)[0]
        rows = tf.TensorArray(tf.float32, count)
        ragged = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False, element_shape=[None] * 2)
        _, rows, ragged = tf.while_loop(lambda i, *_: i < count, step, [0, rows, ragged])
        tf.identity(rows.stack(), "rows")
        tf.identity(ragged.concat(), "joined")
        tf.identity(ragged.read(0), "first")
        branches = [lambda: x, lambda: x + 1, lambda: x * x]
        tf.identity(tf.switch_case(count - 2, branches), "chosen")
    model = load(graph, outputs=["rows", "joined", "first", "chosen"])
    check_written(model, *({"x": floats(count, 3)} for count in (1, 2, 3, 5)))
    assert {"Loop", "If"} <= set(op_types("m.onnx"))


def test_defaults_repeated_outputs_and_inputs_as_outputs():
    with new_graph() as graph:
        x = v1.placeholder(tf.float32, [2], "x")
        y = x * v1.placeholder_with_default(3.0, [], "scale")
        tf.identity(y, "b")
        tf.identity(y, "a")
        tf.constant([1, 2], name="fixed")
    model = load(graph, inputs=["x", "scale"], outputs=["b", "a", "x", "fixed"])
    check_written(model, {"x": floats(2), "scale": floats()})
    with new_graph() as graph:
        tf.multiply(v1.placeholder(tf.float32, [2], "x"), v1.placeholder_with_default(3.0, [], "scale"), "y")
    check_written(load(graph), {"x": floats(2)}, {"x": floats(2), "scale": floats()})
    for feeds, expected in [({"x": [1, 2]}, [3, 6]), ({"x": [1, 2], "scale": 2}, [2, 4])]:
        assert thaw.load("m.onnx").run(feeds)["y"].tolist() == expected


def test_ties_keep_their_order():
    with new_graph() as graph:
        scores = v1.placeholder(tf.float32, [None], "scores")
        boxes = v1.placeholder(tf.float32, [None, 4], "boxes")
        tf.identity(tf.math.top_k(scores, 20).indices, "best")
        tf.identity(tf.image.non_max_suppression(boxes, scores, 50, 0.3), "kept")
        tf.argmax(scores, name="first")
    check_written(load(graph), {"scores": floats(300).round(), "boxes": floats(300, 4).round()})


@pytest.mark.parametrize("box_sets", [1, 3])
def test_combined_nms(box_sets):
    with new_graph() as graph:
        boxes = v1.placeholder(tf.float32, [None, None, box_sets, 4], "boxes")
        scores = v1.placeholder(tf.float32, [None, None, 3], "scores")
        results = tf.image.combined_non_max_suppression(boxes, scores, 4, 10, 0.2, 0.5, box_sets > 1)
        names = [tf.identity(result).op.name for result in results]
    feeds = ({"boxes": floats(2, n, box_sets, 4), "scores": floats(2, n, 3)} for n in (2, 40))
    with pytest.warns(UserWarning, match="equal score"):
        check_written(load(graph, outputs=names), *feeds)


@pytest.mark.filterwarnings("error")
def test_a_reshape_with_one_open_size_takes_empty_tensors_before_opset_14():
    with new_graph() as graph:
        x = v1.placeholder(tf.float32, [None, 4], "x")
        tf.reshape(x, [1, tf.shape(x)[0], 4], "y")
    check_written(load(graph), {"x": floats(0, 4)}, {"x": floats(3, 4)}, opset=13)
    assert op_types("m.onnx") == ["Reshape"]


def test_convert_warns_of_each_way_in_which_the_file_can_differ(tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [None] * 4, "x")
        with tf.control_dependencies([v1.Assert(tf.size(x) > 1, [x], name=name) for name in "ab"]):
            tf.nn.conv2d(x, floats(1, 1, 2, 2), 1, "SAME", name="grouped")
        tf.reshape(x, tf.reverse(tf.shape(x), [0]), "turned")
        tf.negative(v1.placeholder(tf.float32, None, "any"), "negated")

    path = small_models.write_graph(tmp_path / "odd.pb", build)
    said = command("convert", path, "-o", "m.onnx", "--opset=13").stderr
    assert said.count("warning") == 4
    for words in (
        "1 more: assertions",
        "'grouped': a convolution",
        "'turned': reshaping",
        "'any' and 1 more",
    ):
        assert words in said
    assert "warning" not in command("convert", small_models.arithmetic(tmp_path), "-o", "m.onnx").stderr


@pytest.mark.filterwarnings("ignore:.*(anchors|recipe)")
@pytest.mark.parametrize("form", ["boxes", "table"])
def test_detections(form, tmp_path):
    path = tmp_path / "heads.pb"
    detectors.retinanet(path)
    command("convert", path, "-o", "m.onnx", "--detections", form)
    model = thaw.load(path, detections=form)
    feeds = {model.inputs[0].name: floats(1, 70, 90, 3)}
    results, expected = run_onnx("m.onnx", feeds), model.run(feeds)
    assert list(results) == list(expected)
    for name, array in expected.items():
        assert_allclose(results[name], array, rtol=1e-3, atol=1e-3)


def test_all_that_cannot_be_written_is_listed_and_the_old_file_stays(tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [2, 2], "x")
        tf.linalg.cholesky(x, name="factor")
        tf.strings.as_string(x, name="text")
        tf.random.uniform([2], seed=1, name="drawn") + x

    Path("m.onnx").write_text("earlier")
    small_models.write_graph(tmp_path / "odd.pb", build)
    message = command_error("convert", "odd.pb", "-o", "m.onnx", status=3)
    assert all(name in message for name in ("'factor'", "'text'", "'drawn/RandomUniform'"))
    assert Path("m.onnx").read_text() == "earlier"


@pytest.mark.thorough
def test_branches_nest_only_as_deep_as_protobuf_reads():
    def nested(depth):
        def level(k):
            return tf.cond(x[0] > k, lambda: level(k + 1), lambda: x * k) if k < depth else x

        with new_graph(False) as graph:
            x = v1.placeholder(tf.float32, [2], "x")
            tf.identity(level(0), "y")
        return load(graph)

    check_written(nested(31), {"x": np.float32([40, 1])})
    with pytest.raises(thaw.UnsupportedError, match="31 deep"):
        nested(32).save("m.onnx")


def test_state_is_refused(tmp_path):
    with pytest.raises(thaw.UnsupportedError, match="state"):
        thaw.load(small_models.counter(tmp_path)).save("m.onnx")
    assert not Path("m.onnx").exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("-o m.onnx --opset 7", "from 11 to 23"),
        ("-o m.onnx --layout chw", "nchw"),
        ("-o m.onnx --labels labels.txt", "only a plan"),
        ("-o m.thaw --opset 13", ".onnx"),
    ],
)
def test_bad_options(options, words, tmp_path):
    assert words in command_error("convert", small_models.arithmetic(tmp_path), *options.split())
    assert not list(tmp_path.glob("m.*"))


@pytest.mark.slow
def test_weights_past_2_gb_go_into_a_file_of_their_own(tmp_path):
    rows, last = 9 << 20, floats(1, 64)
    with open("rows.bin", "wb") as file:
        file.seek((rows - 1) * last.nbytes)
        file.write(last.tobytes())
    table = onnx.TensorProto(name="table", data_type=onnx.TensorProto.FLOAT, dims=[rows, 64])
    table.data_location = onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="rows.bin")
    source = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 18]> g (int32[n] ids) => (float[n, 64] rows)'
        "{ rows = Gather(table, ids) }"
    )
    source.graph.initializer.append(table)
    Path("source.onnx").write_bytes(source.SerializeToString())
    command("convert", "source.onnx", "-o", "big.onnx")
    assert Path("big.onnx").stat().st_size < 1 << 20 < 1 << 31 < Path("big.onnx.data").stat().st_size
    assert_same(run_onnx("big.onnx", {"ids": np.int32([rows - 1])})["rows"], last)
    for path in tmp_path.iterdir():
        path.unlink()
