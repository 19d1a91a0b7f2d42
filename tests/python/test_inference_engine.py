import os
import threading
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import thaw
from numpy.testing import assert_allclose, assert_array_equal
from old_scripts import CAFFE_MEAN, TABLE, assert_same_boxes, imread, mo, rows_of
from small_models import DATA, DEMO, command, v1, write_graph
from thaw.compat.inference_engine import Blob, IECore, IENetwork, IEPlugin, StatusCode, TensorDesc

pytestmark = [
    pytest.mark.usefixtures("in_scratch_folder"),
    pytest.mark.filterwarnings("ignore:raw heads do not store their anchors"),
]

PIXELS = np.stack([imread(64, 64, left)[..., ::-1] for left in (100, 300, 550)])
PLANES = PIXELS.transpose(0, 3, 1, 2)


@pytest.fixture(scope="module")
def xml(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ir")
    mo(DATA / "shapes.pb", "-b", 1, "--mean_values=[127.5]", "--scale=127.5", "--output_dir", folder)
    return folder / "shapes.xml"


@pytest.fixture(scope="module")
def wanted():
    return thaw.load(DATA / "shapes.pb").run(PIXELS / 127.5 - 1)["probabilities"]


def test_the_classification_sample_of_2019(xml, wanted):
    net = IENetwork.from_ir(model=str(xml), weights=str(xml.with_suffix(".bin")))
    net.batch_size = len(PIXELS)
    assert (net.inputs["input"].shape, net.inputs["input"].layout) == ([3, 3, 64, 64], "NCHW")
    assert net.outputs["probabilities"].shape == [3, 6]
    exec_net = IEPlugin(device="CPU").load(network=net)
    net.batch_size = 1
    for images in (PLANES, PLANES.astype(np.float64)):
        assert_allclose(exec_net.infer(inputs={"input": images})["probabilities"], wanted, atol=1e-5)
    assert exec_net.requests[0].latency > 0


def test_the_api_of_2021(xml, wanted):
    core = IECore()
    net = core.read_network(xml.read_bytes(), xml.with_suffix(".bin").read_bytes(), init_from_buffer=True)
    assert core.query_network(net, "CPU").keys() == net.layers.keys()
    assert (
        net.input_info["input"].input_data.shape == net.input_info["input"].tensor_desc.dims == [1, 3, 64, 64]
    )
    net.input_info["input"].precision = "U8"
    net.input_info["input"].layout = "NCHW"
    net.outputs["probabilities"].precision = "FP16"
    exec_net = core.load_network(
        network=net, device_name="CPU", config={"CPU_THREADS_NUM": "1"}, num_requests=0
    )
    first, second = exec_net.requests
    assert first.input_blobs["input"].buffer.dtype == np.uint8
    first.input_blobs["input"].buffer[:] = PLANES[0]
    second.set_blob("input", Blob(TensorDesc("U8", [1, 3, 64, 64], "NCHW"), PLANES[1].copy()))
    assert first.wait(0) == StatusCode.INFER_NOT_STARTED
    for request in exec_net.requests:
        request.async_infer()
    assert exec_net.wait() == StatusCode.OK
    assert exec_net.get_idle_request_id() == 0
    got = np.concatenate([request.output_blobs["probabilities"].buffer for request in exec_net.requests])
    assert got.dtype == np.float16
    assert_allclose(got, wanted[:2], atol=1e-3)


def test_requests_copy_their_frames_and_a_callback_may_start_the_next(xml, wanted):
    request = IECore().load_network(xml).requests[0]
    frame, results, is_done = PLANES[0].astype(np.float32), [], threading.Event()

    def on_result(status, data):
        assert (status, data, request.wait()) == (0, "mine", 0)
        results.append(request.outputs["probabilities"][0])
        if len(results) < len(PLANES):
            request.async_infer({"input": PLANES[len(results)]})
        else:
            is_done.set()

    request.set_completion_callback(py_callback=on_result, py_data="mine")
    request.async_infer({"input": frame})
    frame[:] = 0
    assert is_done.wait(30)
    assert_allclose(results, wanted, atol=1e-5)


def test_filling_a_busy_request_does_not_change_its_run(xml, wanted, monkeypatch):
    request = IECore().load_network(xml).requests[0]
    buffer, run_async = request.inputs["input"], thaw.Session.run_async

    def overtaken(session, feeds):
        buffer[:] = PLANES[1]
        return run_async(session, feeds)

    monkeypatch.setattr(thaw.Session, "run_async", overtaken)
    request.async_infer({"input": PLANES[0]})
    assert_allclose(request.outputs["probabilities"], wanted[:1], atol=1e-5)


@pytest.mark.parametrize(
    ("precision", "expected"), [("U8", [0, 7, 255, 255]), ("I32", [-3, 7, 300, 2**31 - 1])]
)
def test_an_integer_output_saturates(precision, expected):
    write_graph(Path("m.pb"), lambda: tf.negative(v1.placeholder(tf.float32, [4], "x"), "y"))
    mo("m.pb")
    net = IENetwork("m.xml")
    net.outputs["y"].precision = precision
    assert IECore().load_network(net).infer({"x": [3, -7, -300, -1e30]})["y"].tolist() == expected


def test_a_request_is_not_ready_until_its_callback_has_run(xml):
    exec_net = IECore().load_network(xml)
    may_end, caller = threading.Event(), threading.get_ident()
    ran_in_background = []

    def hold(status, data):
        ran_in_background.append(threading.get_ident() != caller)
        if ran_in_background[0]:
            may_end.wait(30)

    exec_net.requests[0].set_completion_callback(hold)
    request = exec_net.start_async(0, {"input": PLANES[0]})
    statuses = request.wait(0), request.wait(1), exec_net.wait(timeout=1), exec_net.get_idle_request_id()
    may_end.set()
    assert request.wait() == 0
    assert statuses == ((-9, -9, -9, -1) if ran_in_background == [True] else (0, 0, 0, 0))


def test_a_failed_run_raises_and_the_request_lives_on():
    write_graph(Path("m.pb"), lambda: tf.reshape(v1.placeholder(tf.float32, [None], "x"), [-1, 2], "y"))
    mo("m.pb")
    exec_net = IECore().load_network("m.xml")
    assert exec_net.inputs["x"].shape == [-1]
    with pytest.raises(thaw.InputError):
        exec_net.start_async(0, {"x": [1, 2, 3]}).wait()
    assert exec_net.infer({"x": [1, 2, 3, 4]})["y"].tolist() == [[1, 2], [3, 4]]


def test_a_reshaped_retinanet_has_the_anchors_of_its_new_size():
    mo(DEMO / "retinanet.h5", "--input_shape=[1,480,640,3]", *TABLE, "--mean_values", CAFFE_MEAN.tolist())
    net = IENetwork("retinanet.xml", "retinanet.bin")
    net.reshape({"picture": (2, 3, 147, 203)})
    assert (net.batch_size, net.outputs["DetectionOutput"].shape) == (2, [1, 1, 600, 7])
    pictures = np.stack([imread(147, 203), imread(147, 203, 250)])
    table = IEPlugin("CPU").load(net).infer({"picture": pictures.transpose(0, 3, 1, 2)})["DetectionOutput"]
    own = thaw.load(DEMO / "retinanet.h5", detections="table").run(pictures - CAFFE_MEAN)["detections"]
    for image in range(2):
        assert_same_boxes(rows_of(table, 147, 203, image), rows_of(own, 147, 203, image))


def test_sizes_that_were_folded_cannot_change(xml):
    mo(DATA / "shapes.pb", "-b", 1, "--static_shape")
    command(
        "convert",
        DATA / "shapes.pb",
        "--shape=1,64,64,3",
        "--layout=nchw",
        "--no-check",
        "-o",
        "converted.xml",
    )
    for path, shape in {
        xml: [1, 3, 63, 63],
        "shapes.xml": [2, 3, 64, 64],
        "converted.xml": [1, 3, 63, 63],
    }.items():
        net = IENetwork(path)
        with pytest.raises(thaw.UnsupportedError, match="convert the model again"):
            net.reshape({"input": shape})
        assert net.inputs["input"].shape == [1, 3, 64, 64]


@pytest.mark.parametrize("then", [tf.negative, lambda rows: tf.reduce_mean(rows, 1)])
def test_a_batch_that_is_built_in_cannot_change(then):
    write_graph(
        Path("m.pb"), lambda: then(tf.reshape(v1.placeholder(tf.float32, [1, 2, 2], "x"), [1, -1, 2]))
    )
    mo("m.pb")
    with pytest.raises(thaw.UnsupportedError, match="batch of 1 built in"):
        IENetwork("m.xml").batch_size = 2


def test_any_layer_can_become_an_output(xml):
    net = IENetwork(xml)
    first = next(layer for layer in net.layers.values() if layer.type == "Subtract")
    assert "input" in first.parents
    assert first.name in net.layers["input"].children
    assert net.layers[first.parents[0]].out_data[0].shape == [1, 3, 64, 64]
    net.add_outputs(first.name)
    outputs = IECore().load_network(net, "CPU").infer({"input": PLANES[0]})
    assert outputs.keys() == {first.name, "probabilities"}
    assert_array_equal(outputs[first.name], PLANES[:1] - 127.5)


def test_plugins_are_never_opened_and_each_idle_option_gets_a_line(xml, wanted, capsys):
    os.mkfifo("pipe")  # opening it would never return
    plugin = IEPlugin(device="HETERO:MYRIAD,CPU", plugin_dirs="pipe")
    plugin.add_cpu_extension("pipe")
    plugin.set_config({"PERF_COUNT": "YES"})
    core = IECore("pipe")
    core.add_extension("pipe", "CPU")
    core.register_plugins("pipe")
    outputs = plugin.load(IENetwork(xml)).infer({"input": PLANES[0]})
    assert_allclose(outputs["probabilities"], wanted[:1], atol=1e-5)
    notes = capsys.readouterr().err.splitlines()
    assert len(notes) == 7
    assert all(" is ignored; " in note for note in notes)


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda net, run: run.infer({"input": PIXELS[:1]}), thaw.InputError, "channels first"),
        (lambda net, run: run.infer({"data": PLANES[0]}), thaw.InputError, r"inputs are \['input'\]"),
        (lambda net, run: run.start_async(1), thaw.InputError, "no request 1"),
        (lambda net, run: net.reshape({"data": [1]}), thaw.InputError, "no input 'data'"),
        (lambda net, run: setattr(net, "batch_size", 0), thaw.InputError, "positive"),
        (lambda net, run: IEPlugin("TPU"), thaw.InputError, "no device"),
        (lambda net, run: IENetwork("absent.xml", "absent.bin"), thaw.InputError, "absent.xml"),
        (lambda net, run: setattr(net.inputs["input"], "layout", "NHWC"), thaw.UnsupportedError, "transpose"),
        (lambda net, run: setattr(net.layers["input"], "params", {}), thaw.UnsupportedError, "params"),
        (lambda net, run: net.input_info["input"].preprocess_info, thaw.UnsupportedError, "resize"),
        (lambda net, run: run.requests[0].set_batch(2), thaw.UnsupportedError, "batch_size"),
    ],
)
def test_a_mistake_is_named(xml, attempt, error, message):
    net = IENetwork(xml)
    with pytest.raises(error, match=message):
        attempt(net, IECore().load_network(net, "CPU"))
