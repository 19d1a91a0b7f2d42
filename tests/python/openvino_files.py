"""Runs IR in OpenVINO."""

from xml.etree import ElementTree

import openvino

CORE = openvino.Core()
SETTINGS = {
    "INFERENCE_PRECISION_HINT": "f32",
    "INFERENCE_NUM_THREADS": 1,
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
}


def compiled(path):
    model = CORE.compile_model(str(path), "CPU", SETTINGS)

    def run(feeds):
        results = model(feeds, share_inputs=False)
        return {port.any_name: results[port] for port in model.outputs}

    return run


def layer_types(path):
    """Those of the bodies too, in order."""
    return [layer.get("type") for layer in ElementTree.parse(path).iter("layer")]
