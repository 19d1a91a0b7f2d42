"""neighbours.py MODEL.h5 MODULE...: imports the modules in that order, uses each, and says where Thaw is."""

import importlib
import os
import sys

os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
path, *order = sys.argv[1:]
modules = {name: importlib.import_module(name) for name in order}
thaw, tf, ort, h5py = (modules[name] for name in ("thaw", "tensorflow", "onnxruntime", "h5py"))
ort.disable_telemetry_events()
example = importlib.import_module("onnxruntime.datasets").get_example("mul_1.onnx")

with h5py.File(path) as file:
    model = thaw.load(path)
    assert "model_weights" in file
assert model.run(tf.zeros((1, 64, 64, 3)).numpy())["regression"].shape[2] == 4
assert tf.strings.upper("é", "utf-8").numpy().decode() == "É"
assert tf.function(tf.square).get_concrete_function(3.0).graph.as_graph_def().node
assert ort.InferenceSession(example).run(None, {"X": tf.ones((3, 2)).numpy()})[0].sum() == 21
print(thaw.__file__)
