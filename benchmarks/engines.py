"""How each engine converts, loads and runs a case. A process imports only the engine that it measures."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from case import GRAPH, INPUT, Array, output_names

# ONNX Runtime reads this when it is imported. OpenVINO is installed without its usage reporter.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

PLAN, IR, ONNX = "model.thaw", "model.xml", "model.onnx"

Run = Callable[[Array], list[Array]]


@dataclass(frozen=True)
class Engine:
    """An engine, which is named as its Python module is."""

    # Takes the model file, its outputs' names and the number of threads.
    load: Callable[[Path, list[str], int], Run]
    # The file that it loads, and what writes that file from a case into a folder.
    file: str
    convert: Callable[[Path, Path], None]


def tensor_names(nodes: list[str]) -> list[str]:
    return [f"{node}:0" for node in nodes]


def convert_for_thaw(case: Path, folder: Path) -> None:
    import thaw

    thaw.load(case / GRAPH).save(folder / PLAN)


def load_thaw(file: Path, outputs: list[str], threads: int) -> Run:
    import thaw

    model = thaw.load(str(file), threads=threads)

    def run(x: Array) -> list[Array]:
        results = model.run({INPUT: x})
        return [results[name] for name in outputs]

    return run


def convert_for_openvino(case: Path, folder: Path) -> None:
    import openvino

    openvino.save_model(openvino.convert_model(case / GRAPH), folder / IR, compress_to_fp16=False)


def load_openvino(file: Path, outputs: list[str], threads: int) -> Run:
    import openvino
    from openvino import properties

    # Left to itself, OpenVINO computes in bfloat16 where the CPU has it.
    config = {
        properties.hint.inference_precision: openvino.Type.f32,
        properties.hint.performance_mode: properties.hint.PerformanceMode.LATENCY,
        properties.inference_num_threads: threads,
    }
    compiled = openvino.Core().compile_model(file, "CPU", config)
    request, ports = (
        compiled.create_infer_request(),
        [compiled.output(name) for name in tensor_names(outputs)],
    )

    def run(x: Array) -> list[Array]:
        results = request.infer(x, share_inputs=True)
        return [results[port] for port in ports]

    return run


def convert_for_onnxruntime(case: Path, folder: Path) -> None:
    import tensorflow as tf
    import tf2onnx

    tf.get_logger().setLevel("ERROR")  # tf2onnx calls deprecated functions.
    graph = tf.compat.v1.GraphDef()
    graph.ParseFromString((case / GRAPH).read_bytes())
    inputs, outputs = tensor_names([INPUT]), tensor_names(output_names(case))
    model, _ = tf2onnx.convert.from_graph_def(graph, input_names=inputs, output_names=outputs, opset=17)
    (folder / ONNX).write_bytes(model.SerializeToString())


def load_onnxruntime(file: Path, outputs: list[str], threads: int) -> Run:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    source, *wanted = tensor_names([INPUT, *outputs])
    return lambda x: list(session.run(wanted, {source: x}))


ENGINES = {
    "thaw": Engine(load_thaw, PLAN, convert_for_thaw),
    "openvino": Engine(load_openvino, IR, convert_for_openvino),
    "onnxruntime": Engine(load_onnxruntime, ONNX, convert_for_onnxruntime),
}
