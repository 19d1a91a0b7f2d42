"""Converts a signature of a SavedModel that TensorFlow 2 has loaded."""

import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ..._errors import UnsupportedError
from ._calibration import engine_inputs, narrow
from ._engines import Converter, Use
from ._graphs import (
    GraphDef,
    all_nodes,
    function_references,
    make_constant,
    needed_by,
    prepare,
    updated_variables,
    v1,
)
from ._signatures import in_order, input_keys, with_inputs_of


def convert_function(
    signatures: Mapping[str, Any], key: str, converter: Converter, int8_samples: Iterable[Any] | None
) -> Any:
    """The result shares the tables, and the variables that any of the signatures writes."""
    function = signatures[key]
    graph = function.graph.as_graph_def()
    names = input_keys(function)
    arguments = function.inputs[: len(function.inputs) - len(function.captured_inputs)]
    fetches = _roots(function, graph)
    captures = _freeze_captures(function, graph, set().union(*map(_written_by, signatures.values())))
    inputs = [*(tensor.name for tensor in arguments), *captures]
    graph = converter.convert(prepare(graph, fetches + inputs), [Use(fetches, inputs)], {})
    if int8_samples is not None:
        probe = _as_function(graph, inputs, engine_inputs(graph, converter.outermost))
        found = (probe(*in_order(feeds, names), *captures.values()) for feeds in int8_samples)
        narrow(graph, converter.outermost, [tf.nest.map_structure(np.asarray, sample) for sample in found])
    converted = _as_function(graph, inputs, fetches)

    def signature(*feeds: Any) -> Any:
        results = converted(*feeds, *captures.values())[: len(function.outputs)]
        for result, original in zip(results, function.outputs, strict=True):
            result.set_shape(original.shape)
        return tf.nest.pack_sequence_as(function.structured_outputs, results, expand_composites=True)

    return with_inputs_of(function, signature)


def _as_function(graph: GraphDef, inputs: list[str], fetches: Any) -> Any:
    _rename_functions(graph)
    imported = v1.wrap_function(lambda: tf.graph_util.import_graph_def(graph, name=""), [])
    return imported.prune(*tf.nest.map_structure(imported.graph.as_graph_element, (inputs, fetches)))


def _roots(function: Any, graph: GraphDef) -> list[str]:
    """Its outputs, and then its other effects."""
    outputs = [tensor.name for tensor in function.outputs]
    needed = needed_by(graph, outputs)
    return outputs + [op.name for op in function.graph.control_outputs if op.name not in needed]


def _captures(function: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The captured tensors, and the variables among them, by the node that is fed each."""
    placeholders = function.inputs[len(function.inputs) - len(function.captured_inputs) :]
    captures = {
        inner.op.name: outer for inner, outer in zip(placeholders, function.captured_inputs, strict=True)
    }
    by_handle = {id(variable.handle): variable for variable in function.variables}
    return captures, {
        name: by_handle[id(outer)] for name, outer in captures.items() if id(outer) in by_handle
    }


def _written_by(function: Any) -> set[int | str]:
    """The identities of its variables' handles, and the names of its TensorFlow 1 variables."""
    graph = function.graph.as_graph_def()
    captures, variables = _captures(function)
    for node in graph.node:
        if node.name in variables:
            node.op = "VarHandleOp"
            node.attr["dtype"].type = variables[node.name].dtype.as_datatype_enum
    updated = updated_variables(graph, _roots(function, graph))
    return {id(captures[name]) if name in captures else name for name in updated}


def _freeze_captures(function: Any, graph: GraphDef, written: set[int | str]) -> dict[str, Any]:
    """Gives the captured tensors that did not become constants, by the tensor that is fed each."""
    captures, variables = _captures(function)
    for node in graph.node:
        if node.op in ("Variable", "VariableV2"):
            # TensorFlow 2 finds a reference variable by its node's name, which a call changes.
            if node.name in written:
                raise UnsupportedError(
                    f"the model writes {node.name!r}, a TensorFlow 1 variable; use TrtGraphConverter"
                )
            with function.graph.as_default():
                read = tf.identity(function.graph.get_tensor_by_name(f"{node.name}:0"))
            value = function.prune([], read)()
            make_constant(node, value.numpy(), value.dtype)
        value = variables.get(node.name, captures.get(node.name))
        # A string may be the path of an asset, which changes when the model moves.
        if value is None or value.dtype in (tf.resource, tf.variant, tf.string):
            continue
        if id(captures[node.name]) in written:
            continue
        make_constant(node, value.numpy(), value.dtype)
        del captures[node.name]
    return {f"{name}:0": outer for name, outer in captures.items()}


def _rename_functions(graph: GraphDef) -> None:
    """The process still knows the original functions by their names."""
    names = {f.signature.name: f"{f.signature.name}_{uuid.uuid4().hex[:8]}" for f in graph.library.function}
    for function in graph.library.function:
        function.signature.name = names[function.signature.name]
    for node in all_nodes(graph):
        node.op = names.get(node.op, node.op)
        for reference in function_references(node):
            reference.name = names[reference.name]
