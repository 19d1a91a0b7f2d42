"""Runs the ONNX files that Thaw writes in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from oracle import as_array

onnxruntime.disable_telemetry_events()


def run_onnx(path, feeds):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
    decode = np.frompyfunc(bytes.decode, 1, 1)
    feeds = {name: np.asarray(decode(x), object) if x.dtype == object else x for name, x in feeds.items()}
    results = session.run(None, feeds)
    return {spec.name: as_array(x) for spec, x in zip(session.get_outputs(), results, strict=True)}


def op_types(path):
    """Of the main graph, in order."""
    return [node.op_type for node in onnx.load(path).graph.node]
