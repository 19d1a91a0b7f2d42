"""`thaw.load` of objects that the user's own TensorFlow traces."""

import importlib

import numpy as np
import pytest
import tensorflow as tf
import thaw
from numpy.testing import assert_allclose

X = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)


@pytest.fixture(params=["keras", "tf_keras"])
def keras(request):
    return importlib.import_module(request.param)


def test_graph_def():
    with tf.Graph().as_default() as graph:
        tf.negative(tf.compat.v1.placeholder(tf.float32, [None], "x") + 1, "y")
    assert thaw.load(graph.as_graph_def()).run([1, 2])["y"].tolist() == [-2, -3]
    assert list(thaw.load(graph.as_graph_def(), outputs="add").run([1])) == ["add"]
    with pytest.raises(thaw.InputError, match=r"^the GraphDef: "):
        thaw.load(tf.compat.v1.GraphDef())


def test_function_with_a_variable_and_a_table():
    total = tf.Variable(1)
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [10, 20]), -1)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string), tf.TensorSpec([], tf.int32)])
    def function(words, step):
        return {"total": total.assign_add(step), "ids": table.lookup(words)}

    total.assign(5)
    model = thaw.load(function)
    assert [spec.name for spec in model.inputs + model.outputs] == ["words", "step", "total", "ids"]
    model.run({"words": [], "step": 1})
    np.testing.assert_equal(model.run({"words": ["b", "z"], "step": 2}), {"total": 8, "ids": [20, -1]})
    assert total.numpy() == 5
    with pytest.raises(thaw.InputError, match=r"^the traced model: nothing was fed"):
        model.run()


def test_concrete_function_with_nested_and_constant_arguments():
    function = tf.function(lambda pair, scale, *, shift: (pair["b"] * scale - shift, pair["a"]))
    pair = {"b": tf.TensorSpec([None], name="b"), "a": tf.TensorSpec([], name="A/first")}
    model = thaw.load(function.get_concrete_function(pair, 3.0, shift=tf.TensorSpec([])), set={"shift": 1})
    np.testing.assert_equal(model.run({"b": [1, 2], "A/first": 7}), {"output_0": [2, 5], "output_1": 7})


@pytest.mark.thorough
def test_loaded_signature_and_wrapped_function(tmp_path):
    module = tf.Module()
    module.weight = tf.Variable(2.0)
    module.scale = tf.function(lambda x: {"y": x * module.weight}, input_signature=[tf.TensorSpec([])])
    tf.saved_model.save(module, str(tmp_path), module.scale)
    loaded = tf.saved_model.load(str(tmp_path))
    assert thaw.load(loaded.signatures["serving_default"]).run({"x": 4}) == {"y": 8}
    wrapped = tf.compat.v1.wrap_function(lambda x: x + 1, [tf.TensorSpec([], name="x")])
    for function in [wrapped, wrapped.prune(wrapped.inputs, wrapped.outputs)]:
        assert thaw.load(function).run({"x": 4}) == {"output_0": 5}


def test_says_what_it_cannot_trace():
    with pytest.raises(thaw.UnsupportedError, match=r"(?s)^the traced model: .*PyFunc"):
        thaw.load(tf.function(lambda: tf.numpy_function(lambda: X, [], tf.float32)))
    with pytest.raises(thaw.InputError, match="not a int"):
        thaw.load(3)
    with pytest.raises(thaw.InputError, match="no input_signature"):
        thaw.load(tf.function(lambda x: x))
    with pytest.raises(thaw.UnsupportedError, match="takes a RaggedTensorSpec"):
        thaw.load(tf.function(lambda x: x.values, input_signature=[tf.RaggedTensorSpec([None, None])]))
    with pytest.raises(thaw.UnsupportedError, match="gives a SparseTensor"):
        thaw.load(tf.function(lambda x: tf.sparse.from_dense(x), input_signature=[tf.TensorSpec([2])]))


@pytest.mark.thorough
def test_lambda_and_custom_layers_are_refused_in_a_file_and_run_live(keras, tmp_path):
    class Scale(keras.layers.Layer):
        def build(self, shape):
            self.scale = self.add_weight(name="scale", shape=shape[1:], initializer="uniform")

        def call(self, x):
            return x * self.scale

    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input([4], batch_size=2, name="x"),
            layers.Lambda(lambda x: x * x),
            layers.Dropout(0.5),
            layers.BatchNormalization(),
            Scale(name="scaled"),
        ]
    )
    model.save(tmp_path / "model.h5")
    with pytest.raises(thaw.UnsupportedError, match=r"(?s)Lambda.*thaw\.load.*Scale.*thaw\.load"):
        thaw.load(tmp_path / "model.h5")
    assert_allclose(thaw.load(model).run({"x": X})["scaled"], model(X), 1e-5)


@pytest.mark.thorough
@pytest.mark.parametrize("by_key", [False, True])
def test_names_and_answers_are_those_of_the_file(keras, by_key, tmp_path):
    z, a = keras.Input([4], name="z"), keras.Input([3, 4], name="a")
    shared = keras.layers.Dense(2, name="shared")
    shared(keras.Input([4]))  # a call that is no part of the model
    first, second = shared(z), shared(keras.layers.ReLU()(z))
    _, state = keras.layers.GRU(2, return_state=True, name="gru")(a)
    if by_key:
        model = keras.Model({"z": z, "a": a}, {"last": second, "first": first, "State": state})
    else:
        model = keras.Model([z, a], [second, state, first])
    model.save(tmp_path / "model.keras")
    live, saved = thaw.load(model), thaw.load(tmp_path / "model.keras")
    assert (live.inputs, live.outputs) == (saved.inputs, saved.outputs)
    feeds = {"z": X, "a": np.stack([X, -X, X], 1)}
    for got, wanted in zip(live.run(feeds).values(), saved.run(feeds).values(), strict=True):
        assert_allclose(got, wanted, atol=1e-5)


@pytest.mark.thorough
def test_vocabulary_and_state(keras):
    layers = keras.layers
    words = keras.Input([2], batch_size=1, dtype="string")
    vectors = layers.Embedding(3, 2)(layers.StringLookup(vocabulary=["a", "b"])(words))
    model = keras.Model(words, layers.SimpleRNN(2, stateful=True, name="y")(vectors))
    live = thaw.load(model)
    for feed in [[["a", "b"]], [["?", "a"]]]:
        assert_allclose(live.run(feed)["y"], model(tf.constant(feed)), atol=1e-6)


@pytest.mark.thorough
def test_a_subclassed_model_goes_through_a_function(keras):
    class Own(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = keras.layers.Dense(2)

        def call(self, x):
            return self.dense(x)

    model = Own()
    wanted = model(X)
    with pytest.raises(thaw.InputError, match="does not declare its inputs"):
        thaw.load(model)
    function = tf.function(lambda x: model(x, training=False)).get_concrete_function(tf.TensorSpec([None, 4]))
    assert_allclose(thaw.load(function).run(X)["output_0"], wanted, atol=1e-6)


@pytest.mark.thorough
def test_a_call_of_its_own_decides_the_outputs(keras):
    class Own(keras.Model):
        def call(self, x, training=None):
            return {"rectified": super().call(x), "doubled": 2 * x}

    x = keras.Input([2], name="x")
    model = Own(x, keras.layers.ReLU(name="relu")(x))
    np.testing.assert_equal(thaw.load(model).run([[-1, 1]]), {"rectified": [[0, 1]], "doubled": [[-2, 2]]})
