"""Each case runs twice in one session, so what it leaves in its variables is compared too."""

import numpy as np
import pytest
import tensorflow as tf
import thaw
from oracle import SESSION_CONFIG, assert_same, floats, ints

ops = tf.raw_ops
v1 = tf.compat.v1

START = floats(4, 3)
ROWS = {"indices": np.int32([2, 0]), "updates": floats(2, 3, low=0.5)}
CELLS = {"indices": np.int64([[2, 1], [0, 0]]), "updates": floats(2)}
SLICE = {
    "begin": np.int32([1, 0]),
    "end": np.int32([4, 0]),
    "strides": np.int32([2, 1]),
    "value": floats(2, 3),
}


def after(dependencies, make):
    with tf.control_dependencies(dependencies):
        return make()


def update(op, /, start=START, attrs=None, **inputs):
    """The op on a variable of the kind that it takes, and the variable's value after it."""

    def build(feed):
        is_resource = "Resource" in op or "VariableOp" in op
        variable = v1.Variable(start, use_resource=is_resource)
        target = variable.handle if is_resource else variable
        function = getattr(ops, op)
        first = function.__wrapped__.__code__.co_varnames[0]
        done = function(**{first: target}, **{name: feed(x) for name, x in inputs.items()}, **(attrs or {}))
        results = [after([done], variable.read_value)]
        return [*results, done] if isinstance(done, tf.Tensor) else results

    build.__name__ = op
    return build


def shape_and_presence(feed):
    resource, reference = (v1.Variable(START, use_resource=kind) for kind in (True, False))
    return [
        ops.VariableShape(input=resource.handle, out_type=tf.int64),
        after([ops.DisableCopyOnRead(resource=resource.handle)], resource.is_initialized),
        v1.is_variable_initialized(reference),
        reference * feed(floats(3)),
    ]


def set_on_first_use(feed):
    handle = ops.VarHandleOp(dtype=tf.float32, shape=[3], shared_name="lazy")
    was_set = ops.VarIsInitializedOp(resource=handle)
    step = feed(floats(3))
    value = tf.cond(
        was_set, lambda: ops.ReadVariableOp(resource=handle, dtype=tf.float32) + step, lambda: step
    )
    return [was_set, after([ops.AssignVariableOp(resource=handle, value=value)], lambda: tf.identity(value))]


def read_keeps_old_value(feed):
    variable = v1.Variable(START, use_resource=True)
    old = variable.read_value()
    return [old, after([old], lambda: variable.assign_add(feed(START)))]


def reference_is_read_when_used(feed):
    variable = v1.Variable(START, use_resource=False)
    step = feed(START)
    before = variable * step
    added = after([before], lambda: variable.assign_add(step))
    return [before, after([added], lambda: variable * step)]


def growing(feed):
    variable = tf.Variable(ints(1), shape=[None])
    return [variable.assign(tf.concat([variable, feed(ints(2))], 0))]


def strings(feed):
    variable = tf.Variable(["a", "b"])
    return [variable.assign(variable + feed(np.array([b"x", b"yz"], object)))]


def temporary(feed):
    total = ops.Assign(
        ref=ops.TemporaryVariable(shape=[3], dtype=tf.float32, var_name="sum"), value=feed(floats(3))
    )
    return [ops.DestroyTemporaryVariable(ref=ops.AssignAdd(ref=total, value=feed(floats(3))), var_name="sum")]


def in_loop_and_branch(feed):
    total, weights = tf.Variable(floats(3)), tf.Variable(floats(3))

    @tf.function
    def run(x):
        for i in tf.range(4):
            if i % 2 == 0:
                total.assign_add(x * weights)
        return total * 1

    return [run(feed(floats(3)))]


def reference_in_loop(feed):
    total = v1.Variable(floats(3), use_resource=False)
    x = feed(floats(3))

    def step(i, seen):
        return after([total.assign_add(x + 0 * seen)], lambda: (i + 1, seen + total))

    v1.disable_control_flow_v2()
    try:
        return tf.while_loop(lambda i, _: i < 3, step, [0, tf.zeros(3)], parallel_iterations=1)
    finally:
        v1.enable_control_flow_v2()


def chosen_at_run_time(feed):
    a, b = tf.Variable(floats(3)), tf.Variable(floats(3))
    handle = tf.cond(feed(np.array(False)), lambda: a.handle, lambda: b.handle)
    added = ops.AssignAddVariableOp(resource=handle, value=feed(floats(3)))
    return after([added], lambda: [a.read_value(), b.read_value()])


CASES = [
    *[
        update(f"Assign{verb}{kind}", value=floats(4, 3))
        for verb in ("", "Add", "Sub")
        for kind in ("", "VariableOp")
    ],
    *[
        update(f"{kind}Scatter{verb}", **ROWS)
        for verb in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max")
        for kind in ("", "Resource")
    ],
    *[
        update(f"{kind}ScatterNd{verb}", **CELLS)
        for verb in ("Update", "Add", "Sub", "Min", "Max")
        for kind in ("", "Resource")
    ],
    update("ResourceScatterAdd", indices=np.int64([[1, 1]]), updates=floats()),
    *[update(f"{kind}StridedSliceAssign", attrs={"end_mask": 2}, **SLICE) for kind in ("", "Resource")],
    update("CountUpTo", np.int64(3), {"limit": 5}),
    update("ResourceCountUpTo", np.int32(3), {"limit": 5, "T": tf.int32}),
    update("ResourceGather", attrs={"dtype": tf.float32}, indices=np.int32([[3, 0]])),
    update("ResourceGather", attrs={"dtype": tf.float32, "batch_dims": 1}, indices=ints(4, 2, low=0, high=3)),
    update("ResourceGatherNd", attrs={"dtype": tf.float32}, indices=CELLS["indices"]),
    shape_and_presence,
    set_on_first_use,
    read_keeps_old_value,
    reference_is_read_when_used,
    growing,
    strings,
    temporary,
    in_loop_and_branch,
    reference_in_loop,
    chosen_at_run_time,
]


def both_engines(build, folder):
    """A function that runs the case in TensorFlow, and one that runs it in Thaw."""
    feeds = {}

    def feed(array):
        tensor = v1.placeholder(tf.as_dtype(array.dtype), array.shape)
        feeds[tensor.op.name] = array
        return tensor

    with tf.Graph().as_default() as graph:
        outputs = [tf.identity(result).op.name for result in build(feed)]
        session = v1.Session(config=SESSION_CONFIG)
        session.run(v1.global_variables_initializer())
    model = thaw.load(
        tf.io.write_graph(graph, str(folder), "case.pb", False), inputs=list(feeds), outputs=outputs
    )
    named_feeds = {f"{name}:0": array for name, array in feeds.items()}
    return lambda: session.run([f"{name}:0" for name in outputs], named_feeds), lambda: model.run(
        feeds
    ).values()


@pytest.mark.parametrize("build", CASES, ids=lambda build: build.__name__)
def test_two_runs(build, tmp_path):
    run_tensorflow, run_thaw = both_engines(build, tmp_path)
    for _ in range(2):
        for actual, expected in zip(run_thaw(), run_tensorflow(), strict=True):
            assert_same(actual, expected)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (update("CountUpTo", np.int32(5), {"limit": 5}), "limit of 5"),
        (update("ResourceGather", attrs={"dtype": tf.float32}, indices=np.int32([4])), "4"),
        (update("ScatterAdd", indices=np.int32([-1]), updates=floats(1, 3)), "-1"),
    ],
)
def test_failure(build, words, tmp_path):
    run_tensorflow, run_thaw = both_engines(build, tmp_path)
    with pytest.raises(tf.errors.OpError):
        run_tensorflow()
    with pytest.raises(thaw.InputError, match=words):
        run_thaw()
