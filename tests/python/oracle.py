"""Tests ops against TensorFlow. A test module lists its cases as data, and ends with `table`:

    CASES = [
        Case("Sum", floats(2, 3), [-1], keep_dims=True),
        Case("ConcatV2", [floats(2), floats(3)], 0),
        Case("MatMul", floats(2, 3), const(floats(3, 4))),
        Case(lambda x: tf.nn.moments(x, [0]), floats(4, 3)),
        Case("FloorDiv", ints(3), 0).fails("divided by zero"),
    ]
    test_op = table(CASES)

A case is a raw op's name or a function of tensors, then the inputs in order, then the attributes (or the
function's keywords). A numpy array or scalar is fed. `const(...)` is a constant, and so is a plain Python
value or list of them (as int32, float32, bool or string). A list of arrays is a list of inputs.

Thaw loads each case three times: with static shapes; with unknown dimensions, and without the attributes
that have their default value; and with unknown ranks. Both engines run twice, so state is compared too.
"""

import copy
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import op_coverage
import pytest
import tensorflow as tf
import thaw
from tensorflow.python.framework import op_def_library, op_def_registry

bfloat16 = tf.bfloat16.as_numpy_dtype

# Of the sum of an element's magnitude and the tensor's typical one.
TOLERANCES = {
    "float64": 1e-10,
    "complex128": 1e-10,
    "float32": 2e-5,
    "complex64": 2e-5,
    "float16": 4e-3,
    "bfloat16": 3e-2,
}

# The graph runs as it is written, on the calling thread.
SESSION_CONFIG = tf.compat.v1.ConfigProto(
    device_count={"GPU": 0},
    inter_op_parallelism_threads=-1,
    intra_op_parallelism_threads=1,
    graph_options={
        "optimizer_options": {"opt_level": "L0"},
        "rewrite_options": {"disable_meta_optimizer": True},
    },
)

_random = np.random.RandomState(0)


def reseed():
    _random.seed(0)


def floats(*shape, dtype=np.float32, low=-2.0, high=2.0):
    """Random floats, or complex numbers with both parts in the range."""
    values = _random.uniform(low, high, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * _random.uniform(low, high, shape)
    return np.asarray(values).astype(dtype)


def ints(*shape, dtype=np.int32, low=-9, high=10):
    """Random integers from `low` up to but not including `high`; negative ones wrap if the type has none."""
    return np.asarray(_random.randint(low, high, shape, np.int64)).astype(dtype)


def bools(*shape):
    return np.asarray(_random.uniform(size=shape) < 0.5)


def as_array(value):
    """A numpy array as TensorFlow would read `value`: strings are bytes objects."""
    array = np.asarray(value)
    if array.dtype.kind in "SUO":
        texts = np.array(value, dtype=object)
        encoded = [text.encode() if isinstance(text, str) else bytes(text) for text in texts.flat]
        return np.array(encoded, dtype=object).reshape(texts.shape)
    if isinstance(value, np.ndarray | np.generic):
        return array
    return array.astype(
        {"i": np.int32, "f": np.float32, "c": np.complex64}.get(array.dtype.kind, array.dtype)
    )


@dataclass(eq=False)
class Input:
    array: np.ndarray
    is_constant: bool

    def __str__(self):
        if self.is_constant and self.array.size <= 4 and self.array.dtype.kind in "ib":
            return str(self.array.tolist())
        return f"{self.array.dtype.name}{list(self.array.shape)}"


def const(value, dtype=None):
    return Input(as_array(value if dtype is None else np.asarray(value, dtype)), is_constant=True)


def _as_input(value):
    if isinstance(value, Input):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return Input(as_array(value), is_constant=False)
    if isinstance(value, list) and (
        not value or any(isinstance(v, Input | np.ndarray | np.generic) for v in value)
    ):
        return [_as_input(item) for item in value]
    return const(value)


class Case:
    def __init__(self, op, /, *inputs, **attrs):
        self.op = op
        self.inputs = [_as_input(value) for value in inputs]
        self.attrs = attrs
        self.oracle = None
        self.error = None
        self.is_refused = False
        self.tolerance = None
        self.kept_outputs = None
        self.needs_rank = False
        self.new_name = None

    def _with(self, **changes):
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    def fails(self, words=""):
        """TensorFlow fails on it, and Thaw calls it bad input in a message that matches `words`."""
        return self._with(error=words)

    def refused(self, words=""):
        """Thaw calls it unsupported, in a message that matches `words`."""
        return self._with(error=words, is_refused=True)

    def within(self, tolerance):
        return self._with(tolerance=tolerance)

    def outputs(self, *indices):
        """Compares these outputs alone, where TensorFlow leaves the others undefined."""
        return self._with(kept_outputs=indices)

    def ranked(self):
        """Leaves out the run with unknown ranks."""
        return self._with(needs_rank=True)

    def like(self, function):
        """Takes the answers from another function of the same inputs, where TensorFlow has no CPU kernel."""
        return self._with(oracle=function)

    def renamed(self, op):
        """Gives Thaw the node as an `op`, which TensorFlow no longer has. The answers come from `like`."""
        return self._with(new_name=op)

    def channels_first(self, *images, **attrs):
        """This channels-last case, run as NCHW or NCDHW with itself as the oracle.

        The first output and the inputs at the positions `images` (by default the first) are transposed, and
        so are strides, ksize, dilations and explicit_paddings. `attrs` replace other attributes.
        """
        images = images or (0,)
        rank = self.inputs[images[0]].array.ndim
        to_first, to_last = [0, rank - 1, *range(1, rank - 1)], [0, *range(2, rank), 1]
        moved = {"data_format": "NCDHW" if rank == 5 else "NCHW"}
        for name in self.attrs.keys() & {"strides", "ksize", "dilations", "explicit_paddings"}:
            moved[name] = np.reshape(self.attrs[name], (rank, -1))[to_first].ravel().tolist()

        def oracle(*inputs):
            first, *rest = self._apply(
                [tf.transpose(x, to_last) if i in images else x for i, x in enumerate(inputs)]
            )
            return [tf.transpose(first, to_first), *rest]

        inputs = [
            Input(x.array.transpose(to_first).copy(), x.is_constant) if i in images else x
            for i, x in enumerate(self.inputs)
        ]
        return self._with(inputs=inputs, attrs=self.attrs | moved | attrs, oracle=oracle)

    def _apply(self, tensors):
        if not isinstance(self.op, str):
            return tf.nest.flatten(self.op(*tensors, **self.attrs))
        op_def = op_def_registry.get(self.op)
        if op_def.HasField("deprecation"):
            tf.import_graph_def(tf.compat.v1.GraphDef(versions={"producer": op_def.deprecation.version - 1}))
        arguments = {arg.name: tensor for arg, tensor in zip(op_def.input_arg, tensors, strict=True)}
        inferred = {
            n for arg in op_def.input_arg for n in (arg.type_attr, arg.number_attr, arg.type_list_attr)
        }
        defaults = {attr.name: None for attr in op_def.attr if attr.name not in inferred}
        return tf.nest.flatten(op_def_library.apply_op(self.op, **arguments, **defaults | self.attrs))

    def __str__(self):
        name = self.new_name or self.op if isinstance(self.op, str) else self.op.__name__.strip("<>")
        inputs = [str(x) for x in tf.nest.flatten(self.inputs)]
        attrs = [f"{key}={getattr(value, 'name', value)!s:.20}" for key, value in self.attrs.items()]
        return f"{name}({','.join(inputs + attrs)})".replace(" ", "")


def _set_shape(node, shape):
    node.attr["shape"].shape.CopyFrom(tf.TensorShape(shape).as_proto())


def _strip_defaults(node):
    op_def = op_def_registry.get(node.op)
    for attr in op_def.attr if op_def and node.op != "Placeholder" else []:
        if attr.HasField("default_value") and node.attr.get(attr.name) == attr.default_value:
            del node.attr[attr.name]


def _plain(array):
    """The array as Thaw's Python package has it: bfloat16 is float32, and quantised types are integers."""
    if array.dtype.names:
        return array.view(array.dtype[0])
    return array.astype(np.float32) if array.dtype == bfloat16 else array


class _Graph:
    def __init__(self, case, function):
        # Where TensorFlow sees neither shapes nor constants, only its kernel can object to them.
        is_opaque = isinstance(case.op, str) or (case.error is not None and not case.is_refused)
        self.fed = {}

        def add_input(value):
            if value.is_constant and not is_opaque:
                return tf.constant(value.array)
            shape = None if is_opaque else value.array.shape
            tensor = tf.compat.v1.placeholder(tf.as_dtype(value.array.dtype), shape, f"input{len(self.fed)}")
            self.fed[tensor.op.name] = value
            return tensor

        with tf.Graph().as_default() as self.graph:
            results = tf.nest.flatten(function(tf.nest.map_structure(add_input, case.inputs)))
            kept = case.kept_outputs or range(len(results))
            self.outputs = [tf.identity(results[i], f"output{i}").op.name for i in kept]
        self.definition = self.graph.as_graph_def()
        for node in self.definition.node:
            if case.new_name and node.op == case.op:
                node.op = case.new_name
        self.feed = {name: _plain(value.array) for name, value in self.fed.items() if not value.is_constant}

    def run_tensorflow(self):
        feed = {f"{name}:0": value.array for name, value in self.fed.items()}
        with tf.compat.v1.Session(graph=self.graph, config=SESSION_CONFIG) as session:
            return [session.run([f"{name}:0" for name in self.outputs], feed) for _ in range(2)]

    def load_in_thaw(self, known):
        """`known` says what the file tells of its inputs: "shapes", "ranks" or "nothing"."""
        graph_def = copy.deepcopy(self.definition)
        for node in graph_def.node:
            value = self.fed.get(node.name)
            if value and value.is_constant:
                node.op = "Const"
                del node.attr["shape"]
                node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value.array))
            elif value:
                shape = value.array.shape
                _set_shape(node, {"shapes": shape, "ranks": [None] * len(shape), "nothing": None}[known])
            elif known == "ranks":
                _strip_defaults(node)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "case.pb")
            path.write_bytes(graph_def.SerializeToString())
            return thaw.load(str(path), inputs=list(self.feed), outputs=self.outputs)


def load(case):
    """The case as a Thaw model, and its feed: for answers that TensorFlow's are no measure of."""
    graph = _Graph(case, case._apply)
    return graph.load_in_thaw("shapes"), graph.feed


def assert_same(actual, expected, tolerance=None, what=""):
    op_coverage.note_comparison()
    expected = as_array(expected)
    tolerance = TOLERANCES.get(expected.dtype.name, 0) if tolerance is None else tolerance
    actual, expected = _plain(np.asarray(actual)), _plain(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), what
    if tolerance == 0 or expected.dtype.kind in "bO":
        np.testing.assert_array_equal(actual, expected, err_msg=what)
        return
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    actual, expected = actual.astype(wide), expected.astype(wide)
    magnitudes = np.abs(expected[np.isfinite(expected) & (expected != 0)])
    typical = np.median(magnitudes) if magnitudes.size else 1
    np.testing.assert_allclose(actual, expected, tolerance, tolerance * typical, equal_nan=True, err_msg=what)


def _check_error(case, graph, variants):
    if not case.is_refused:
        with pytest.raises(tf.errors.OpError):
            graph.run_tensorflow()
    for known in variants:
        with pytest.raises(
            thaw.UnsupportedError if case.is_refused else thaw.InputError, match=case.error or None
        ):
            graph.load_in_thaw(known).run(graph.feed)


def check(case):
    graph = _Graph(case, case._apply)
    variants = ["shapes", "ranks", "nothing"][: (2 if case.needs_rank else 3) if graph.feed else 1]
    if case.error is not None:
        _check_error(case, graph, variants)
        return
    oracle = _Graph(case, lambda tensors: case.oracle(*tensors)) if case.oracle else graph
    runs = oracle.run_tensorflow()
    for known in variants:
        model = graph.load_in_thaw(known)
        for number, answers in enumerate(runs):
            results = model.run(graph.feed)
            for name, expected in zip(graph.outputs, answers, strict=True):
                assert_same(
                    results[name], expected, case.tolerance, f"{name} of run {number}, knowing {known}"
                )


def table(cases):
    """The test of a module's cases."""

    @pytest.mark.parametrize("case", cases, ids=str)
    def test(case):
        check(case)

    reseed()  # the next module's data is the same whether or not this one was imported
    return test
