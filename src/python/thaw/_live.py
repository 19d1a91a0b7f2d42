"""Objects of the user's own TensorFlow, which traces them into a SavedModel that Thaw then reads."""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ._errors import InputError, UnsupportedError

_TRACE_IT = "get_concrete_function(tf.TensorSpec(shape, dtype))"


class Names(NamedTuple):
    """Each maps a name to its place among the flattened tensors, in the order that the user sees."""

    inputs: dict[str, int]
    outputs: dict[str, int]


class _Callee(NamedTuple):
    specs: list[Any]
    call: Callable[[list[Any]], object]  # on tensors of those specs
    inputs: dict[str, int]
    outputs: dict[str, int] | None  # None if only the trace can tell


def is_graph_def(source: Any) -> bool:
    return getattr(getattr(source, "DESCRIPTOR", None), "full_name", None) == "tensorflow.GraphDef"


def export(source: Any, folder: str) -> Names:
    """Writes a Keras model, a tf.function or a concrete function as a SavedModel."""
    # Whoever has such an object has imported TensorFlow.
    tf: Any = sys.modules.get("tensorflow")
    callee = _callee(tf, source)
    names = Names(callee.inputs, {})

    def flat(*tensors: Any) -> dict[str, Any]:
        results = callee.call(list(tensors))
        names.outputs.update(callee.outputs or _result_places(tf, results))
        return {f"output_{i}": result for i, result in enumerate(tf.nest.flatten(results))}

    specs = [tf.TensorSpec(spec.shape, spec.dtype, f"input_{i}") for i, spec in enumerate(callee.specs)]
    traced = tf.function(flat).get_concrete_function(*specs)
    _dense(tf, list(traced.structured_outputs.values()), "gives")
    root = tf.Module()
    root.captured = [*traced.variables, *_resources(traced)]
    tf.saved_model.save(root, folder, traced, tf.saved_model.SaveOptions(experimental_custom_gradients=False))
    _rename(Path(folder, "saved_model.pb"), names)
    return names


def _callee(tf: Any, source: Any) -> _Callee:
    if hasattr(source, "layers") and hasattr(source, "predict"):
        return _of_keras(tf, source)
    if tf and isinstance(source, tf.types.experimental.ConcreteFunction):
        return _of_concrete(tf, source)
    if tf and hasattr(source, "get_concrete_function"):
        try:
            concrete = source.get_concrete_function()
        except TypeError as error:
            if source.input_signature is not None:
                raise
            raise InputError(
                f"the tf.function has no input_signature; give it one, or load its {_TRACE_IT}"
            ) from error
        return _of_concrete(tf, concrete)
    raise InputError(
        "a model is a path, a Keras model, a tf.function, a concrete function or a GraphDef, "
        f"not a {type(source).__name__}"
    )


def _of_concrete(tf: Any, function: Any) -> _Callee:
    placeholders = function.inputs[: len(function.inputs) - len(function.captured_inputs)]
    signature = function.structured_input_signature
    leaves = tf.nest.flatten(signature) if signature else []
    specs = _dense(tf, [leaf for leaf in leaves if isinstance(leaf, tf.TypeSpec)], "takes")

    def call(tensors: list[Any]) -> object:
        if not signature:
            return function(*tensors)
        rest = iter(tensors)
        filled = [next(rest) if isinstance(leaf, tf.TypeSpec) else leaf for leaf in leaves]
        arguments, keywords = tf.nest.pack_sequence_as(signature, filled)
        return function(*arguments, **keywords)

    declared = [spec.name for spec in specs] if signature else [None] * len(placeholders)
    inputs = [name or tensor.op.name for name, tensor in zip(declared, placeholders, strict=True)]
    return _Callee(placeholders, call, _places(None, inputs), _result_places(tf, function.structured_outputs))


def _of_keras(tf: Any, model: Any) -> _Callee:
    is_keras_3 = hasattr(model, "stateless_call")
    backend = sys.modules["keras"].backend.backend() if is_keras_3 else "tensorflow"
    if backend != "tensorflow":
        raise UnsupportedError(
            f"Keras runs on {backend} here, which Thaw cannot trace; load the model's .keras file, "
            "or set KERAS_BACKEND=tensorflow"
        )
    if not getattr(model, "inputs", None):
        raise InputError(
            "the Keras model does not declare its inputs; start it with keras.Input, or load "
            f"tf.function(lambda x: model(x, training=False)).{_TRACE_IT}"
        )
    network = getattr(model, "_functional", model)  # where Keras 3 keeps a Sequential's graph
    inputs, outputs = tf.nest.flatten(network.input), tf.nest.flatten(network.output)
    if any(getattr(x, "sparse", False) is True or getattr(x, "ragged", False) for x in inputs):
        raise UnsupportedError("the model takes a sparse or ragged tensor; Thaw takes dense ones")
    _dense(tf, [x.type_spec for x in inputs if hasattr(x, "type_spec")], "takes")
    # As in Keras, only a stateful model is bound to the size of batch that it declares.
    is_stateful = any(getattr(layer, "stateful", False) for layer in model._flatten_layers())
    shapes = [x.shape if is_stateful or not len(x.shape) else [None, *x.shape[1:]] for x in inputs]
    # A subclass's own `call` need not give the outputs that the model declares.
    is_as_declared = type(model).call.__module__.partition(".")[0] in ("keras", "tf_keras", "tensorflow")
    return _Callee(
        [tf.TensorSpec(shape, x.dtype) for shape, x in zip(shapes, inputs, strict=True)],
        lambda tensors: model(tf.nest.pack_sequence_as(network.input, tensors), training=False),
        _places(network.input, [x._keras_history[0].name for x in inputs]),
        _places(network.output, [_keras_name(tf, network, y) for y in outputs]) if is_as_declared else None,
    )


def _keras_name(tf: Any, network: Any, tensor: Any) -> str:
    """A layer's outputs are numbered on from one of its calls in this model to the next."""
    layer, call, index = tensor._keras_history
    own = {id(node) for nodes in network._nodes_by_depth.values() for node in nodes}
    earlier = [node for node in layer._inbound_nodes[:call] if id(node) in own]
    index += sum(len(tf.nest.flatten(node.outputs)) for node in earlier)
    return f"{layer.name}:{index}" if index else str(layer.name)


def _result_places(tf: Any, results: object) -> dict[str, int]:
    return _places(results, [f"output_{i}" for i in range(len(tf.nest.flatten(results)))])


def _places(structure: object, fallbacks: list[str]) -> dict[str, int]:
    """A dictionary of tensors names them by its keys, which TensorFlow flattens in sorted order."""
    if isinstance(structure, Mapping) and len(structure) == len(fallbacks):
        keys = sorted(structure)
        return {str(key): keys.index(key) for key in structure}
    places: dict[str, int] = {}
    for place, wanted in enumerate(fallbacks):
        name, copy = wanted, 0
        while name in places:
            copy += 1
            name = f"{wanted.partition(':')[0]}_{copy}"
        places[name] = place
    return places


def _dense(tf: Any, values: list[Any], verb: str) -> list[Any]:
    for value in values:
        if not isinstance(value, tf.Tensor | tf.TensorSpec | tf.Variable):
            raise UnsupportedError(
                f"the model {verb} a {type(value).__name__}; wrap it in a tf.function of dense tensors alone"
            )
    return values


def _resources(function: Any) -> list[Any]:
    """The tables that a function uses, which a SavedModel must be told of."""
    owners = (getattr(handle, "_parent_trackable", None) for handle in function.captured_inputs)
    return [owner() for owner in owners if owner]


def _rename(file: Path, names: Names) -> None:
    """TensorFlow would refuse or alter some names, such as "split:1", so they are put in afterwards."""
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    saved = SavedModel.FromString(file.read_bytes())
    signature = saved.meta_graphs[0].signature_def["serving_default"]
    for kind, tensors, places in [
        ("input", signature.inputs, names.inputs),
        ("output", signature.outputs, names.outputs),
    ]:
        numbered = {key: tensor.SerializeToString() for key, tensor in tensors.items()}
        tensors.clear()
        for name, place in places.items():
            tensors[name].ParseFromString(numbered[f"{kind}_{place}"])
    file.write_bytes(saved.SerializeToString())
