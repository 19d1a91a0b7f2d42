"""Recurrent and attention layers."""

import keras
import numpy as np
import pytest
import thaw
from keras import layers as L
from keras_models import assert_agrees, assert_close, numbers, run_layer, save, seed_weights
from small_models import command_json

pytestmark = pytest.mark.filterwarnings("ignore:.*does not support masking")

SEQUENCES = numbers(3, 4, 5)
# Gaps at the start, in the middle and at the end.
GAPPED = SEQUENCES * np.array([[0, 1, 1, 1], [1, 0, 1, 0], [1, 1, 0, 0]], np.float32)[..., None]
ALL = {"return_sequences": True, "return_state": True}


def check(inputs, outputs, feeds, folder):
    assert_agrees(seed_weights(keras.Model(inputs, keras.tree.flatten(outputs))), feeds, folder)


def recurrent_layers():
    return [
        L.SimpleRNN(3, activation="relu", go_backwards=True, **ALL),
        L.LSTM(3, recurrent_activation="hard_sigmoid", **ALL),
        L.LSTM(2, use_bias=False, zero_output_for_mask=True),
        L.GRU(3, return_sequences=True, zero_output_for_mask=True, unroll=True),
        L.GRU(2, reset_after=False, go_backwards=True),
        L.RNN(L.GRUCell(2, use_bias=False)),
        L.RNN([L.LSTMCell(3), L.GRUCell(4), L.LSTMCell(2)], return_sequences=True),
        L.Bidirectional(L.LSTM(2, **ALL)),
        L.Bidirectional(L.SimpleRNN(2), "sum"),
        L.Bidirectional(L.SimpleRNN(2, return_sequences=True), "ave"),
        L.Bidirectional(L.SimpleRNN(2), "mul", backward_layer=L.GRU(2, go_backwards=True)),
        L.Bidirectional(L.SimpleRNN(2, return_sequences=True), None),
    ]


@pytest.mark.parametrize("is_masked", [False, True])
def test_recurrent_layers(is_masked, tmp_path):
    x = keras.Input((4, 5))
    y = L.Masking()(x) if is_masked else x
    outputs = [layer(y) for layer in recurrent_layers()]
    outputs.append(L.GRU(2)(L.Bidirectional(L.SimpleRNN(2, return_sequences=True))(y)))
    check(x, outputs, [GAPPED], tmp_path)


def test_initial_state_and_open_length(tmp_path):
    x, h, c = keras.Input((None, 5)), keras.Input((2,)), keras.Input((2,))
    y = L.Masking()(x)
    outputs = [
        L.LSTM(2, **ALL)(y, initial_state=[h, c]),
        L.GRU(2)(x, h),
        L.Bidirectional(L.SimpleRNN(2, **ALL))(y, initial_state=[h, c]),
    ]
    check([x, h, c], outputs, [GAPPED, numbers(3, 2, seed=1), numbers(3, 2, seed=2)], tmp_path)


def test_convolutional_lstm(tmp_path):
    inputs = [keras.Input(shape) for shape in [(None, 6, 2), (3, 5, 4, 2), (2, 3, 3, 2, 1)]]
    outputs = [
        L.ConvLSTM1D(2, 2, dilation_rate=2, **ALL)(inputs[0]),
        L.ConvLSTM2D(3, (3, 2), strides=(2, 1), padding="same", go_backwards=True)(inputs[1]),
        L.Bidirectional(L.ConvLSTM2D(2, 2, use_bias=False))(inputs[1]),
        L.ConvLSTM3D(2, 2)(inputs[2]),
    ]
    check(inputs, outputs, [numbers(2, 3, 6, 2), numbers(2, 3, 5, 4, 2), numbers(2, 2, 3, 3, 2, 1)], tmp_path)


def test_a_stateful_layer_remembers_within_its_session(tmp_path):
    x = keras.Input(batch_shape=(3, 4, 5))
    y = L.Bidirectional(L.GRU(2, stateful=True))(L.LSTM(3, stateful=True, return_sequences=True)(x))
    model = seed_weights(keras.Model(x, {"y": y}))
    loaded = thaw.load(save(model, tmp_path, "keras"))
    first, second = (model(SEQUENCES)["y"] for _ in range(2))
    assert not np.allclose(first, second, atol=1e-3)
    assert_close(loaded.run(SEQUENCES)["y"], first)
    assert_close(loaded.run(SEQUENCES)["y"], second)
    assert_close(thaw.Session(loaded).run(SEQUENCES)["y"], first)


def built(layer, shape=SEQUENCES.shape):
    layer.build(shape)
    return seed_weights(layer)


@pytest.mark.parametrize(("kind", "order"), [("LSTM", [0, 2, 1, 3]), ("GRU", [0, 1, 2])])
def test_keras_1_keeps_each_gate_apart(kind, order, tmp_path):
    settings = {"reset_after": False} if kind == "GRU" else {}
    gate = lambda x: keras.ops.clip(0.2 * x + 0.5, 0, 1)  # noqa: E731
    layer = built(getattr(L, kind)(3, recurrent_activation=gate, **settings))
    weights = [np.split(whole, len(order), -1)[i] for i in order for whole in layer.get_weights()]
    config = {"output_dim": 3, "activation": "tanh", "inner_activation": "hard_sigmoid"}
    assert_close(run_layer(tmp_path, kind, config, [SEQUENCES], weights, version="1.2.2"), layer(SEQUENCES))


@pytest.mark.parametrize(("kind", "gates"), [("LSTM", 4), ("GRU", 3)])
def test_cudnn_layers(kind, gates, tmp_path):
    layer = built(getattr(L, kind)(3))
    *kernels, bias = layer.get_weights()
    weights = [np.hstack([k.T.reshape(k.shape) for k in np.hsplit(whole, gates)]) for whole in kernels]
    weights.append(bias.ravel() if kind == "GRU" else np.concatenate([bias - 1, np.ones_like(bias)]))
    assert_close(run_layer(tmp_path, "CuDNN" + kind, {"units": 3}, [SEQUENCES], weights), layer(SEQUENCES))


def test_convolutional_lstm_with_channels_first(tmp_path):
    videos = numbers(2, 3, 5, 4, 2)
    layer = built(L.ConvLSTM2D(3, 2, **ALL), videos.shape)
    config = {**layer.get_config(), "data_format": "channels_first"}
    feeds = [np.moveaxis(videos, -1, -3)]
    outputs = run_layer(tmp_path, "ConvLSTM2D", config, feeds, layer.get_weights(), outputs=3)
    for actual, expected in zip(outputs, layer(videos), strict=True):
        assert_close(np.moveaxis(actual, -3, -1), expected)


def test_time_major(tmp_path):
    layer = built(L.SimpleRNN(3, return_sequences=True))
    config = {"units": 3, "activation": "tanh", "time_major": True, "return_sequences": True}
    y = run_layer(tmp_path, "SimpleRNN", config, [SEQUENCES.swapaxes(0, 1)], layer.get_weights())
    assert_close(y.swapaxes(0, 1), layer(SEQUENCES))


def test_a_custom_cell_is_refused_by_name(tmp_path):
    with pytest.raises(thaw.UnsupportedError, match="PeepholeCell"):
        run_layer(tmp_path, "RNN", {"cell": {"class_name": "PeepholeCell", "config": {}}}, [SEQUENCES])


@pytest.mark.parametrize("is_masked", [False, True])
def test_attention(is_masked, tmp_path):
    inputs = [keras.Input((None, 5)), keras.Input((None, 5)), keras.Input((None, None), dtype="bool")]
    scores = {"return_attention_scores": True}

    def operands():
        return [L.Masking()(x) if is_masked else x for x in inputs[:2]]

    outputs = [
        L.MultiHeadAttention(2, 3)(*operands()),
        L.MultiHeadAttention(2, 3, 4, output_shape=(2, 3), use_bias=False)(*operands(), **scores),
        L.MultiHeadAttention(2, 3, dropout=0.5)(*operands(), operands()[1], use_causal_mask=True),
        L.MultiHeadAttention(1, 2, use_gate=True, sliding_window=2)(*operands(), attention_mask=inputs[2]),
        L.GroupQueryAttention(3, 4, 2)(*operands(), use_causal_mask=True, **scores),
        L.GroupQueryAttention(2, 2, 1, use_gate=True)(*operands(), attention_mask=inputs[2]),
        L.Attention()(operands(), use_causal_mask=True),
        L.Attention(True, "concat")([*operands(), inputs[1]], **scores),
        L.AdditiveAttention()(operands(), **scores),
    ]
    for layer in L.MultiHeadAttention(2, 2), L.GroupQueryAttention(2, 2, 1):
        y = operands()[0]
        outputs.append(L.GlobalAveragePooling1D()(L.Add()([y, layer(y, y)])))
    check(inputs, outputs, [GAPPED, GAPPED[::-1, :3], numbers(3, 4, 3) > -0.5], tmp_path)


@pytest.mark.parametrize("direction", [1, -1])
def test_attention_deletes_masks_for_the_layers_that_keras_runs_later(direction, tmp_path):
    x = keras.Input((4, 5))
    outputs = []
    for after_attention, after_pooling in (0, 0), (1, 0), (0, 1):
        y = L.Masking()(x)
        attended, pooled = L.MultiHeadAttention(2, 2)(y, y), L.GlobalAveragePooling1D()(y)
        outputs.append(L.Dense(2)(attended) if after_attention else attended)
        outputs.append(L.Dense(2)(pooled) if after_pooling else pooled)
    y = L.Masking()(x)
    branches = [L.GRU(5, return_sequences=True)(y), L.MultiHeadAttention(2, 2)(y, y)]
    outputs.append(L.Concatenate()(branches[::direction]))
    check(x, outputs[::direction], [GAPPED], tmp_path)


def test_attention_along_other_axes(tmp_path):
    x = keras.Input((3, 4, 2))
    layers = [L.MultiHeadAttention(2, 3, attention_axes=axes) for axes in [None, 1, (2,), (-2,)]]
    outputs = [layer(x, x, return_attention_scores=True) for layer in layers]
    check(x, outputs, [numbers(2, 3, 4, 2)], tmp_path)


@pytest.mark.parametrize("ending", ["keras", pytest.param("exported", marks=pytest.mark.thorough)])
def test_whole_layers_become_single_ops(ending, tmp_path):
    x = keras.Input((None, 5))
    y = L.GRU(4, return_sequences=True)(L.Bidirectional(L.LSTM(3, return_sequences=True))(x))
    y = L.Dense(3, "gelu")(L.LayerNormalization()(L.MultiHeadAttention(2, 3)(y, y, use_causal_mask=True)))
    model = seed_weights(keras.Model(x, y))
    path = tmp_path / f"model.{ending}"
    model.save(path) if ending == "keras" else model.export(path, verbose=False)
    assert_close(*thaw.load(path).run(SEQUENCES).values(), model(SEQUENCES))

    np.save(tmp_path / "x.npy", SEQUENCES)
    report = command_json("bench", path, tmp_path / "x.npy", "--profile", "--seconds=0")
    ops = [layer["op"] for layer in report["layers"]]
    assert [ops.count(op) for op in ("Recurrence", "Attention", "LayerNorm")] == [2, 1, 1]
    assert not {"Softmax", "ListGet", "ListSet", "Activation"} & set(ops)
