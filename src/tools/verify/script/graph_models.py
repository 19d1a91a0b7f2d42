"""Runs TensorFlow's own formats."""

from __future__ import annotations

import operator
import os
from pathlib import Path
from typing import Any

import tensorflow as tf
from graph_defs import RESTORE_OPS, inline_calls, needed_nodes, read_meta_graph, require_harmless
from job_data import listed_outputs, parse_setting, read_array

VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp")
INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op", "serving_init_op")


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


def open_graph(job: dict[str, Any]) -> GraphModel | MethodModel:
    meta = read_meta_graph(job)
    if meta.HasField("object_graph_def") and job["signature"] not in meta.signature_def:
        return MethodModel(job, meta)
    return GraphModel(job, meta)
