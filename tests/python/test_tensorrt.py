"""TF-TRT's workflows, with Thaw's engines inside TensorFlow."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import thaw
from graphs import freeze, new_graph, v1
from numpy.testing import assert_allclose
from oracle import SESSION_CONFIG

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

X = np.float32([[1, -2], [3, 4]])
WEIGHTS = np.float32([[0.5, -1], [2, 0.25]])


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def trt(cache, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", cache)
    from thaw.compat.tensorrt import trt_convert

    return trt_convert


def layer(x, w=WEIGHTS):
    return tf.tanh(tf.matmul(x, w) + 1)


def expected_layer(x):
    return np.tanh(x @ WEIGHTS + 1)


def negate_in_python(x):
    y = v1.py_func(np.negative, [x], tf.float32)
    y.set_shape(x.shape)
    return y


def ops_of(graph):
    return [node.op for body in (graph.node, *(f.node_def for f in graph.library.function)) for node in body]


def run(graph, fetches, feeds):
    with v1.Session(graph=tf.Graph(), config=SESSION_CONFIG) as session:
        tf.import_graph_def(graph, name="")
        return session.run(fetches, feeds)


def in_new_process(code, **environment):
    environment = {**os.environ, "PYTHONPATH": str(Path(thaw.__file__).parents[1]), **environment}
    return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)


def test_a_python_function_in_the_middle_leaves_two_engines(trt, capsys):
    with new_graph() as graph:
        first = layer(v1.placeholder(tf.float32, [None, 2], "x"))
        tf.add(layer(negate_in_python(first)), first, "y")
    converted = trt.create_inference_graph(graph.as_graph_def(), ["y"], max_batch_size=8)
    assert sorted(ops_of(converted)) == ["Identity", "Placeholder", "PyFunc", "ThawEngine", "ThawEngine"]
    report = capsys.readouterr().err
    assert "max_batch_size: no effect" in report
    assert "PyFunc is not supported by Thaw" in report
    first = expected_layer(X)
    assert_allclose(run(converted, "y:0", {"x:0": X}), expected_layer(-first) + first, atol=1e-5)


@pytest.mark.parametrize("functional", [False, True])
@pytest.mark.parametrize("calls_python", [False, True])
def test_loops_and_branches(trt, functional, calls_python):
    middle = negate_in_python if calls_python else tf.negative
    with new_graph(functional) as graph:
        w = tf.constant(WEIGHTS)

        def step(i, y, steps):
            y = tf.cond(i > 0, lambda: layer(middle(layer(y, w)), w), lambda: layer(y, w))
            return i + 1, y, steps.write(i, y)

        start = [0, v1.placeholder(tf.float32, [2, 2], "x"), tf.TensorArray(tf.float32, 3)]
        tf.identity(tf.while_loop(lambda i, *_: i < 3, step, start)[2].stack(), "y")
    converted = trt.create_inference_graph(graph.as_graph_def(), ["y:0"])
    assert "MatMul" not in ops_of(converted)
    assert ops_of(converted).count("ThawEngine") >= 3 if calls_python else len(converted.node) == 3
    assert_allclose(
        run(converted, "y:0", {"x:0": X}), run(graph.as_graph_def(), "y:0", {"x:0": X}), atol=1e-5
    )


def test_what_feeds_a_loop_and_what_follows_it_are_two_engines(trt):
    with new_graph() as graph:
        x = v1.placeholder(tf.float32, [2, 2], "x")
        first = layer(x)
        last = tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, negate_in_python(y + first)), [0, x])[1]
        tf.add(layer(last), first, "y")
    converted = trt.create_inference_graph(graph.as_graph_def(), ["y"])
    assert_allclose(run(converted, "y:0", {"x:0": X}), 2 * expected_layer(X), atol=1e-5)


def test_a_graph_that_freezing_broke_becomes_a_saved_model(trt):
    with new_graph() as graph:
        w = v1.Variable(WEIGHTS, use_resource=False, name="w")
        x = tf.strings.to_number(v1.placeholder(tf.string, [2, 2], "x"))
        y = tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y + tf.gather(w._ref(), i)), [0, x])[1]
        tf.strings.as_string(y, precision=2, name="y")
    trt.create_inference_graph(freeze(graph.as_graph_def(), w=WEIGHTS), ["y"], output_saved_model_dir="out")
    serve = tf.saved_model.load("out").signatures["serving_default"]
    assert serve(x=tf.constant([["1", "2"], ["3", "4"]]))["y"].numpy()[0].tolist() == [b"3.50", b"1.25"]
    with pytest.raises(tf.errors.InvalidArgumentError, match="StringToNumber"):
        serve(x=tf.constant([["1", "2"], ["3", "four"]]))


def test_converter_v2_freezes_reference_variables(trt):
    with new_graph(), v1.Session(config=SESSION_CONFIG) as session:
        x = v1.placeholder(tf.float32, [None, 2])
        y = layer(x, v1.Variable(WEIGHTS, use_resource=False))
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, "in", {"x": x}, {"y": y})
    converter = trt.TrtGraphConverterV2("in")
    converted = converter.convert()
    converter.save("out")
    for function in (converted, tf.saved_model.load("out").signatures["serving_default"]):
        assert_allclose(function(x=tf.constant(X))["y"], expected_layer(X), atol=1e-5)


@pytest.mark.parametrize("has_state", [False, True])
def test_converter_keeps_signatures_tables_and_state(trt, has_state):
    with new_graph(), v1.Session(config=SESSION_CONFIG) as session:
        x, word = v1.placeholder(tf.float32, [None, 2]), v1.placeholder(tf.string, [])
        table = v1.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["two"], [2.0]), 0.0)
        w, count = v1.Variable(WEIGHTS), v1.Variable(10.0, use_resource=False)
        y = layer(x, w) + (v1.assign_add(count, 1.0) if has_state else count)
        signatures = {
            "serving_default": v1.saved_model.predict_signature_def({"x": x}, {"y": y}),
            "words": v1.saved_model.predict_signature_def(
                {"word": word}, {"y": layer(w * table.lookup(word))}
            ),
        }
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder("in")
        builder.add_meta_graph_and_variables(session, ["serve"], signatures, main_op=v1.tables_initializer())
        builder.save()
    converter = trt.TrtGraphConverter(input_saved_model_dir="in")
    assert ops_of(converter.convert()).count("ThawEngine") == 2
    converter.save("out")
    with v1.Session(graph=tf.Graph(), config=SESSION_CONFIG) as session:
        assert (
            dict(v1.saved_model.load(session, ["serve"], "out").signature_def).items() >= signatures.items()
        )
        for calls in (1, 2):
            assert_allclose(
                session.run(y.name, {x.name: X}), expected_layer(X) + 10 + calls * has_state, atol=1e-5
            )
        looked_up = session.run(signatures["words"].outputs["y"].name, {word.name: "two"})
        assert_allclose(looked_up, expected_layer(2 * WEIGHTS), atol=1e-5)


def save_module():
    module = tf.Module()
    module.w, module.count = tf.Variable(WEIGHTS), tf.Variable(10.0)
    module.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["two"], [2.0]), 0.0)
    specs = [tf.TensorSpec([None, 2], tf.float32, "x"), tf.TensorSpec([], tf.string, "word")]

    @tf.function(input_signature=specs, autograph=False)
    def serve(x, word):
        y = tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, layer(y, module.w)), [0, x])[1]
        module.count.assign_add(1.0)
        return {"y": y * module.table.lookup(word)}

    other = tf.function(lambda: {"count": module.count + 0}, input_signature=[], autograph=False)
    tf.saved_model.save(module, "in", {"serving_default": serve, "other": other})
    return 2 * expected_layer(expected_layer(X))


def test_converter_v2(trt):
    expected = save_module()
    params = trt.DEFAULT_TRT_CONVERSION_PARAMS._replace(precision_mode=trt.TrtPrecisionMode.FP16)
    converter = trt.TrtGraphConverterV2("in", conversion_params=params)
    converted = converter.convert()
    ops = ops_of(converted.graph.as_graph_def())
    assert "ThawEngine" in ops
    assert "MatMul" not in ops
    assert_allclose(converted(x=tf.constant(X), word=tf.constant("two"))["y"], expected, atol=1e-2)
    converter.build(lambda: [{"x": X, "word": "two"}])
    lines = []
    converter.summary(print_fn=lines.append)
    assert any("AssignAddVariableOp has state" in line for line in lines)
    converter.save("out")
    loaded = tf.saved_model.load("out")
    results = loaded.signatures["serving_default"](x=tf.constant(X), word=tf.constant("two"))
    assert_allclose(results["y"], expected, atol=1e-2)
    assert loaded.signatures["other"]()["count"] == 13


def test_converter_v2_does_not_freeze_what_another_signature_writes(trt):
    module = tf.Module()
    module.w = tf.Variable(0 * WEIGHTS)
    bodies = {"serving_default": lambda x: layer(x, module.w), "set": lambda x: module.w.assign(x)}
    specs = [tf.TensorSpec([2, 2], name="x")]
    tf.saved_model.save(module, "in", {k: tf.function(f, specs, autograph=False) for k, f in bodies.items()})
    converter = trt.TrtGraphConverterV2("in")
    converter.convert()
    converter.save("out")
    loaded = tf.saved_model.load("out")
    loaded.signatures["set"](x=tf.constant(WEIGHTS))
    results = loaded.signatures["serving_default"](x=tf.constant(X))
    assert_allclose(results["output_0"], expected_layer(X), atol=1e-5)


def saved_inputs(folder, signature):
    with v1.Session(graph=tf.Graph()) as session:
        return v1.saved_model.load(session, ["serve"], folder).signature_def[signature].inputs


def test_converter_v2_keeps_keys_that_python_spells_and_sorts_otherwise(trt):
    specs = [tf.TensorSpec([2, 2], name=key) for key in ("x-1", "x2")]
    tf.saved_model.save(tf.Module(), "in", tf.function(lambda a, b: layer(a) - b, specs, autograph=False))
    converter = trt.TrtGraphConverterV2("in")
    converted = converter.convert()
    converter.save("out")
    assert set(saved_inputs("out", "serving_default")) == {"x-1", "x2"}
    for function in (converted, tf.saved_model.load("out").signatures["serving_default"]):
        results = function(**{"x-1": tf.constant(X), "x2": tf.constant(WEIGHTS)})
        assert_allclose(results["output_0"], expected_layer(X) - WEIGHTS, atol=1e-5)


@pytest.mark.thorough
def test_converter_v2_saves_the_keys_and_sparse_inputs_of_tensorflow_1(trt):
    with new_graph(), v1.Session(config=SESSION_CONFIG) as session:
        inputs = {"x:0": v1.placeholder(tf.float32, [2, 2]), "s": v1.sparse_placeholder(tf.float32)}
        y = layer(inputs["x:0"], v1.Variable(WEIGHTS)) + tf.sparse.to_dense(inputs["s"])
        session.run(v1.global_variables_initializer())
        signature = v1.saved_model.predict_signature_def(inputs, {"y:0": y})
        builder = v1.saved_model.Builder("in")
        builder.add_meta_graph_and_variables(
            session, ["serve"], {"serving_default": signature, "other": signature}
        )
        builder.save()
    arrays = {"x:0": X, "s_indices": np.int64([[0, 1]]), "s_values": [5.0], "s_dense_shape": np.int64([2, 2])}
    converter = trt.TrtGraphConverterV2("in")
    converter.convert()
    converter.build(lambda: [arrays])
    converter.save("out")
    loaded = tf.saved_model.load("out")
    for name in ("serving_default", "other"):
        assert set(saved_inputs("out", name)) == set(arrays)
        results = loaded.signatures[name](**{key: tf.constant(array) for key, array in arrays.items()})
        assert_allclose(results["y:0"], expected_layer(X) + np.float32([[0, 5], [0, 0]]), atol=1e-5)


def test_each_engine_of_a_function_has_its_own_weights(trt):
    module = tf.Module()
    module.w = tf.Variable(WEIGHTS)
    inner = tf.function(lambda x: layer(negate_in_python(layer(x, module.w)), module.w), autograph=False)
    serve = tf.function(lambda x: inner(x), input_signature=[tf.TensorSpec([None, 2])], autograph=False)
    tf.saved_model.save(module, "in", serve)
    graph = trt.create_inference_graph(None, [], input_saved_model_dir="in")
    assert [len(node.attr["Tin"].list.type) for node in graph.node if node.op == "ThawEngine"] == [1, 1]
    converted = trt.TrtGraphConverterV2("in").convert()
    assert_allclose(converted(tf.constant(X))["output_0"], expected_layer(-expected_layer(X)), atol=1e-5)


def test_int8_is_calibrated(trt):
    random = np.random.default_rng(0)
    kernel = np.float32(random.normal(size=(1, 1, 128, 128)))
    pictures = np.float32(random.uniform(size=(4, 1, 16, 16, 128)))
    with new_graph(), v1.Session(config=SESSION_CONFIG) as session:
        y = x = v1.placeholder(tf.float32, [1, 16, 16, 128], "x")
        for _ in range(3):
            y = tf.nn.relu(tf.nn.conv2d(y, kernel, 1, "SAME"))
        expected = session.run(y, {x: pictures[0]})
        v1.saved_model.simple_save(session, "in", {"x": x}, {"y": y})
    old = trt.TrtGraphConverter("in", precision_mode="INT8")
    old.convert()
    with pytest.raises(ValueError, match="calibrate"):
        old.save("out")
    feeds = iter(pictures)
    calibrated = old.calibrate([y.name], len(pictures), feed_dict_fn=lambda: {"x:0": next(feeds)})
    new = trt.TrtGraphConverterV2("in", precision_mode="INT8").convert(lambda: ([each] for each in pictures))
    for result in (run(calibrated, y.name, {"x:0": pictures[0]}), new(tf.constant(pictures[0]))["y"]):
        assert 1e-4 < np.abs(result - expected).max() / expected.max() < 0.05


def test_options(trt, capsys):
    with new_graph() as graph:
        tf.identity(layer(v1.placeholder(tf.float32, [None, 2], "x")), "y")
    source = graph.as_graph_def()
    assert "ThawEngine" not in ops_of(trt.create_inference_graph(source, ["y"], minimum_segment_size=50))
    # In the order of TensorFlow 2, which has no session_config.
    converted = trt.TrtGraphConverter(None, None, None, source, ["Tanh"], 1, 1 << 20, "FP32").convert()
    assert sorted(ops_of(converted)) == ["Placeholder", "Tanh", "ThawEngine"]
    trt.create_inference_graph(source, ["y"], precision_mode="INT8")
    assert "stays in FP32: it has no FakeQuant ops; calibrate it with" in capsys.readouterr().err
    with pytest.raises(ValueError, match="FP64"):
        trt.create_inference_graph(source, ["y"], precision_mode="FP64")
    with pytest.raises(ValueError, match="did you mean"):
        trt.create_inference_graph(source, ["yy"])


@pytest.mark.thorough
def test_a_new_process_needs_a_compiler_once_and_then_loads_the_model(trt, tmp_path):
    expected = save_module()
    converter = trt.TrtGraphConverterV2("in")
    converter.convert()
    converter.save("out")
    code = f"""
import os, numpy, thaw, tensorflow as tf
try:
    import thaw.compat.tensorrt
except thaw.Error as error:
    print(error)
del os.environ["CC"]
import thaw.compat.tensorrt
model = tf.saved_model.load("out")
serve = model.signatures["serving_default"]
numpy.save("y.npy", serve(x=tf.constant({X.tolist()}), word=tf.constant("two"))["y"])
"""
    done = in_new_process(code, XDG_CACHE_HOME=str(tmp_path / "empty"), CC=str(tmp_path / "no-cc"))
    assert done.returncode == 0, done.stderr
    assert "cannot run the C compiler" in done.stdout
    assert_allclose(np.load("y.npy"), expected, atol=1e-5)


@pytest.mark.slow
def test_two_processes_may_compile_the_op_at_once(trt, tmp_path):
    with new_graph() as graph:
        tf.identity(layer(v1.placeholder(tf.float32, [2, 2], "x")), "y")
    trt.create_inference_graph(graph.as_graph_def(), ["y"], output_saved_model_dir="out")
    # Neither compiles until both have found the cache empty.
    Path("meet.sh").write_text("""
        mkdir -p met && touch met/$$
        for _ in $(seq 600); do [ $(ls met | wc -l) = 2 ] && exec cc "$@"; sleep 0.1; done
        exit 1""")
    code = f"""
import thaw.compat.tensorrt, tensorflow as tf
model = tf.saved_model.load("out")
print(*model.signatures["serving_default"](x=tf.constant({X.tolist()}))["y"].numpy().flat)
"""
    environment = {"XDG_CACHE_HOME": str(tmp_path / "empty"), "CC": "sh meet.sh"}
    with ThreadPoolExecutor(2) as pool:
        for done in pool.map(lambda _: in_new_process(code, **environment), range(2)):
            assert done.returncode == 0, done.stderr
            assert_allclose(np.float32(done.stdout.split()), expected_layer(X).flat, atol=1e-5)
    assert len(os.listdir("empty/thaw")) == 1


def random_block(random, tensors, depth):
    """Any of the earlier tensors may be read, also from within a loop or a branch."""
    tensors = list(tensors)
    for _ in range(random.integers(2, 6)):
        a, b = (tensors[-1 - i % len(tensors)] for i in random.geometric(0.5, 2) - 1)
        kind = random.choice(["layer", "sum", "python", "if", "while"], p=[0.3, 0.3, 0.1, 0.15, 0.15])
        if kind == "python":
            tensors.append(negate_in_python(a))
        elif kind == "if" and depth:
            tensors.append(random_condition(random, tensors, depth - 1, a[0, 0] > 0))
        elif kind == "while" and depth:
            tensors.append(random_loop(random, tensors, depth - 1, a))
        else:
            tensors.append(layer(a) if kind == "layer" else tf.sin(a + b))
    return tensors[-1] + tensors[-2]


def random_condition(random, tensors, depth, predicate):
    return tf.cond(predicate, *[lambda: random_block(random, tensors, depth)] * 2)


def random_loop(random, tensors, depth, start):
    def step(i, y, steps):
        y = random_block(random, [*tensors, y], depth)
        return i + 1, y, steps.write(i, y)

    _, last, steps = tf.while_loop(lambda i, *_: i < 2, step, [0, start, tf.TensorArray(tf.float32, 2)])
    return last + tf.reshape(steps.read(0), [2, 2]) if random.integers(2) else last


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(16))
def test_random_graphs(trt, seed):
    with new_graph(functional=seed % 2 == 1) as graph:
        x = v1.placeholder(tf.float32, [2, 2], "x")
        tf.identity(random_block(np.random.default_rng(seed), [x], depth=2), "y")
    source = graph.as_graph_def()
    converted = trt.create_inference_graph(source, ["y"], minimum_segment_size=1)
    if "PyFunc" not in ops_of(converted):
        assert ops_of(converted).count("ThawEngine") == 1
    for feed in (X, -X):
        assert_allclose(run(converted, "y:0", {"x:0": feed}), run(source, "y:0", {"x:0": feed}), atol=1e-3)
