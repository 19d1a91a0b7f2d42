import numpy as np
import tensorflow as tf
from oracle import Case, floats, ints, table

ops = tf.raw_ops
F32 = {"element_dtype": tf.float32}


def listed(x, shape=-1):
    return ops.TensorListFromTensor(tensor=x, element_shape=shape)


def reserved(length, shape=-1):
    return ops.TensorListReserve(element_shape=shape, num_elements=length, **F32)


def stacked(items, shape=-1, dtype=tf.float32, **attrs):
    return ops.TensorListStack(input_handle=items, element_shape=shape, element_dtype=dtype, **attrs)


def stored(items, index, item, **attrs):
    return ops.TensorListSetItem(input_handle=items, index=index, item=item, **attrs)


def round_trip(x, shape=-1, **attrs):
    return stacked(listed(x, shape), dtype=x.dtype, **attrs), ops.TensorListLength(input_handle=listed(x))


def get_item(x, index):
    return ops.TensorListGetItem(input_handle=listed(x), index=index, element_shape=-1, **F32)


def set_item(x, index, item, shape=-1, **attrs):
    before = listed(x, shape)
    return stacked(stored(before, index, item, **attrs)), stacked(before)


def unwritten(length, item, shape=-1):
    items = stored(reserved(length, shape), 1, item)
    return stacked(items), ops.TensorListGetItem(input_handle=items, index=0, element_shape=-1, **F32)


def nothing_written(length, declared, stated):
    return stacked(reserved(length, declared), stated)


def push_and_pop(a, b, limit=-1):
    items = ops.EmptyTensorList(element_shape=-1, max_num_elements=limit, **F32)
    for item in (a, b):
        items = ops.TensorListPushBack(input_handle=items, tensor=item)
    rest, last = ops.TensorListPopBack(input_handle=items, element_shape=-1, **F32)
    return stacked(rest), last


def pop(x):
    return ops.TensorListPopBack(input_handle=listed(x), element_shape=-1, **F32)[1]


def resize(x, length):
    return stacked(ops.TensorListResize(input_handle=listed(x, [2]), size=length))


def gather(x, indices):
    return ops.TensorListGather(input_handle=listed(x), indices=indices, element_shape=[2], **F32)


def scatter(x, indices, length):
    return [
        stacked(ops.TensorListScatter(tensor=x, indices=indices, element_shape=-1)),
        stacked(ops.TensorListScatterV2(tensor=x, indices=indices, element_shape=-1, num_elements=length)),
        stacked(ops.TensorListScatterIntoExistingList(input_handle=reserved(4), tensor=x, indices=indices)),
    ]


def split_and_concat(x, lengths):
    items = ops.TensorListSplit(tensor=x, element_shape=[-1, 2], lengths=lengths)
    return [
        *ops.TensorListConcat(input_handle=items, element_shape=[None, 2], **F32),
        *ops.TensorListConcatV2(input_handle=items, element_shape=-1, leading_dims=np.int64([]), **F32),
    ]


def concat_unwritten(item, leading_dims, shape):
    items = stored(reserved(3, shape), 1, item)
    return ops.TensorListConcatV2(input_handle=items, element_shape=-1, leading_dims=leading_dims, **F32)


def join(a, b):
    return stacked(ops.TensorListConcatLists(input_a=listed(a), input_b=listed(b), **F32))


def element_shape(shape):
    return ops.TensorListElementShape(input_handle=reserved(2, shape), shape_type=tf.int64)


def nested(x):
    outer = ops.EmptyTensorList(element_shape=-1, max_num_elements=-1, element_dtype=tf.variant)
    outer = ops.TensorListPushBack(input_handle=outer, tensor=listed(x))
    return stacked(ops.TensorListPopBack(input_handle=outer, element_shape=-1, element_dtype=tf.variant)[1])


def optional(a, b):
    both = ops.OptionalFromValue(components=[a, b])
    return ops.OptionalGetValue(optional=both, output_types=[a.dtype, b.dtype], output_shapes=[None, None])


def has_value(x):
    return [
        ops.OptionalHasValue(optional=o) for o in (ops.OptionalFromValue(components=[x]), ops.OptionalNone())
    ]


def no_value(x):
    return x + ops.OptionalGetValue(optional=ops.OptionalNone(), output_types=[x.dtype], output_shapes=[None])


def running_sums(x):
    return tf.scan(tf.add, x)


class Array:
    """A TensorArray through the raw ops of one version."""

    def __init__(self, version, size, **attrs):
        tf.import_graph_def(tf.compat.v1.GraphDef(versions={"producer": 15}))  # which still had them all
        self.version = version
        made = getattr(ops, f"TensorArray{version}")(
            size=size, dtype=tf.float32, clear_after_read=False, **attrs
        )
        self.handle, self.flow = made if version == "V3" else (made, tf.constant(0.0))

    def op(self, name, **arguments):
        return getattr(ops, f"TensorArray{name}{self.version}")(
            handle=self.handle, flow_in=self.flow, **arguments
        )

    def write(self, name, **arguments):
        self.flow = self.op(name, **arguments)

    def read(self, name, **arguments):
        return self.op(name, dtype=tf.float32, **arguments)


def array_write(x, index, version, **attrs):
    array = Array(version, 2, **attrs)
    array.write("Write", index=index, value=x)
    results = [array.read("Read", index=index), array.op("Size")]
    with tf.control_dependencies(results):
        closed = getattr(ops, f"TensorArrayClose{version}")(handle=array.handle)
    with tf.control_dependencies([closed]):
        return [tf.identity(result) for result in results]


def array_unwritten(indices, version):
    return Array(version, 3, element_shape=[2]).read("Gather", indices=indices, element_shape=[2])


def array_scatter(x, indices, version):
    array = Array(version, 3)
    array.write("Scatter", indices=indices, value=x)
    return array.read("Gather", indices=[0, 1, 1, 2])


def array_split(x, lengths, version):
    array = Array(version, 3)
    array.write("Split", value=x, lengths=lengths)
    return [*array.read("Concat"), array.read("Read", index=2)]


def array_pack(x):
    array = Array("", 3)
    array.write("Unpack", value=x)
    return array.read("Pack")


def array_loop(x, version):
    array = Array(version, 0, dynamic_size=True)

    def step(i, flow):
        array.flow = flow
        flow = array.op("Write", index=i, value=x[i] * 2)
        flow.set_shape([])
        return i + 1, flow

    tf.compat.v1.disable_control_flow_v2()
    try:
        array.flow = tf.while_loop(lambda i, _: i < 3, step, [0, array.flow])[1]
    finally:
        tf.compat.v1.enable_control_flow_v2()
    return array.read("Gather", indices=tf.range(array.op("Size")))


def array_write_by_control_edge(x):
    array = Array("V3", 1, element_shape=[2])
    with tf.control_dependencies([array.op("Write", index=0, value=x)]):
        return array.read("Read", index=0)


def i32(value):
    return np.array(value, np.int32)


CASES = [
    Case(round_trip, floats(3, 2)),
    Case(round_trip, ints(4, dtype=np.int64), num_elements=4),
    Case(round_trip, np.array([["a", ""], ["bc", "d"]])),
    Case(round_trip, floats(0, 2), shape=[2]),
    Case(round_trip, floats(2, 0)),
    Case(round_trip, floats(3, 2), num_elements=2).fails("3 elements"),
    Case(round_trip, floats(3, 2), shape=[3]).fails(),
    Case(get_item, floats(3, 2), i32(2)),
    Case(get_item, floats(3, 2), i32(3)).fails("out of range"),
    Case(set_item, floats(3, 2), i32(1), floats(2)),
    Case(set_item, floats(3, 2), i32(5), floats(2), resize_if_index_out_of_bounds=True),
    Case(set_item, floats(3, 2), i32(3), floats(2)).fails("out of range"),
    Case(set_item, floats(3, 2), i32(0), floats(3)).fails(),
    Case(unwritten, i32(3), floats(2, 2)),
    Case(unwritten, i32(3), floats(2, 2), shape=[-1, 2]),
    Case(unwritten, i32(-2), floats(2)).fails("-2 elements"),
    Case(nothing_written, i32(2), i32([3, -1]), i32([-1, 2])),
    Case(nothing_written, 0, [-1, 2], [3, -1]),
    Case(nothing_written, i32(0), i32([-1, 2]), -1).fails("not fully known"),
    Case(push_and_pop, floats(2), floats(1, 3)),
    Case(push_and_pop, floats(2), floats(2), limit=1).fails("limit is 1"),
    Case(pop, floats(0, 2)).fails("empty"),
    *[Case(resize, floats(3, 2), i32(length)) for length in (0, 2, 5)],
    Case(gather, floats(3, 2), i32([2, 0, 2])),
    Case(gather, floats(3, 2), i32([])),
    Case(gather, floats(3, 2), i32([3])).fails("out of range"),
    Case(scatter, floats(2, 3), i32([3, 1]), i32(6)),
    Case(scatter, floats(2, 3), i32([0, 2]), -1),
    Case(scatter, floats(2, 3), i32([0, -1]), -1).fails("out of range"),
    Case(split_and_concat, floats(5, 2), np.int64([2, 0, 3])),
    Case(split_and_concat, floats(0, 2), np.int64([])),
    Case(split_and_concat, floats(5, 2), np.int64([2, 2])).fails("add up"),
    *[Case(concat_unwritten, floats(2, 3), np.int64([1, 2, 4]), shape=s) for s in (-1, [-1, 3])],
    Case(concat_unwritten, floats(2, 3), np.int64([5]), shape=-1),
    Case(join, floats(2, 3), floats(1, 3)),
    Case(element_shape, i32([2, -1])),
    Case(element_shape, -1),
    Case(nested, floats(2, 3)),
    Case(optional, floats(2), ints(3)),
    Case(has_value, floats(2)),
    Case(no_value, floats(2)).fails(),
    Case(running_sums, floats(5, 3)),
    Case(array_pack, floats(3, 2)),
    Case(array_write_by_control_edge, floats(2)).refused("flow"),
    Case(lambda x: tf.function(array_write_by_control_edge)(x), floats(2)).refused("flow"),
]
for version in ("", "V2", "V3"):
    CASES += [
        Case(array_write, floats(2, 3), i32(1), version=version),
        Case(array_write, floats(2), i32(4), version=version, dynamic_size=True),
        Case(array_write, floats(2), i32(2), version=version).fails("out of range"),
        Case(array_unwritten, i32([2, 0]), version=version),
        Case(array_unwritten, i32([]), version=version),
        Case(array_scatter, floats(3, 2), i32([2, 0, 1]), version=version),
        Case(array_split, floats(4, 2), np.int64([1, 0, 3]), version=version),
        Case(array_loop, floats(3, 2), version=version),
    ]

test_op = table(CASES)
