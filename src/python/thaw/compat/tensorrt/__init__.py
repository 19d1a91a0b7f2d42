"""Stands in for TF-TRT: TensorFlow runs the model, and Thaw runs the parts of it that it can.

Importing this gives TensorFlow the op `ThawEngine`, which a converted model needs in order to load.
"""

from . import trt_convert
from ._library import load_op_library as _load_op_library
from .trt_convert import (
    DEFAULT_TRT_CONVERSION_PARAMS,
    TrtConversionParams,
    TrtGraphConverter,
    TrtGraphConverterV2,
    TrtPrecisionMode,
    create_inference_graph,
)

__all__ = [
    "DEFAULT_TRT_CONVERSION_PARAMS",
    "TrtConversionParams",
    "TrtGraphConverter",
    "TrtGraphConverterV2",
    "TrtPrecisionMode",
    "create_inference_graph",
    "trt_convert",
]

_load_op_library()
