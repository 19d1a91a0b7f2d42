"""What the users of Model Optimizer and the Inference Engine did, for the tests of both."""

import shlex

import numpy as np
from PIL import Image
from small_models import DEMO, command
from thaw.compat.inference_engine import IECore, IENetwork, IEPlugin

CAFFE_MEAN = np.float32([103.939, 116.779, 123.68])
TABLE = ["--tensorflow_use_custom_operations_config", "extensions/front/tf/retinanet.json"]


def imread(height, width, left=0):
    """Part of the demo's picture as OpenCV would read it: uint8 BGR."""
    pixels = np.array(Image.open(DEMO / "shapes.png"))[:height, left : left + width, ::-1]
    return np.pad(pixels, [(0, height - len(pixels)), (0, 0), (0, 0)], "edge")


def mo(model, *words, **options):
    return command("mo", "--input_model", model, *words, **options)


def printed_flags(report):
    (line,) = (line for line in report.splitlines() if line.lstrip().startswith("--"))
    return shlex.split(line)


def infer(xml, **feeds):
    return IECore().load_network(xml, "CPU").infer(feeds)


def detect_as_in_2019(stem, picture):
    """Rows of label, score and box in pixels, by the steps of the SSD sample of that year."""
    plugin = IEPlugin(device="CPU", plugin_dirs=None)
    plugin.add_cpu_extension("lib/intel64/libcpu_extension_avx2.so")
    net = IENetwork(model=f"{stem}.xml", weights=f"{stem}.bin")
    supported = plugin.get_supported_layers(net)
    assert [layer for layer in net.layers if layer not in supported] == []
    assert len(net.inputs.keys()) == len(net.outputs) == 1
    input_blob, out_blob = next(iter(net.inputs)), next(iter(net.outputs))
    assert net.layers[out_blob].type == "DetectionOutput"
    assert net.outputs[out_blob].shape == [1, 1, 300, 7]
    net.batch_size = 1
    n, c, h, w = net.inputs[input_blob].shape
    exec_net = plugin.load(network=net, num_requests=2)
    del net
    exec_net.start_async(request_id=1, inputs={input_blob: picture.transpose(2, 0, 1).reshape(n, c, h, w)})
    assert exec_net.requests[1].wait(-1) == 0
    return rows_of(exec_net.requests[1].outputs[out_blob], h, w)


def rows_of(table, height, width, image=0):
    rows = table[0, 0]
    return rows[(rows[:, 0] == image) & (rows[:, 2] > 0.1), 1:] * [1, 1, width, height, width, height]


def assert_same_boxes(got, wanted, tolerance=0.01):
    """Those that are sure enough for rounding not to change which they are."""
    got, wanted = (rows[rows[:, 1] > 0.5] for rows in (got, wanted))
    assert len(wanted) > 0
    np.testing.assert_allclose(*(rows[np.argsort(rows[:, 2])] for rows in (got, wanted)), atol=tolerance)
