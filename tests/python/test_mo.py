import json
import os
import shlex
from pathlib import Path

import detectors
import numpy as np
import pytest
import tensorflow as tf
import thaw
from numpy.testing import assert_allclose, assert_array_equal
from old_scripts import (
    CAFFE_MEAN,
    TABLE,
    assert_same_boxes,
    detect_as_in_2019,
    imread,
    infer,
    mo,
    printed_flags,
    rows_of,
)
from small_models import DATA, DEMO, arithmetic, command, command_error, command_json, v1, write_graph
from thaw.compat.inference_engine import IENetwork

pytestmark = [
    pytest.mark.usefixtures("in_scratch_folder"),
    pytest.mark.filterwarnings("error:the array for"),
    pytest.mark.filterwarnings("ignore:raw heads do not store their anchors"),
]

RETINANET = DEMO / "retinanet.h5"
SMALL = ["--input_shape", "[1,160,192,3]"]
PICTURE = imread(160, 192)
NHWC = np.random.default_rng(0).uniform(0, 255, (1, 4, 5, 3)).astype(np.float32)
NCHW = NHWC.transpose(0, 3, 1, 2)


@pytest.fixture(scope="module")
def doubling(tmp_path_factory):
    def build():
        x = v1.placeholder(tf.float32, [None, None, None, 3], "x")
        tf.nn.relu(tf.raw_ops.Add(x=x, y=x, name="y"), "z")

    return write_graph(tmp_path_factory.mktemp("doubling") / "doubling.pb", build)


def own_boxes(picture):
    found = thaw.load(RETINANET, resize="none").detect(picture[..., ::-1], 0.1)
    return np.array([[each.label, each.score, *each.box] for each in found])


def keras_boxes(picture):
    import tf_keras

    class UpsampleLike(tf_keras.layers.Layer):
        def call(self, inputs):
            return v1.image.resize_nearest_neighbor(inputs[0], tf.shape(inputs[1])[1:3])

    class PriorProbability(tf_keras.initializers.Zeros):
        def __init__(self, probability):
            pass

    layers = {"UpsampleLike": UpsampleLike, "PriorProbability": PriorProbability}
    model = tf_keras.models.load_model(RETINANET, layers, compile=False)
    regression, scores = model(picture[None] - CAFFE_MEAN)
    return detectors.decode(regression[0].numpy(), scores[0].numpy(), picture.shape[:2])


@pytest.mark.parametrize("reversal", [[], ["--reverse_input_channels"]])
def test_opencv_pixels_get_a_warning_and_the_printed_flags_suit_them(reversal):
    done = mo(RETINANET, *SMALL, *TABLE, *reversal)
    assert ("RGB" if reversal else "BGR") in done.stdout.split("channels")[1]
    assert "-123.7 to 151.1" in done.stdout
    assert "--reverse_input_channels is wrong for OpenCV" in done.stdout
    assert ("warning: --reverse_input_channels" in done.stderr) == bool(reversal)
    with pytest.warns(
        UserWarning, match=r"raw pixels .*--mean_values '\[103.939,116.779,123.68\]'"
    ) as caught:
        detect_as_in_2019("retinanet", PICTURE)
    assert [Path(each.filename).name for each in caught] == ["old_scripts.py"]

    prepared = PICTURE - CAFFE_MEAN
    assert_same_boxes(
        detect_as_in_2019("retinanet", prepared[..., ::-1] if reversal else prepared), own_boxes(PICTURE)
    )
    assert "suit it as they are" in mo(RETINANET, *SMALL, *TABLE, *printed_flags(done.stdout)).stdout
    assert_same_boxes(detect_as_in_2019("retinanet", PICTURE), own_boxes(PICTURE))


@pytest.mark.thorough
def test_the_boxes_are_those_of_keras_here_and_in_openvino():
    from openvino_files import CORE, compiled

    size = ["--input_shape", "[1,480,640,3]"]
    mo(RETINANET, *size, *TABLE, *printed_flags(mo(RETINANET, *size, *TABLE).stdout))
    picture = imread(480, 640)
    wanted = keras_boxes(picture)
    assert_same_boxes(detect_as_in_2019("retinanet", picture), wanted)

    model = CORE.read_model("retinanet.xml")
    assert [list(end.shape) for end in (model.input(), model.output())] == [[1, 3, 480, 640], [1, 1, 300, 7]]
    table = compiled("retinanet.xml")({"picture": np.float32([picture.transpose(2, 0, 1)])})[
        "DetectionOutput"
    ]
    assert_same_boxes(rows_of(table, 480, 640), wanted)


@pytest.mark.thorough
def test_a_mean_does_not_excuse_reversed_channels_nor_is_it_subtracted_twice():
    mean = ["--mean_values", "(103.94, 116.78, 123.68)"]
    mo(RETINANET, *SMALL, *TABLE, *mean, "--reverse_input_channels")
    with pytest.warns(UserWarning, match="must be RGB"):
        assert_same_boxes(detect_as_in_2019("retinanet", PICTURE[..., ::-1]), own_boxes(PICTURE), 0.05)
    mo(RETINANET, *SMALL, *TABLE, *mean)
    with pytest.warns(UserWarning, match="expects BGR from 0 to 255"):
        detect_as_in_2019("retinanet", PICTURE - CAFFE_MEAN)


def test_a_dark_picture_is_known_to_be_raw_and_a_blank_one_is_not_judged():
    mo(RETINANET, *SMALL, *TABLE)
    detect_as_in_2019("retinanet", np.zeros_like(PICTURE))  # a warning is an error here
    with pytest.warns(UserWarning, match="raw pixels"):
        detect_as_in_2019("retinanet", PICTURE // 4)


def test_a_frozen_loop_over_the_batch_still_gives_a_table_of_known_size():
    heads = v1.GraphDef.FromString(detectors.retinanet(Path("m.pb")).read_bytes())

    def build():
        scores, regression = tf.import_graph_def(heads, return_elements=["a:0", "b:0"], name="")
        rows = v1.TensorArray(tf.float32, tf.shape(scores)[0], element_shape=[10, 6])
        both = tf.concat([regression, scores], 2)[:, :10]
        loop = tf.while_loop(
            lambda i, rows: i < tf.shape(scores)[0],
            lambda i, rows: (i + 1, rows.write(i, both[i])),
            (0, rows),
        )
        stacked = loop[1].stack()
        tf.identity(stacked[..., :4], "boxes")
        tf.identity(stacked[..., 4], "scores")
        tf.cast(stacked[..., 5], tf.int32, "labels")

    v1.disable_control_flow_v2()
    try:
        write_graph(Path("m.pb"), build)
    finally:
        v1.enable_control_flow_v2()
    mo("m.pb", "--input_shape=[2,32,32,3]", "--output=boxes,scores,labels", *TABLE)
    assert IENetwork("m.xml").outputs["DetectionOutput"].shape == [1, 1, 20, 7]


def test_thaw_run_follows_the_recipe_of_the_ir():
    model = detectors.retinanet(Path("m.pb"), backbone="mobilenet")
    flags = printed_flags(mo(model, "--input_shape=[1,32,32,3]").stdout)
    assert flags == ["--mean_values", "[127.5,127.5,127.5]", "--scale_values", "[127.5,127.5,127.5]"]
    mo(model, "--input_shape=[1,32,32,3]", "--mean_values=[1,2,3]", "--scale=4", "--reverse_input_channels")
    command(
        "run",
        model,
        DATA / "star.png",
        "--shape=1,32,32,3",
        "--outputs=b",
        "--preprocess=tf",
        "--channels=bgr",
        "-o",
        "pb.npz",
    )
    command("run", "m.xml", DATA / "star.png", "--outputs=b", "-o", "xml.npz")
    assert_allclose(np.load("xml.npz")["b"], np.load("pb.npz")["b"], atol=1e-4)


def test_without_a_config_the_outputs_keep_their_names():
    mo(RETINANET, *SMALL, "-o", "ir/FP32", "-n", "heads.v2")
    batch = (PICTURE - CAFFE_MEAN)[None]
    got = infer("ir/FP32/heads.v2.xml", picture=batch.transpose(0, 3, 1, 2))
    assert list(got) == ["classification", "regression"]
    for name, wanted in thaw.load(RETINANET).run(batch).items():
        assert_allclose(got[name], wanted, atol=1e-4)


def test_fp16_halves_the_weights():
    for precision in ("FP32", "FP16"):
        mo(DATA / "shapes.pb", "-b", "1", "--data_type", precision, "--model_name", precision)
        assert IENetwork(f"{precision}.xml").precision == precision
    assert os.path.getsize("FP16.bin") < 0.7 * os.path.getsize("FP32.bin")
    x = imread(64, 64).transpose(2, 0, 1) / 255
    assert_allclose(*(infer(xml, input=x)["probabilities"] for xml in ("FP16.xml", "FP32.xml")), atol=0.01)
    mo(DATA / "shapes.pb", "-b", "1", "--compress_to_fp16", "True")
    assert Path("shapes.bin").read_bytes() == Path("FP16.bin").read_bytes()


@pytest.mark.parametrize(
    ("words", "prepare"),
    [
        ("", lambda x: x),
        ("--mean_values [1,2,3] --scale_values x(2,4,8)", lambda x: (x - [1, 2, 3]) / [2, 4, 8]),
        ("-ms [1,2,3] -s 255 --reverse_input", lambda x: (x[..., ::-1] - [1, 2, 3]) / 255),
        ("--input x:0 --mean_values=x[-7.5]", lambda x: x + 7.5),
    ],
)
def test_preprocessing_is_in_the_models_order_of_channels(doubling, words, prepare):
    mo(doubling, "--input_shape", "(1, 4, 5, 3)", "--output", "y", *words.split())
    assert_allclose(infer("doubling.xml", x=NCHW)["y"], 2 * prepare(NHWC).transpose(0, 3, 1, 2), rtol=1e-5)


def test_the_layout_is_kept_on_request_and_for_onnx(doubling):
    mo(doubling, "--input", "x[1 4 5 3]{f32}", "--disable_nhwc_to_nchw", "--mean_values=[0,0,-1]")
    assert_allclose(infer("doubling.xml", x=NHWC)["z"], 2 * (NHWC + np.array([0, 0, 1])), rtol=1e-6)
    command("convert", doubling, "--layout=nchw", "-o", "m.onnx")
    mo("m.onnx", "--input_shape=[1,3,4,5]", "--reverse_input_channels")
    assert_array_equal(infer("m.xml", x=NCHW)["z"], 2 * NHWC[..., ::-1])


def test_five_dimensions_are_channels_first_too():
    write_graph(Path("m.pb"), lambda: tf.negative(v1.placeholder(tf.float32, [1, 2, 4, 5, 3], "x"), "y"))
    mo("m.pb", "--scale_values=[1,2,4]")
    x = np.ones((1, 3, 2, 4, 5))
    assert_array_equal(infer("m.xml", x=x)["y"], -x / np.reshape([1, 2, 4], (3, 1, 1, 1)))


def test_every_reader_of_an_input_gets_it_preprocessed():
    def build():
        x = v1.placeholder(tf.float32, NHWC.shape, "x")
        tf.identity(x, "same")
        tf.identity(tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y + x), [0, x])[1], "thrice")

    mo(write_graph(Path("m.pb"), build), "--mean_values=[1,2,3]", "--scale=2", "--reverse_input_channels")
    got, wanted = infer("m.xml", x=NCHW), ((NHWC[..., ::-1] - [1, 2, 3]) / 2).transpose(0, 3, 1, 2)
    assert_allclose([got["same"], got["thrice"]], [wanted, 3 * wanted], rtol=1e-5)


@pytest.mark.parametrize("shape", [None, [None] * 4])
def test_channels_that_are_not_known_cannot_be_reversed(shape):
    write_graph(Path("m.pb"), lambda: tf.negative(v1.placeholder(tf.float32, shape, "x"), "y"))
    assert "give --input_shape" in mo("m.pb", "--reverse_input_channels", status=2).stderr
    grey = mo("m.pb", "--reverse_input_channels", "--input_shape=[1,4,5,1]", "--silent")
    assert "does nothing" in grey.stderr


def test_a_tilde_after_an_equals_sign_is_the_home_folder(doubling, monkeypatch):
    monkeypatch.setenv("HOME", str(doubling.parent))
    command("mo", "--input_model=~/doubling.pb", "--output_dir=~/ir")
    assert (doubling.parent / "ir/doubling.xml").exists()
    assert os.listdir() == []


def test_a_cut_needs_its_port(doubling):
    mo(doubling, "--input", "y:0", "--input_shape=[1,4,5,3]")
    assert_array_equal(infer("doubling.xml", y=NCHW - 100)["z"], np.maximum(NCHW - 100, 0))
    assert "'y:0'" in mo(doubling, "--input", "y", status=3).stderr


@pytest.mark.parametrize(
    ("words", "names", "scaled"),
    [
        ("--batch 2", ["a", "b"], 2),
        ("--freeze_placeholder_with_value 'b->[10 20], scale->3' -b 1", ["a"], 3),
        ("--input 'a[1 2],b[2]->[10 20],scale->5'", ["a"], 5),
        ("--input b,a,scale --input_shape [2],[1,2],[]", ["a", "b", "scale"], 7),
    ],
)
def test_inputs_are_listed_or_frozen(tmp_path, words, names, scaled):
    mo(arithmetic(tmp_path), *shlex.split(words))
    assert list(IENetwork("arithmetic.xml").inputs) == names
    feeds = {"a": [[1, 2]], "b": [10, 20], "scale": 7}
    got = infer("arithmetic.xml", **{name: feeds[name] for name in names})
    assert got["sum"][0].tolist() == [11, 22]
    assert got["scaled"][0].tolist() == [scaled, 2 * scaled]


def test_models_that_are_not_frozen():
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 2], "x")
        y = tf.multiply(x, v1.Variable([2.0, 3.0], name="w"), "y")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, "./net.ckpt")
        v1.saved_model.simple_save(session, "export", {"x": x}, {"y": y})
    Path("graph.pbtxt").write_text(str(graph.as_graph_def()))
    for words, name in {
        "--saved_model_dir export/ --saved_model_tags serve": "saved_model",
        "--input_meta_graph net.ckpt.meta": "net.ckpt",
        "--input_model graph.pbtxt --input_model_is_text --input_checkpoint net.ckpt": "graph",
    }.items():
        command("mo", *words.split(), "--input_shape=[1,2]")
        assert infer(f"{name}.xml", x=[[1, 10]])["y"].tolist() == [[2, 30]]


def test_options_without_meaning_get_one_line_each(doubling):
    os.mkfifo("never_opened")
    old = ["--disable_fusing", "--extensions", "never_opened", "--log_level=DEBUG", "--framework", "tf"]
    notes = mo(doubling, *old).stderr.splitlines()
    assert [note.split()[2] for note in notes] == [
        "--disable_fusing",
        "--extensions",
        "--log_level",
        "--framework",
    ]
    done = mo(doubling, *old, "--silent")
    assert done.stdout + done.stderr == ""
    assert "--input_shape" in command("mo", "--help").stdout


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--input_shpe [1,4,5,3]", 2, "did you mean '--input_shape'"),
        ("--input_shape", 2, "needs a value"),
        ("--input_shape [1, 4, 5, 3]", 2, "in quotes"),
        ("--input_shape [1,4,5,3", 2, "cannot read"),
        ("--input_shape [1,4,x,3]", 2, "'x' is not a value"),
        ("--input_shape [1,3,40,50]", 2, "channels last"),
        ("--input_shape [1,4,5]", 2, "cannot have the shape"),
        ("--input_shape [1,4,5,3],[1]", 2, "--input must name"),
        ("--input_shape [1,4,5,3] --batch 2", 2, "only one of"),
        ("--batch 0", 2, "from 1 up"),
        ("--saved_model_dir .", 2, "one of --input_model"),
        ("--data_type INT8", 2, "FP32 or FP16"),
        ("--mean_values [1,2]", 2, "one for each channel"),
        ("--mean_values data[1,2,3]", 2, "no input named 'data'"),
        ("--mean_values [nan]", 2, "finite"),
        ("--scale 0", 2, "cannot be 0"),
        ("--scale 2 --scale_values [2]", 2, "only one of"),
        ("--freeze_placeholder_with_value x", 2, "NAME->VALUE"),
        ("--transformations_config retinanet.json", 2, "is for a RetinaNet"),
        ("--transformations_config yolo_v3.json", 3, "only retinanet.json"),
        ("--input 0:y", 3, "input port"),
        ("--input x{u8}", 3, "cannot change the type"),
        ("--generate_deprecated_IR_V7", 3, "version 11"),
        ("--framework caffe", 3, "not supported"),
        ("--mean_file mean.binaryproto", 3, "Caffe"),
    ],
)
def test_a_failure_names_its_cause_and_leaves_nothing(doubling, words, status, message):
    assert message in command_error("mo", "-m", doubling, "-o", "new/ir", *words.split(), status=status)
    assert os.listdir() == []


def test_a_config_that_exists_must_have_the_usual_settings():
    def convert(threshold, status, top_k=6000):
        settings = {"custom_attributes": {"nms_threshold": threshold, "top_k": top_k}}
        text = json.dumps([{"id": "RetinaNetFilteredDetectionsReplacement", **settings}])
        Path("mine.json").write_text(text, encoding="utf-8-sig")
        return mo(RETINANET, *SMALL, "--transformations_config", "mine.json", status=status)

    assert "nms_threshold" in convert(0.3, 3).stderr
    assert "top_k" in convert(0.5, 3, top_k=10).stderr
    assert "DetectionOutput" in convert(0.5, 0).stdout


@pytest.mark.parametrize(("batch", "precision", "tolerance"), [(1, "float", 1e-6), (4, "half", 0.01)])
def test_convert_plan_writes_a_plan_and_the_way_to_tensorrt(batch, precision, tolerance):
    graph = DATA / "shapes.pb"
    done = command(
        "convert-plan", graph, "my net.plan", "input", 48, 80, "probabilities", batch, 1 << 20, precision
    )
    assert "TensorRT cannot load it" in done.stdout
    assert "WORKSPACE is ignored" in done.stderr
    x = np.random.default_rng(0).uniform(-1, 1, (batch, 48, 80, 3)).astype(np.float32)
    wanted = thaw.load(graph, shape=x.shape).run(x)["probabilities"]
    assert_allclose(thaw.load("my net.plan").run(x)["probabilities"], wanted, atol=tolerance)
    assert command_json("inspect", "my net.plan")["inputs"][0]["name"] == "input"

    to_onnx, trtexec = (shlex.split(line) for line in done.stdout.splitlines()[-2:])
    command(*to_onnx[1:])
    assert_allclose(thaw.load("my net.onnx").run(x.transpose(0, 3, 1, 2))["probabilities"], wanted, atol=1e-5)
    assert trtexec[:3] == ["trtexec", "--onnx=my net.onnx", "--saveEngine=my net.engine"]
    assert "--memPoolSize=workspace:1" in trtexec
    assert ("--maxShapes=input:4x3x48x80" in trtexec) == ("--fp16" in trtexec) == (batch == 4)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("m.plan input 64 64 probabilities 1 0", "usage: thaw convert-plan GRAPH.pb"),
        ("m.plan input 64 probabilities 64 1 0 float", "WIDTH must be a whole number"),
        ("m.plan input 64 64 probabilities 1 0 int8", "float or half"),
        ("m.plan inptu 64 64 probabilities 1 0 float", "did you mean 'input'"),
        ("m.onnx input 64 64 probabilities 1 0 float", "another format"),
    ],
)
def test_convert_plan_names_a_bad_argument(words, message):
    assert message in command_error("convert-plan", DATA / "shapes.pb", *words.split())
    assert os.listdir() == []
