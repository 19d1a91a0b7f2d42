import numpy as np
import tensorflow as tf
from oracle import Case, const, floats, table

STEPS, BATCH, INPUTS, UNITS = 5, 2, 3, 4
GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}


def lstm_inputs():
    """The two states, the weights, the peepholes and the bias."""
    weights = [
        floats(INPUTS + UNITS, 4 * UNITS),
        floats(UNITS),
        floats(UNITS),
        floats(UNITS),
        floats(4 * UNITS),
    ]
    return floats(BATCH, UNITS), floats(BATCH, UNITS), *map(const, weights)


def cudnn_step(mode, x, h, previous, cell):
    """One step by the equations of cuDNN's manual; `x` and `h` are the products with their biases."""
    if mode == "lstm":
        i, f, g, o = tf.split(x + h, 4, 1)
        cell = tf.sigmoid(f) * cell + tf.sigmoid(i) * tf.tanh(g)
        return tf.sigmoid(o) * tf.tanh(cell), cell
    if mode == "gru":
        (xr, xu, xn), (hr, hu, hn) = tf.split(x, 3, 1), tf.split(h, 3, 1)
        update, new = tf.sigmoid(xu + hu), tf.tanh(xn + tf.sigmoid(xr + hr) * hn)
        return (1 - update) * new + update * previous, cell
    return (tf.tanh if mode == "rnn_tanh" else tf.nn.relu)(x + h), cell


def cudnn(op, mode, layers=1, directions=1, lengths=None, time_major=True):
    """TensorFlow has these kernels for GPUs alone."""
    rows, cells = GATES[mode] * UNITS, layers * directions
    widths = [INPUTS if i < directions else UNITS * directions for i in range(cells)]
    weights = [(floats(rows, width) / 2, floats(rows, UNITS) / 2) for width in widths]
    biases = floats(cells, 2, rows)
    parameters = np.concatenate([part.ravel() for pair in (*weights, [biases]) for part in pair])
    order = [0, 1, 2] if time_major else [1, 0, 2]

    def run_cell(index, xs, h, cell):
        (w, r), (bw, br), outputs = weights[index], biases[index], {}
        for t in range(STEPS)[:: -1 if index % directions else 1]:
            new_h, new_cell = cudnn_step(mode, xs[t] @ w.T + bw, h @ r.T + br, h, cell)
            runs = t < np.reshape(lengths or STEPS, (-1, 1))
            h, cell, outputs[t] = (
                tf.where(runs, new_h, h),
                tf.where(runs, new_cell, cell),
                tf.where(runs, new_h, 0),
            )
        return tf.stack([outputs[t] for t in range(STEPS)]), h, cell

    def unrolled(*inputs):
        (xs, h, cell), done = (tf.transpose(x, order) for x in inputs[:3]), []
        for first in range(0, cells, directions):
            done += [run_cell(i, xs, h[i], cell[i]) for i in range(first, first + directions)]
            xs = tf.concat([outputs for outputs, *_ in done[first:]], 2)
        return [tf.transpose(x, order) for x in (xs, *(tf.stack([d[i] for d in done]) for i in (1, 2)))]

    x, h, cell = (
        floats(n, BATCH, width).transpose(order).copy()
        for n, width in ((STEPS, INPUTS), (cells, UNITS), (cells, UNITS))
    )
    attrs = {"rnn_mode": mode, "direction": "bidirectional" if directions == 2 else "unidirectional"}
    extra = [np.int32(lengths)] if lengths else []
    case = Case(
        op,
        x,
        const(h),
        cell,
        const(parameters),
        *extra,
        **attrs,
        **({"time_major": time_major} if lengths else {}),
    )
    return case.like(unrolled).outputs(*range(3 if mode == "lstm" else 2))


def gru_inputs():
    shapes = [(INPUTS + UNITS, 2 * UNITS), (INPUTS + UNITS, UNITS), (2 * UNITS,), (UNITS,)]
    return floats(BATCH, INPUTS), floats(BATCH, UNITS), *(const(floats(*shape)) for shape in shapes)


SEQUENCE = floats(STEPS, BATCH, INPUTS)

CASES = [
    Case("LSTMBlockCell", floats(BATCH, INPUTS), *lstm_inputs()),
    Case(
        "LSTMBlockCell",
        floats(BATCH, INPUTS),
        *lstm_inputs(),
        forget_bias=0.5,
        cell_clip=0.3,
        use_peephole=True,
    ),
    Case("BlockLSTM", np.int64(STEPS), SEQUENCE, *lstm_inputs(), cell_clip=-1),
    Case("BlockLSTM", np.int64(3), SEQUENCE, *lstm_inputs(), use_peephole=True).outputs(1, 6),
    Case("BlockLSTM", np.int64(0), SEQUENCE, *lstm_inputs()).outputs(1, 6),
    Case("BlockLSTMV2", const(STEPS, np.int64), SEQUENCE, *lstm_inputs(), cell_clip=0.8, use_peephole=True),
    Case("GRUBlockCell", *gru_inputs()),
    *(cudnn("CudnnRNN", mode) for mode in GATES),
    cudnn("CudnnRNNV2", "gru", layers=2, directions=2),
    cudnn("CudnnRNNV3", "lstm", layers=2, directions=2, lengths=[3, 5]),
    cudnn("CudnnRNNV3", "gru", lengths=[5, 1], time_major=False),
    *(
        Case(op, 1, 2, 3, [floats(2, 3), floats(2, 2)], [floats(2), floats(2)], rnn_mode="rnn_tanh").like(
            lambda *inputs: tf.concat([tf.reshape(x, [-1]) for x in inputs[3] + inputs[4]], 0)
        )
        for op in ("CudnnRNNCanonicalToParams", "CudnnRNNCanonicalToParamsV2")
    ),
]

test_op = table(CASES)
