import tensorflow as tf
from oracle import Case, floats, table


def for_device(names):
    return tf.raw_ops.DeviceIndex(device_names=names)


CASES = [
    *(Case("Identity", floats(2)).renamed(op).like(tf.identity) for op in ["Copy", "CopyHost"]),
    Case("DebugGradientIdentity", floats(2)),
    *(Case(for_device, names=names) for names in [["GPU", "CPU"], ["CPU"], ["GPU", "TPU"]]),
    # Its elements are undefined.
    *(
        Case(lambda shape: tf.shape(tf.raw_ops.FakeParam(dtype=tf.float32, shape=shape)), shape=shape)
        for shape in [[2, 3], [None, 3]]
    ),
]

test_op = table(CASES)
