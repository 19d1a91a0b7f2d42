"""Converts what a TensorFlow 1 session runs: a GraphDef, or a MetaGraph of a SavedModel."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.variable_pb2 import VariableDef
from tensorflow.core.protobuf.meta_graph_pb2 import AssetFileDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from ..._errors import InputError
from ._engines import Converter, Use
from ._graphs import VARIABLE_OPS, GraphDef, Port, make_constant, needed_by, prepare, updated_variables, v1

_INIT_SIGNATURE = "__saved_model_init_op"
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")
_ASSET_COLLECTION = "saved_model_assets"
_VARIABLE_COLLECTIONS = ("variables", "trainable_variables", "local_variables")
_DENIED = "is on the denylist"


@dataclass
class SessionModel:
    meta: Any
    folders: list[Path] = field(default_factory=list)  # of the source, which the result needs too

    def save(self, folder: Path) -> None:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} exists and is not an empty folder; name another")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            staged = Path(scratch, "model")
            (staged / "variables").mkdir(parents=True)
            for source in self.folders:
                shutil.copytree(source, staged / source.name, dirs_exist_ok=True)
            model = SavedModel(saved_model_schema_version=1, meta_graphs=[self.meta])
            (staged / "saved_model.pb").write_bytes(model.SerializeToString(deterministic=True))
            staged.replace(folder)

    def sample(
        self,
        tensors: Any,
        runs: int,
        make_feeds: Callable[[], Any] | None,
        make_input_map: Callable[[], Any] | None,
    ) -> list[Any]:
        """The values of `tensors` in each run."""
        with tempfile.TemporaryDirectory() as folder, v1.Session(graph=tf.Graph()) as session:
            self.save(Path(folder))
            input_map = make_input_map() if make_input_map else {}
            v1.saved_model.load(session, self.meta.meta_info_def.tags, folder, input_map=input_map)
            mapped = {Port.parse(name): tensor for name, tensor in input_map.items()}
            fetches = tf.nest.map_structure(lambda name: mapped.get(Port.parse(name), name), tensors)
            return [session.run(fetches, make_feeds() if make_feeds else None) for _ in range(runs)]


def convert_graph_def(
    graph: GraphDef, outputs: Sequence[str], denied: Sequence[str], converter: Converter
) -> SessionModel:
    """With one signature, of its placeholders and outputs. Its variables have no values, so they stay."""
    read = {Port.parse(text).node for node in graph.node for text in node.input}
    outputs = [*outputs, *denied] or [node.name for node in graph.node if node.name not in read]
    placeholders = [node.name for node in graph.node if node.op.startswith("Placeholder")]
    graph = prepare(graph, [*outputs, *(node.name for node in graph.node if node.op == "Placeholder")])
    untouched = {Port.parse(name).node: _DENIED for name in denied}
    meta = v1.MetaGraphDef(graph_def=converter.convert(graph, [Use(outputs)], untouched, denied))
    meta.meta_info_def.tags.append(tf.saved_model.SERVING)

    with tf.Graph().as_default() as typed:
        tf.graph_util.import_graph_def(meta.graph_def, name="")
    needed = needed_by(meta.graph_def, outputs)
    inputs = [
        name
        for name in placeholders
        if name in needed and typed.get_operation_by_name(name).type == "Placeholder"
    ]
    signature = meta.signature_def[tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY]
    signature.method_name = tf.saved_model.PREDICT_METHOD_NAME
    for infos, names in ((signature.inputs, inputs), (signature.outputs, outputs)):
        for port in map(Port.parse, names):
            for tensor in typed.get_operation_by_name(port.node).outputs[port.slot : port.slot + 1]:
                info = infos[str(port)]
                info.name, info.dtype = tensor.name, tensor.dtype.base_dtype.as_datatype_enum
                info.tensor_shape.CopyFrom(tensor.shape.as_proto())
    return SessionModel(meta)


def convert_saved_model(
    folder: Path,
    tags: Sequence[str],
    key: str | None,
    outputs: Sequence[str],
    denied: Sequence[str],
    converter: Converter,
) -> SessionModel:
    """With all its signatures. What they write stays in TensorFlow, with the saver and the checkpoint."""
    config = v1.ConfigProto(graph_options={"rewrite_options": {"disable_meta_optimizer": True}})
    with v1.Session(graph=tf.Graph(), config=config) as session:
        source = v1.saved_model.load(session, tags, str(folder), clear_devices=True)
        uses = _uses(source, key, [*outputs, *denied])
        setup = _setup_nodes(source)
        roots = [*setup, *(name for use in uses for name in (*use.outputs, *use.inputs))]
        updated = updated_variables(source.graph_def, roots)
        needed = needed_by(source.graph_def, roots)
        nodes = [node for node in source.graph_def.node if node.name in needed]
        values = _read(
            session, [node for node in nodes if node.op in VARIABLE_OPS and node.name not in updated]
        )
    has_state = any(
        n.name not in values and (n.op in VARIABLE_OPS or n.op.startswith("Mutable")) for n in nodes
    )

    meta = v1.MetaGraphDef(signature_def=source.signature_def, asset_file_def=source.asset_file_def)
    meta.signature_def.pop("__saved_model_train_op", None)
    meta.meta_info_def.tags.extend(source.meta_info_def.tags)
    for name in (*_INIT_COLLECTIONS, _ASSET_COLLECTION, *(_VARIABLE_COLLECTIONS if has_state else ())):
        if name in source.collection_def:
            meta.collection_def[name].CopyFrom(source.collection_def[name])
    if has_state and source.HasField("saver_def"):
        meta.saver_def.CopyFrom(source.saver_def)
    fed = [*setup, *denied, meta.saver_def.filename_tensor_name]
    setup += _state_nodes(meta)
    _freeze(source.graph_def, values, nodes if has_state else None)
    untouched = {Port.parse(name).node: "sets the model up" for name in setup}
    untouched |= {Port.parse(name).node: _DENIED for name in denied}
    graph = prepare(source.graph_def, [*roots, *setup])
    meta.graph_def.CopyFrom(converter.convert(graph, uses, untouched, fed))
    folders = [folder / name for name in ("assets", "assets.extra", *(["variables"] if has_state else []))]
    return SessionModel(meta, [path for path in folders if path.is_dir()])


def _uses(meta: Any, key: str | None, named: Sequence[str]) -> list[Use]:
    """What is `named` is one more output of the signatures that compute it, or else a use of its own."""
    keys = sorted(name for name in meta.signature_def if not name.startswith("__saved_model_"))
    if key and key not in keys:
        raise InputError(f"the SavedModel has no signature {key!r}; its signatures are {keys}")
    if not keys and not named:
        raise InputError("the SavedModel has no signatures; name its outputs")
    uses = []
    for signature in (meta.signature_def[name] for name in keys):
        outputs, inputs = _tensors(signature.outputs.values()), _tensors(signature.inputs.values())
        needed = needed_by(meta.graph_def, outputs, inputs)
        uses.append(Use(outputs + [name for name in named if Port.parse(name).node in needed], inputs))
    others = [name for name in named if not any(name in use.outputs for use in uses)]
    return [*uses, Use(others)] if others else uses


def _tensors(infos: Iterable[Any]) -> list[str]:
    names = []
    for info in infos:
        sparse = info.coo_sparse
        names += [
            info.name,
            sparse.values_tensor_name,
            sparse.indices_tensor_name,
            sparse.dense_shape_tensor_name,
        ]
        names += _tensors(info.composite_tensor.components)
    return sorted(filter(None, names))


def _setup_nodes(meta: Any) -> list[str]:
    """The init op, and the tensors that are fed the paths of assets."""
    names = _tensors(asset.tensor_info for asset in meta.asset_file_def)
    if _INIT_SIGNATURE in meta.signature_def:
        names += _tensors(meta.signature_def[_INIT_SIGNATURE].outputs.values())
    for key, collection in meta.collection_def.items():
        if key in _INIT_COLLECTIONS:
            names += collection.node_list.value
        elif key == _ASSET_COLLECTION:
            names += _tensors(
                AssetFileDef.FromString(packed.value).tensor_info for packed in collection.any_list.value
            )
    return names


def _state_nodes(meta: Any) -> list[str]:
    """Those that the saver and the collections of variables name."""
    saver = meta.saver_def
    names = [saver.filename_tensor_name, saver.save_tensor_name, saver.restore_op_name]
    for key in set(_VARIABLE_COLLECTIONS).intersection(meta.collection_def):
        for variable in map(VariableDef.FromString, meta.collection_def[key].bytes_list.value):
            names += [
                variable.variable_name,
                variable.initializer_name,
                variable.snapshot_name,
                variable.initial_value_name,
            ]
    return sorted(filter(None, names))


def _read(session: Any, variables: list[Any]) -> dict[str, Any]:
    """The values of those that have one."""
    is_set, values = {}, {}
    for node in variables:
        tensor = values[node.name] = session.graph.get_tensor_by_name(f"{node.name}:0")
        if node.op == "VarHandleOp":
            is_set[node.name] = tf.raw_ops.VarIsInitializedOp(resource=tensor)
            values[node.name] = tf.raw_ops.ReadVariableOp(resource=tensor, dtype=node.attr["dtype"].type)
        else:
            is_set[node.name] = tf.raw_ops.IsVariableInitialized(ref=tensor)
    if not variables:
        return {}
    return dict(session.run({name: values[name] for name, flag in session.run(is_set).items() if flag}))


def _freeze(graph: GraphDef, values: dict[str, Any], readers: list[Any] | None) -> None:
    """With `readers`, only these get the constants, and the variables stay for the saver."""
    twins = {}
    for node in [node for node in graph.node if node.name in values]:
        constant = node if readers is None else graph.node.add(name=f"{node.name}/thaw_constant")
        make_constant(constant, values[node.name], tf.as_dtype(node.attr["dtype"].type))
        twins[Port(node.name)] = constant.name
    for node in readers or []:
        node.input[:] = [twins.get(Port.parse(text), text) for text in node.input]
