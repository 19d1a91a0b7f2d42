import numpy as np
import tensorflow as tf
from oracle import Case, as_array, floats, ints, table

Dataset = tf.data.Dataset


def only(dataset):
    return dataset.get_single_element()


def mapped(x, scale, calls=None):
    dataset = Dataset.from_tensor_slices((x, x[:, 0])).map(lambda row, first: row * scale + first, calls)
    return only(dataset.batch(tf.shape(x, tf.int64)[0]).prefetch(1))


def padded(lengths, texts, width=None):
    dataset = Dataset.from_tensor_slices((lengths, texts))
    dataset = dataset.map(lambda n, text: (n, tf.range(n), tf.fill([2, n], text)))
    return only(dataset.padded_batch(100, ([], [width], [None, None]), (0, -1, "pad")))


def nth_batch(x, size, skipped, drop=False, calls=None):
    return only(Dataset.from_tensor_slices(x).batch(size, drop, calls).skip(skipped).take(1))


def nth_padded_batch(lengths, skipped, drop=False):
    dataset = Dataset.from_tensor_slices(lengths).map(lambda n: tf.range(n))
    return only(dataset.padded_batch(2, [None], drop_remainder=drop).skip(skipped).take(1))


def numbered(x):
    return only(Dataset.zip(Dataset.range(3, 50, 2), Dataset.from_tensor_slices(x)).batch(99))


def whole(x):
    options = tf.data.Options()
    options.deterministic = True
    return only(Dataset.from_tensors((x, -x)).with_options(options))


def slices(a, b):
    return only(Dataset.from_tensor_slices((a, b)))


def raw_stage(x, op, **arguments):
    """One op between a vector's slices and its only element."""
    source = Dataset.from_tensor_slices(x)._variant_tensor
    shapes = {"output_shapes": [[None] if "Batch" in op else []]}
    types = {"output_types": [x.dtype]}
    if op == "ParallelMapDataset":
        arguments["f"] = tf.function(lambda x: x * x).get_concrete_function(tf.TensorSpec([], x.dtype))
    staged = getattr(tf.raw_ops, op)(
        input_dataset=source, **arguments, **shapes, **({} if "Padded" in op else types)
    )
    return tf.raw_ops.DatasetToSingleElement(dataset=staged, **shapes, **types)


NO_NAMES = as_array([""])[:0]
RAW_STAGES = {
    "BatchDataset": {"batch_size": 4},
    "PaddedBatchDataset": {"batch_size": 4, "padded_shapes": [np.int64([])], "padding_values": [0.0]},
    "ParallelMapDataset": {"other_arguments": [], "num_parallel_calls": 2},
    "OptimizeDataset": {"optimizations": NO_NAMES},
    "OptimizeDatasetV2": {f"optimizations_{which}": NO_NAMES for which in ("enabled", "disabled", "default")},
    "MaxIntraOpParallelismDataset": {"max_intra_op_parallelism": 1},
    "PrivateThreadPoolDataset": {"num_threads": 1},
}
LENGTHS = np.int32([2, 0, 4, 1, 3])
TEXTS = as_array(list("abcde"))

test_op = table(
    [
        Case(mapped, floats(3, 2), floats(2)),
        Case(mapped, floats(4, 3), floats(), calls=2),
        Case(padded, LENGTHS, TEXTS),
        Case(padded, LENGTHS, TEXTS, width=6),
        Case(padded, LENGTHS, TEXTS, width=3).fails(),
        *(Case(nth_batch, ints(5, 2), np.int64(2), np.int64(skipped)) for skipped in (0, 2)),
        Case(nth_batch, ints(5), np.int64(2), np.int64(1), drop=True, calls=2),
        Case(nth_batch, ints(5), np.int64(2), np.int64(2), drop=True).fails("one element"),
        Case(nth_batch, ints(0), np.int64(2), np.int64(0)).fails("one element"),
        Case(nth_batch, ints(5), np.int64(0), np.int64(0)).fails("batch size"),
        *(Case(nth_padded_batch, LENGTHS, np.int64(skipped)) for skipped in (0, 1, 2)),
        Case(nth_padded_batch, LENGTHS, np.int64(2), drop=True).fails("one element"),
        Case(numbered, TEXTS),
        Case(whole, floats(2, 3)),
        Case(slices, floats(1, 2), TEXTS[:1]),
        Case(slices, floats(2), floats(2)).fails("one element"),
        Case(slices, floats(1), floats(2)).fails("first dimension"),
        *(Case(raw_stage, floats(1), op=op, **arguments) for op, arguments in RAW_STAGES.items()),
        # TensorFlow's tuning thread can crash it when the pipeline ends this soon.
        Case(raw_stage, floats(1), op="ModelDataset").like(lambda x, **_: x[0]),
    ]
)
