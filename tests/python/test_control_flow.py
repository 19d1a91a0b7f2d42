"""Conditions, loops and functions, in the forms of TensorFlow 1 and 2, against TensorFlow."""

import random
import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import thaw
from graphs import add_node, assert_runs_like, load, new_graph, v1
from oracle import assert_same, floats
from small_models import command
from tensorflow.python.framework import convert_to_constants, function, op_def_registry
from tensorflow.python.ops import control_flow_ops

both_forms = pytest.mark.parametrize("functional", [False, True], ids=["Switch", "If"])
FEEDS = [{"x": floats(3), "p": np.bool_(p), "q": np.bool_(q)} for p in (0, 1) for q in (0, 1)]


def inputs(shape=(None,)):
    return v1.placeholder(tf.float32, shape, "x"), *(v1.placeholder(tf.bool, [], name) for name in "pq")


def assert_imports(graph, *outputs, graph_def=None):
    model = load(graph_def or graph, inputs=["x", "p", "q"], outputs=[y.name for y in outputs])
    assert_runs_like(model, graph, *FEEDS)


class RandomProgram:
    """Statements add to the values in scope, which are float vectors of any length."""

    def __init__(self, seed, flags):
        self.random = random.Random(seed)
        self.flags = flags

    def block(self, scope, depth, count):
        scope = list(scope)
        for _ in range(self.random.randint(1, 3)):
            nested = [self.cond, self.cond, self.loop, self.case, self.call] if depth else []
            scope += self.random.choice([self.arithmetic, *nested])(scope, depth - 1)
        return [scope[-1], *self.random.choices(scope, k=count - 1)]

    def predicate(self, scope):
        fed = self.random.choice(self.flags)
        return self.random.choice(
            [fed, fed, tf.reduce_sum(self.random.choice(scope)) > 0.3, tf.constant(True)]
        )

    def arithmetic(self, scope, _):
        a, b = self.random.choices(scope, k=2)
        steps = [
            lambda: tf.sin(a) + tf.reduce_max(b),
            lambda: tf.concat([a, b[:1]], 0),
            lambda: a * 0.5 - tf.cast(tf.size(b), tf.float32) / 8,
            lambda: tf.constant([0.25, -1.0]),
        ]
        return [self.random.choice(steps)()]

    def cond(self, scope, depth):
        count = self.random.randint(1, 3)
        branch = lambda: self.block(scope, depth, count)  # noqa: E731
        return v1.cond(self.predicate(scope), branch, branch, strict=True)

    def case(self, scope, depth):
        index = tf.size(self.random.choice(scope)) % 4 - 1
        return [tf.switch_case(index, [lambda: self.block(scope, 0, 1)[0]] * 3)]

    def loop(self, scope, depth):
        first = self.random.choices(scope, k=self.random.randint(1, 3))
        limit = self.random.choice([0, 2, tf.size(first[0]) % 3])

        def step(i, kept, *values):
            return i + 1, kept, *self.block([*scope, kept, *values], depth, len(values))

        shapes = [tf.TensorShape([])] + [tf.TensorShape([None])] * (len(first) + 1)
        return list(v1.while_loop(lambda i, *_: i < limit, step, (0, scope[0], *first), tuple(shapes))[1:])

    def call(self, scope, _):
        return [tf.function(lambda x: self.block([x], 0, 1)[0], autograph=False)(self.random.choice(scope))]


def share_equal_nodes(graph_def):
    """Merges equal nodes as optimisers do, after which separate conditions share their Switches."""
    first, renamed = {}, {}
    for node in list(graph_def.node):
        for i, name in enumerate(node.input):
            producer = name.lstrip("^").split(":")[0]
            node.input[i] = name.replace(producer, renamed.get(producer, producer), 1)
        if node.op in ("Identity", "Switch") and not node.name.startswith("output"):
            renamed[node.name] = first.setdefault((node.op, *node.input), node.name)


def hide_structure(graph_def, seed):
    """Shuffles the nodes, and takes the scopes out of their names."""
    renamed = {node.name: f"n{i}" for i, node in enumerate(graph_def.node) if "/" in node.name}
    for node in graph_def.node:
        node.name = renamed.get(node.name, node.name)
        for i, name in enumerate(node.input):
            producer = name.lstrip("^").split(":")[0]
            node.input[i] = name.replace(producer, renamed.get(producer, producer), 1)
    order = random.Random(seed)
    graph_def.node.sort(key=lambda _: order.random())


@pytest.mark.parametrize(
    ("functional", "seed"), [(False, seed) for seed in range(16)] + [(True, seed) for seed in range(6)]
)
def test_random_programs(functional, seed):
    with new_graph(functional) as graph:
        x, *flags = inputs([3] if seed % 3 else [None])
        results = RandomProgram(seed, flags).block([x], 2 if functional else 3, 2)
        outputs = [tf.identity(result, "output") for result in results]
    graph_def = graph.as_graph_def()
    if seed % 2:
        share_equal_nodes(graph_def)
    hide_structure(graph_def, seed)
    assert_imports(graph, *outputs, graph_def=graph_def)


def test_conditions_that_share_nodes_and_wait_for_each_other():
    with new_graph() as graph:
        x, p, _ = inputs()
        no, yes = control_flow_ops.switch(x, p)
        shared = tf.sin(yes)
        between = control_flow_ops.merge([no, shared])[0] + 1
        y = control_flow_ops.merge([no * between, shared - between])[0]
    assert_imports(graph, y, between)


def test_a_merge_of_separate_switches():
    with new_graph() as graph:
        x, p, q = inputs()
        choice = tf.cast(p, tf.int32) + tf.cast(q, tf.int32)
        merged = control_flow_ops.merge(
            [control_flow_ops.switch(x, tf.equal(choice, i))[1] * i for i in range(3)]
        )
    assert_imports(graph, *merged)


def test_an_output_in_a_branch_exists_only_if_that_is_taken():
    with new_graph() as graph:
        x, p, _ = inputs()
        tf.cond(p, lambda: tf.negative(x, "y"), lambda: x)
    model = load(graph, inputs=["x", "p", "q"], outputs=["cond/y"])
    assert_same(model.run(FEEDS[-1])["cond/y"], -FEEDS[-1]["x"])
    with pytest.raises(thaw.InputError, match="not taken"):
        model.run(FEEDS[0])
    with pytest.raises(thaw.InputError, match="never taken"):
        load(graph, set={"p": False}, outputs=["cond/y"])


@pytest.mark.parametrize(
    "options", [{"outputs": ["while/y"]}, {"inputs": ["while/Enter_1", "while/LoopCond"]}]
)
def test_a_loop_cannot_be_cut(options):
    with new_graph() as graph:
        loop = tf.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, tf.negative(y, "y")), [0, inputs()[0]])
        tf.identity(loop[1], "z")
    with pytest.raises(thaw.InputError, match="loop"):
        load(graph, **options)


@both_forms
def test_a_dropped_branch_needs_no_support(functional):
    with new_graph(functional) as graph:
        x, p, _ = inputs()
        noise = v1.py_func(np.negative, [x], tf.float32)
        tf.identity(tf.cond(p, lambda: x + noise, lambda: -x), "y")
    assert_same(load(graph, set={"p": False}).run(np.float32([1]))["y"], np.float32([-1]))
    with pytest.raises(thaw.UnsupportedError, match="PyFunc"):
        load(graph)


@both_forms
def test_a_branch_may_be_invalid_for_shapes_that_never_reach_it(functional):
    with new_graph(functional) as graph:
        x, p, _ = inputs()
        tf.identity(tf.cond(p, lambda: x + [1.0, 2.0], lambda: -x), "y")  # noqa: RUF005
    model = load(graph, inputs=["x", "p", "q"], shape={"x": [3]})
    assert_runs_like(model, graph, FEEDS[0])
    with pytest.raises(thaw.InputError, match="cond/add"):
        model.run(FEEDS[-1])


@both_forms
def test_assertions_run_where_they_are(functional):
    with new_graph(functional) as graph:
        x, p, _ = inputs()

        def step(i):
            with tf.control_dependencies([tf.Assert(p | (i < 2), ["step", i])]):
                return [i + 1]

        tf.identity(tf.while_loop(lambda i: i < tf.size(x), step, [0])[0], "y")
    model = load(graph, inputs=["x", "p", "q"], outputs=["y"])
    assert_runs_like(model, graph, FEEDS[-1])
    with pytest.raises(thaw.InputError, match=r"step.*2"):
        model.run(FEEDS[0])


def test_values_that_only_gradients_read_need_no_support():
    with new_graph(functional=True) as graph:
        x, p, _ = inputs()
        y = tf.cond(p, lambda: tf.sin(x) * x, lambda: tf.exp(x * x))
        y = tf.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, tf.tanh(y) * y), [0, y])[1]
        tf.gradients(y, x)
    assert_imports(graph, y)


def test_conditions_that_are_not_booleans():
    with new_graph(functional=True) as graph:
        x, p, _ = inputs()
        yes, no = (tf.function(f).get_concrete_function(x) for f in (lambda x: x + 1, lambda x: -x))
        number = tf.cast(p, tf.int32)
        outputs = [
            tf.raw_ops.If(cond=cond, input=[x], Tout=[tf.float32], then_branch=yes, else_branch=no)[0]
            for cond in (number, x[:number])
        ]
    assert_imports(graph, *outputs)


def test_every_kind_of_call():
    @function.Defun(tf.float32)
    def named(x):
        values, indices = tf.nn.top_k(x, 2)
        return values, tf.split(indices, 2)[1]

    compiled = tf.function(lambda x: x[:2] * 2, jit_compile=True)
    with new_graph(functional=True) as graph:
        x = inputs()[0]
        outputs = [*named(x), tf.function(lambda x: compiled(x) + named(-x)[0])(x)]
    assert_imports(graph, *outputs)


def function_graph(*bodies):
    """y = f0(x), where the function fN passes its argument through the ops in bodies[N]."""
    graph_def = v1.GraphDef()
    add_node(graph_def, "x", "Placeholder", dtype={"type": "DT_FLOAT"})
    add_node(graph_def, "y", "f0", "x")
    for number, ops in enumerate(bodies):
        signature = {"name": f"f{number}", "input_arg": [{"name": "a"}], "output_arg": [{"name": "y"}]}
        body = graph_def.library.function.add(signature=signature)
        last = "a"
        for i, op in enumerate(ops):
            body.node_def.add(name=f"n{i}", op=op, input=[last])
            last = f"n{i}:y:0"
        body.ret["y"] = last
    return graph_def


@pytest.mark.parametrize("attribute", ["segment_func", "segment_funcdef_name"])
def test_a_tensorrt_engine_runs_its_segment(attribute):
    graph_def = function_graph(["Neg"])
    value = {"func": {"name": "f0"}} if attribute == "segment_func" else {"s": b"f0"}
    add_node(graph_def, "z", "TRTEngineOp", "x", **{attribute: value})
    assert_same(load(graph_def, outputs=["z"]).run(np.float32(2))["z"], np.float32(-2))


def test_attributes_that_a_function_leaves_open():
    graph_def = function_graph(["f1"], ["Cast"])
    outer, inner = graph_def.library.function
    for body, declared, used in ((outer, "U", "V"), (inner, "V", "DstT")):
        body.signature.attr.add(name=declared)
        body.node_def[0].attr[used].placeholder = declared
    graph_def.node[1].attr["U"].type = tf.int32.as_datatype_enum
    add_node(graph_def, "z", "f0", "x", U={"type": "DT_BOOL"})
    results = load(graph_def).run(np.float32(2.5))
    assert_same(results["y"], np.int32(2))
    assert_same(results["z"], np.True_)


@pytest.mark.parametrize(
    ("bodies", "error", "words"),
    [
        ([["f1"], ["f0"]], thaw.UnsupportedError, "calls itself"),
        ([["f1"], ["Acme"]], thaw.UnsupportedError, "Acme at 'y/n0/n0'"),
        ([[f"f{i + 1}"] for i in range(200)], thaw.InputError, "nested more than 100"),
        ([[f"f{i + 1}"] * 2 for i in range(60)], thaw.InputError, "more than 1000000 nodes"),
    ],
    ids=["recursive", "unknown", "deep", "huge"],
)
def test_functions_that_cannot_be_inlined(bodies, error, words):
    with pytest.raises(error, match=words):
        load(function_graph(*bodies))


def test_conditions_nested_too_deep():
    graph_def = v1.GraphDef()
    add_node(graph_def, "s0", "Placeholder", dtype={"type": "DT_BOOL"})
    for i in range(40):
        add_node(graph_def, f"s{i + 1}", "Switch", f"s{i}", f"s{i}")
    with pytest.raises(thaw.InputError, match="nested more than 32"):
        load(graph_def, outputs=["s40"])


def test_a_function_that_was_frozen_with_its_control_flow_lowered():
    @tf.function(autograph=False)
    def step(x, i):
        tf.debugging.assert_all_finite(x, "x")

        def inner():
            return tf.switch_case(i - 1, [lambda: x + 5, lambda: tf.ones(3)])

        return tf.switch_case(i, [lambda: x * 2, inner, inner, lambda: tf.switch_case(i, [lambda: -x])])

    @tf.function(autograph=False)
    def program(x, first):
        return tf.while_loop(
            lambda i, _: i < first + 2, lambda i, y: (i + 1, step(y, i)), [first, step(x, first)]
        )[1]

    traced = program.get_concrete_function(tf.TensorSpec([3]), tf.TensorSpec([], tf.int32))
    frozen = convert_to_constants.convert_variables_to_constants_v2(traced).graph.as_graph_def()
    assert "_SwitchN" in {node.op for node in frozen.node}
    model = load(frozen)
    assert [spec.name for spec in model.outputs] == ["Identity"]
    for first in np.arange(-2, 5, dtype=np.int32):
        x = floats(3)
        assert_same(model.run({"x": x, "first": first})["Identity"], traced(x, first).numpy())


def test_output_arguments_are_those_of_tensorflow():
    source = Path(__file__).parents[2] / "src/formats/tensorflow/output_arguments.cc"
    rows = re.findall(r'\{"([^"]+)",\s+"([^"]+)"\}', re.sub(r'"\s+"', "", source.read_text()))
    table = {op: arguments.split() for ops, arguments in rows for op in ops.split()}
    supported = command("ops").stdout.split()
    for op_def in filter(None, map(op_def_registry.get, supported)):
        arguments = [f"{a.name}*{a.number_attr or a.type_list_attr}".rstrip("*") for a in op_def.output_arg]
        assert table.get(op_def.name) == (arguments if len(arguments) > 1 else None), op_def.name


def test_rewired_graphs_never_crash():
    with new_graph() as graph:
        x, *flags = inputs()
        RandomProgram(2, flags).loop([x], 1)
    choices = random.Random(0)
    refusals = 0
    for _ in range(200):
        graph_def = graph.as_graph_def()
        nodes = [node for node in graph_def.node if node.input]
        node = choices.choice(nodes)
        other = choices.choice(nodes).name + choices.choice(["", ":1"])
        node.input[choices.randrange(len(node.input))] = other
        choices.choice(nodes).op = choices.choice(["Merge", "Switch", "Identity", "Exit", "NextIteration"])
        try:
            load(graph_def)
        except (thaw.InputError, thaw.UnsupportedError):
            refusals += 1
    assert refusals > 50
