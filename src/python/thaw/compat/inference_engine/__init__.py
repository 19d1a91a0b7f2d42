"""OpenVINO's `inference_engine` module of 2019 to 2021, run by Thaw.

>>> from thaw.compat.inference_engine import IENetwork, IEPlugin
>>> network = IENetwork(model="model.xml", weights="model.bin")
>>> IEPlugin(device="CPU").load(network=network).infer(inputs={"input_1": batch})
"""

from ._arrays import Blob, TensorDesc
from ._devices import IECore, IEPlugin, get_version
from ._network import IENetwork
from ._requests import ExecutableNetwork, InferRequest, StatusCode, WaitMode

__all__ = [
    "Blob",
    "ExecutableNetwork",
    "IECore",
    "IENetwork",
    "IEPlugin",
    "InferRequest",
    "StatusCode",
    "TensorDesc",
    "WaitMode",
    "get_version",
]
