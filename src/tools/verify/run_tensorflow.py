"""Runs a model in TensorFlow or Keras for `thaw verify`. It needs no Thaw, and Python 3.7 or later.

The command copies this file into a private folder, beside job.json and input0.npy, input1.npy and so on. It
writes outputN.npy and innerN.npy there, numbered as the job lists them, and result.json. Every string in an
array has a full stop after it, as numpy would drop its trailing NULs.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import json
import operator
import os
import re
import sys
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent
MOST_BYTES_A_RUN = 512 << 20
CALL_OPS = ("PartitionedCall", "StatefulPartitionedCall")
VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp")
RESTORE_OPS = ("RestoreV2", "RestoreSlice", "Restore")
INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op", "serving_init_op")

# Loaded by main, which reports a Python that lacks them.
np: Any = None
tf: Any = None


class Refusal(Exception):
    """Its text is the whole message."""


def read_array(index: int) -> Any:
    array = np.load(FOLDER / f"input{index}.npy")
    if array.dtype.kind != "S":
        return array
    return np.array([text[:-1] for text in array.flat], object).reshape(array.shape)


def write_array(name: str, value: Any) -> None:
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    if array.dtype.kind == "O":
        array = np.array([text + b"." for text in array.flat], "S").reshape(array.shape)
    elif array.dtype.names:  # a quantised integer
        array = array[array.dtype.names[0]]
    elif array.dtype.name == "bfloat16":
        array = array.astype(np.float32)
    np.save(FOLDER / f"{name}.npy", array)


def parse_setting(text: str, tensor: Any) -> Any:
    """The value of --set for that tensor."""
    dtype = tf.as_dtype(tensor.dtype)
    words = re.split(r"[\s,]+", text.lower().replace("[", " ").replace("]", " ").strip())
    numbers = [{"true": "1", "false": "0"}.get(word, word) for word in words]
    values = np.array([text.encode()], object) if dtype == tf.string else np.array(numbers, np.longdouble)
    values = values.astype(dtype.as_numpy_dtype)
    shape = tf.TensorShape(tensor.shape)
    if shape.rank is None:
        return values[0] if len(values) == 1 else values
    if len(values) == 1:
        return np.full([1 if size is None else size for size in shape.as_list()], values[0], values.dtype)
    return values.reshape([-1 if size is None else size for size in shape.as_list()])


def read_message(path: Path, message: Any, is_text: bool) -> Any:
    if not is_text:
        message.ParseFromString(path.read_bytes())
        return message
    text_format = importlib.import_module("google.protobuf.text_format")
    return text_format.Parse(path.read_text(encoding="utf-8-sig"), message, allow_unknown_field=True)


def read_meta_graph(job: dict[str, Any]) -> Any:
    """Whatever the format, as a MetaGraphDef."""
    path, is_text = Path(job["path"]), job["format"].endswith("(text)")
    meta = tf.compat.v1.MetaGraphDef()
    if job["format"].startswith("GraphDef"):
        read_message(path, meta.graph_def, is_text)
    elif job["format"].startswith("MetaGraph"):
        read_message(path, meta, is_text)
        for packed in meta.collection_def["serving_graph"].any_list.value:
            meta.graph_def.ParseFromString(packed.value)
    else:
        saved_model = importlib.import_module("tensorflow.core.protobuf.saved_model_pb2").SavedModel()
        metas = read_message(path, saved_model, is_text).meta_graphs
        tags = set(job["tags"] or ["serve"])
        meta = next((each for each in metas if set(each.meta_info_def.tags) == tags), metas[0])
    return meta


def under(scope: str, name: str) -> str:
    return f"^{scope}/{name[1:]}" if name.startswith("^") else f"{scope}/{name}"


def inline_calls(graph_def: Any, loaded: Any) -> None:
    """Puts the nodes of each called function under the name of the call, where they can be fetched."""
    converter = importlib.import_module("tensorflow.python.framework.function_def_to_graph")
    functions = {function.signature.name: function for function in graph_def.library.function}
    pending = list(graph_def.node)
    while pending:
        call = pending.pop()
        function = functions.get(call.attr["f"].func.name if call.op in CALL_OPS else call.op)
        if function is None or not function.ret or function.signature.attr:
            continue
        with loaded.as_default():
            body, flat_names = converter.function_def_to_graph_def(function)
        data = [name for name in call.input if not name.startswith("^")]
        waits = [name for name in call.input if name.startswith("^")]
        arguments = {argument.name: data[i] for i, argument in enumerate(function.signature.input_arg)}
        for original in body.node:
            node = graph_def.node.add()
            node.CopyFrom(original)
            node.name = under(call.name, original.name)
            node.input[:] = [under(call.name, name) for name in original.input]
            node.attr.pop("_class", None)
            if original.name in arguments:
                become(node, "Identity", [arguments[original.name]]).type = original.attr["dtype"].type
            if original.name in arguments or not original.input:
                node.input.extend(waits)
            pending.append(node)
        outputs = function.signature.output_arg
        results = [f"{call.name}/{flat_names[function.ret[output.name]]}" for output in outputs]
        effects = [f"^{call.name}/{name}" for name in function.control_ret.values()]
        become(call, "IdentityN", results + effects).list.type.extend(output.type for output in outputs)


def become(node: Any, op: str, inputs: list[str]) -> Any:
    """Returns the node's attribute T, which is left to be set."""
    node.op = op
    node.input[:] = inputs
    node.ClearField("attr")
    return node.attr["T"]


def needed_nodes(graph_def: Any, wanted: list[str], fed: set[str]) -> Iterator[Any]:
    unseen = {node.name: node for node in graph_def.node}
    pending = list(wanted)
    while pending:
        name = pending.pop()
        node = None if {name, f"{name}:0"} & fed else unseen.pop(name.lstrip("^").split(":")[0], None)
        if node is not None:
            pending.extend(node.input)
            yield node


def require_harmless(job: dict[str, Any], graph_def: Any, nodes: Iterable[Any]) -> None:
    """TensorFlow would write files and call Python for a model, so it gets only ops that Thaw runs too."""
    allowed = {*job["ops"], *RESTORE_OPS}
    functions = {function.signature.name: function for function in graph_def.library.function}
    unseen, pending = dict(functions), list(nodes)
    while pending:
        node = pending.pop()
        is_function = node.op in functions and not hasattr(tf.raw_ops, node.op)
        prints_to_file = "output_stream" in node.attr and node.attr["output_stream"].s.startswith(b"file:")
        if prints_to_file or not (node.op in allowed or is_function):
            raise Refusal(
                f"TensorFlow would have to run the node {node.name!r} ({node.op!r}), which Thaw does not; "
                "use --against reference"
            )
        called = [function.name for attr in node.attr.values() for function in (attr.func, *attr.list.func)]
        for name in (node.op, *called):
            pending.extend(unseen.pop(name).node_def if name in unseen else ())


class GraphModel:
    """A GraphDef, a MetaGraph or a SavedModel, in a session."""

    def __init__(self, job: dict[str, Any], meta: Any) -> None:
        self.job, self.meta = job, meta
        self.name = f"TensorFlow {tf.__version__}"
        self.signature = meta.signature_def[job["signature"]]
        fed = {self.tensor_name(self.signature.inputs, each).split(":")[0] for each in job["inputs"]}
        for node in meta.graph_def.node:
            node.device = ""
            # --shape may contradict these.
            node.attr.pop("_output_shapes", None)
            if node.op == "Placeholder" and node.name in fed:
                node.attr.pop("shape", None)
        self.graph = self.load()
        self.is_inlined = False

    @staticmethod
    def tensor_name(keys: Any, endpoint: dict[str, str]) -> str:
        name = keys[endpoint["name"]].name if endpoint["name"] in keys else ""
        return name or endpoint["tensor"]

    def load(self) -> Any:
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(self.meta.graph_def, name="")
        return graph

    def find(self, name: str) -> Any:
        return self.graph.get_tensor_by_name(name if ":" in name else name + ":0")

    def ops(self, *types: str) -> list[Any]:
        return [op for op in self.graph.get_operations() if op.type in types]

    def assets(self) -> dict[Any, str]:
        files = list(self.meta.asset_file_def)
        for key in ("saved_model_assets", "serving_assets"):
            for packed in self.meta.collection_def[key].any_list.value:
                files.append(type(self.meta)().asset_file_def.add().FromString(packed.value))
        folder = Path(self.job["path"]).parent / "assets"
        return {self.find(file.tensor_info.name): str(folder / Path(file.filename).name) for file in files}

    def checkpoint(self) -> str:
        path, prefix = Path(self.job["path"]), str(self.job["weights"])
        if not prefix and self.job["format"].startswith("SavedModel"):
            prefix = str(path.parent / "variables" / "variables")
        elif not prefix and self.job["format"].startswith("MetaGraph") and path.suffix:
            prefix = str(path.with_suffix(""))
        if prefix and (os.path.isfile(prefix) or os.path.isfile(prefix + ".index")):
            return prefix
        shards = prefix + "-?????-of-?????"
        return shards if prefix and tf.io.gfile.glob(shards) else ""

    def restore(self, session: Any, prefix: str) -> None:
        saver = self.meta.saver_def
        restores = [op for op in self.ops("NoOp") if op.name.split("/")[-1] == "restore_all"]
        try:
            if saver.restore_op_name:
                filename = self.find(saver.filename_tensor_name)
                self.run(session, saver.restore_op_name, {**self.assets(), filename: prefix})
            elif restores:
                readers = self.ops(*RESTORE_OPS)
                self.run(session, restores[0], {op.inputs[0]: prefix for op in readers})
            else:
                self.restore_by_name(session, prefix)
        except tf.errors.NotFoundError:  # the checkpoint lacks some of the saver's variables
            self.restore_by_name(session, prefix)

    def restore_by_name(self, session: Any, prefix: str) -> None:
        reader = tf.train.load_checkpoint(prefix)
        for variable in self.ops(*VARIABLE_OPS):
            if reader.has_tensor(variable.name):
                with self.graph.as_default():
                    value = tf.constant(reader.get_tensor(variable.name))
                    if variable.type == "VarHandleOp":
                        self.run(
                            session, tf.raw_ops.AssignVariableOp(resource=variable.outputs[0], value=value)
                        )
                    else:
                        self.run(
                            session,
                            tf.raw_ops.Assign(ref=variable.outputs[0], value=value, validate_shape=False),
                        )

    def initialise(self, session: Any) -> None:
        """Gives the variables and tables their first values."""
        # For a variable that the checkpoint lacks: its initialiser, else what a reset op gives it.
        starts = []
        for variable in self.ops(*VARIABLE_OPS):
            users = variable.outputs[0].consumers()
            assigns = [op for op in users if op.type in ("Assign", "AssignVariableOp")]
            constants = [op for op in assigns if op.inputs[1].op.type in ("Const", "Fill")]
            own = [op for op in constants if op.name == variable.name + "/Assign"]
            if constants:
                starts.append((own or constants)[0])
        self.run(session, starts, self.feeds())
        if self.checkpoint():
            self.restore(session, self.checkpoint())
        signature = self.meta.signature_def.get("__saved_model_init_op")
        names = [output.name for output in signature.outputs.values()] if signature else []
        names += [name for key in INIT_COLLECTIONS for name in self.meta.collection_def[key].node_list.value]
        if names:
            self.run(session, names, self.assets())
        elif "SavedModel" not in self.job["format"]:
            fills = ("InitializeTable", "LookupTableImport")
            for op in self.graph.get_operations():
                if op.type.startswith(fills) and op.inputs[0].op.type.startswith("HashTable"):
                    self.run(session, op, self.feeds())

    def feeds(self) -> dict[Any, Any]:
        # Thaw turns a training switch off unless it is given.
        switches = [op.outputs[0] for op in self.ops("Placeholder") if op.outputs[0].dtype == tf.bool]
        feeds = {switch: parse_setting("false", switch) for switch in switches}
        for name, text in self.job["set"].items():
            tensor = self.find(self.tensor_name(self.signature.inputs, {"name": name, "tensor": name}))
            feeds[tensor] = parse_setting(text, tensor)
        for i, endpoint in enumerate(self.job["inputs"]):
            feeds[self.find(self.tensor_name(self.signature.inputs, endpoint))] = read_array(i)
        return {**self.assets(), **feeds}

    def fetch(self, tensors: Any) -> Any:
        """From the initial state."""
        with tf.compat.v1.Session(graph=self.graph) as session:
            self.initialise(session)
            return self.run(session, tensors, self.feeds())

    def run(self, session: Any, fetches: Any, feeds: dict[Any, Any] | None = None) -> Any:
        wanted = [getattr(each, "name", each) for each in tf.nest.flatten(fetches)]
        nodes = needed_nodes(self.meta.graph_def, wanted, {tensor.name for tensor in feeds or {}})
        require_harmless(self.job, self.meta.graph_def, nodes)
        return session.run(fetches, feeds)

    def outputs(self) -> Any:
        return self.fetch(
            [self.find(self.tensor_name(self.signature.outputs, each)) for each in self.job["outputs"]]
        )

    def inner(self, names: list[str]) -> Any:
        if not self.is_inlined and self.meta.graph_def.library.function:
            inline_calls(self.meta.graph_def, self.graph)
            self.graph, self.is_inlined = self.load(), True
        known = {output.name: output for op in self.graph.get_operations() for output in op.outputs}
        # What is read from a reference may have changed since, and the further outputs of these are scratch.
        scratch = [
            out
            for op in self.ops("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
            for out in op.outputs[1:]
        ]
        for output in scratch + [op.outputs[0] for op in self.ops(*VARIABLE_OPS)]:
            del known[output.name]
        arrays = {name: known[name] for name in names if name in known}
        return self.fetch({name: t for name, t in arrays.items() if t.dtype not in (tf.resource, tf.variant)})


class MethodModel:
    """A SavedModel of TensorFlow 2 that has no signatures."""

    def __init__(self, job: dict[str, Any], meta: Any) -> None:
        self.job = job
        self.name = f"TensorFlow {tf.__version__}"
        # Loading it may run any of the functions that its objects have.
        calls = [tf.compat.v1.NodeDef(op=name) for name in meta.object_graph_def.concrete_functions]
        require_harmless(job, meta.graph_def, calls)

    def outputs(self) -> Any:
        model = tf.saved_model.load(str(Path(self.job["path"]).parent))
        method = operator.attrgetter(self.job["signature"].split("/")[0])(model)
        results = method(*(tf.constant(read_array(i)) for i in range(len(self.job["inputs"]))))
        return [tensor.numpy() for tensor in listed_outputs(results, self.job)]

    def inner(self, names: list[str]) -> Any:
        return {}


def listed_outputs(results: Any, job: dict[str, Any]) -> Any:
    names = [output["name"] for output in job["outputs"]]
    if isinstance(results, dict) and set(names) == set(results):
        return [results[name] for name in names]
    return tf.nest.flatten(results)


def keras_config(path: Path, kind: str) -> str:
    """Read without Keras."""
    if path.is_dir():
        path /= "config.json"
    if kind == "JSON":
        return path.read_text(encoding="utf-8-sig")
    if kind == "archive":
        with zipfile.ZipFile(path) as archive:
            return archive.read("config.json").decode("utf-8-sig")
    with importlib.import_module("h5py").File(path, "r") as file:
        text = file.attrs["model_config"]
    return str(text.decode() if isinstance(text, bytes) else text)


def refuse_bytecode(entry: dict[str, Any]) -> dict[str, Any]:
    if any(entry.get(key) in ("Lambda", "__lambda__") for key in ("class_name", "registered_name")) or any(
        key.endswith("_type") and value == "lambda" for key, value in entry.items()
    ):
        raise Refusal("the model has a Lambda, whose code Keras would run; use --against reference")
    return entry


def retinanet_layers() -> dict[str, Any]:
    try:
        return dict(importlib.import_module("keras_retinanet.models").backbone("resnet50").custom_objects)
    except ImportError:
        return {}


def nested_layers(model: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for layer in model.layers:
        yield prefix + layer.name, layer
        if hasattr(layer, "layers"):
            yield from nested_layers(layer, f"{prefix}{layer.name}/")


class KerasModel:
    def __init__(self, job: dict[str, Any]) -> None:
        self.job = job
        _, major, self.kind = job["format"].split()
        self.config = keras_config(Path(job["path"]), self.kind)
        json.loads(self.config, object_hook=refuse_bytecode)
        failures: list[Exception] = []
        for package in (
            ["keras", "tensorflow.keras"] if major == "3" else ["tf_keras", "keras", "tensorflow.keras"]
        ):
            try:
                self.keras = importlib.import_module(package)
                self.model = self.load()
                break
            except Exception as failure:
                failures.append(failure)
        else:
            raise next((each for each in failures if not isinstance(each, ImportError)), failures[-1])
        self.name = f"Keras {getattr(self.keras, '__version__', '2')} on TensorFlow {tf.__version__}"
        self.wanted: list[str] = []
        self.calls: dict[str, list[Any]] = {}
        for path, layer in nested_layers(self.model):
            layer.call = self.recording(path, layer.call)

    def load(self) -> Any:
        path, models = Path(self.job["path"]), self.keras.models
        options: dict[str, Any] = {"custom_objects": retinanet_layers()}
        if path.name == "config.json" and (path.parent / "model.weights.h5").exists():
            path = path.parent
        if self.kind == "JSON" and not path.is_dir():
            model = models.model_from_json(self.config, **options)
        else:
            if "safe_mode" in inspect.signature(models.load_model).parameters:
                options["safe_mode"] = True
            # Keras goes by the name's ending.
            link = FOLDER / ("model.h5" if self.kind == "HDF5" else "model.keras")
            if not path.is_dir() and not link.exists():
                link.symlink_to(path.resolve())
            model = models.load_model(str(path if path.is_dir() else link), compile=False, **options)
        if self.job["weights"]:
            model.load_weights(self.job["weights"])
        return model

    def recording(self, path: str, call: Any) -> Any:
        @functools.wraps(call)
        def record(*args: Any, **kwargs: Any) -> Any:
            results = call(*args, **kwargs)
            if any(name.rpartition(":")[0] == path for name in self.wanted):
                self.calls.setdefault(path, []).append(tf.nest.flatten(results))
            return results

        return record

    def arguments(self) -> Any:
        inputs, given = self.model.inputs, self.job["inputs"]
        structure = getattr(self.model, "input", inputs)
        keys = {id(value): key for key, value in structure.items()} if isinstance(structure, dict) else {}
        arrays = {endpoint["tensor"]: read_array(i) for i, endpoint in enumerate(given)}
        values = []
        for tensor in inputs:
            layer = tensor._keras_history[0].name
            setting = self.job["set"].get(keys.get(id(tensor), layer))
            if setting is not None:
                value = parse_setting(setting, tensor)
            elif len(inputs) == len(given) == 1:
                value = read_array(0)
            else:  # an input that the chosen outputs do not need is not fed
                value = arrays[f"{layer}:0"] if f"{layer}:0" in arrays else parse_setting("0", tensor)
            values.append(tf.constant(value, tensor.dtype))
        return tf.nest.pack_sequence_as(structure, values)

    def run(self, names: list[str]) -> tuple[Any, dict[str, Any]]:
        """The model's own outputs, and those of the named tensors whose layer is called just once."""
        for _, layer in nested_layers(self.model):
            if getattr(layer, "stateful", False):
                layer.reset_states()
        self.wanted, self.calls = names, {}
        results = self.model(self.arguments())
        once = {path: calls[0] for path, calls in self.calls.items() if len(calls) == 1}
        found = {f"{path}:{i}": tensor for path, tensors in once.items() for i, tensor in enumerate(tensors)}
        return results, {name: found[name] for name in names if found.get(name) is not None}

    def evaluate(self, tensors: Any) -> Any:
        if tf.executing_eagerly():
            return tf.nest.map_structure(lambda tensor: tf.convert_to_tensor(tensor).numpy(), tensors)
        return self.keras.backend.get_session().run(tensors)

    def outputs(self) -> Any:
        if self.job["has_own_outputs"]:
            return self.evaluate(listed_outputs(self.run([])[0], self.job))
        names = [output["tensor"] for output in self.job["outputs"]]
        found = self.inner(names)
        if len(found) < len(set(names)):
            raise Refusal("Keras cannot give the output of a shared layer; leave out --outputs")
        return [found[name] for name in names]

    def inner(self, names: list[str]) -> Any:
        return self.evaluate(self.run(names)[1])


def open_model(job: dict[str, Any]) -> GraphModel | MethodModel | KerasModel:
    if job["format"].startswith("Keras"):
        return KerasModel(job)
    meta = read_meta_graph(job)
    if meta.HasField("object_graph_def") and job["signature"] not in meta.signature_def:
        return MethodModel(job, meta)
    return GraphModel(job, meta)


def batches(inner: list[dict[str, Any]]) -> Iterator[dict[str, int]]:
    """The position of each tensor, for as many at a time as may be in memory."""
    batch: dict[str, int] = {}
    size = 0
    for position, entry in enumerate(inner):
        batch[entry["tensor"]] = position
        size += entry["bytes"]
        if size > MOST_BYTES_A_RUN or position == len(inner) - 1:
            yield batch
            batch, size = {}, 0


def first_line(error: Exception) -> str:
    """TensorFlow 2 starts with a stack trace, and gives the cause at the end."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [""]
    causes = [line for line, after in zip(lines, lines[1:]) if after.startswith("[[")]  # noqa: B905, RUF007
    return f"{type(error).__name__}: {(causes or lines)[0][:400]}"


def answer(job: dict[str, Any]) -> dict[str, str]:
    model = open_model(job)
    # The outputs come from a run of their own, with nothing else fetched.
    for i, value in enumerate(model.outputs()):
        write_array(f"output{i}", value)
    try:
        for batch in batches(job["inner"]):
            for name, value in model.inner(list(batch)).items():
                write_array(f"inner{batch[name]}", value)
    except Exception as error:
        return {
            "name": model.name,
            "note": f"{model.name} did not give the inner tensors ({first_line(error)}).",
        }
    return {"name": model.name}


def main() -> dict[str, str]:
    global np, tf
    # oneDNN's kernels and a GPU's give other answers than TensorFlow's own.
    os.environ.update(TF_ENABLE_ONEDNN_OPTS="0", CUDA_VISIBLE_DEVICES="-1", KERAS_BACKEND="tensorflow")
    try:
        np, tf = importlib.import_module("numpy"), importlib.import_module("tensorflow")
    except ImportError as error:
        return {"error": f"{sys.executable} cannot import TensorFlow ({error}); name another with --python"}
    job = json.loads((FOLDER / "job.json").read_text(encoding="ascii"))
    try:
        return answer(job)
    except Refusal as refusal:
        return {"error": f"{job['path']}: {refusal}"}
    except Exception as error:
        cause = f"TensorFlow {tf.__version__} cannot run it ({first_line(error)})"
        advice = "name a --python with the packages that wrote it, or use another --against"
        return {"error": f"{job['path']}: {cause}; {advice}"}


if __name__ == "__main__":
    (FOLDER / "result.json").write_text(json.dumps(main()), encoding="ascii")
