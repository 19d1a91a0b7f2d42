"""Slices, and updates of them."""

import numpy as np
import tensorflow as tf
from oracle import Case, floats, ints, table
from samples import index, one_of_each_width, strings

LOWEST, HIGHEST = np.iinfo(np.int32).min, np.iinfo(np.int32).max
MASKS = ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"]


def random_subscript(random, shape):
    """Begin, end, strides and masks of a valid slice. Some bits are overridden by another mask."""
    kinds = list(random.choice(["range", "range", "shrink_axis_mask"], random.randint(len(shape) + 1)))
    dims = list(shape[: len(kinds)])
    if random.rand() < 0.5:
        place = random.randint(len(kinds) + 1)
        dims[place:] = [1, *shape[len(shape) - len(kinds) + place :]]
        kinds.insert(place, "ellipsis_mask")
    for _ in range(random.randint(0 if kinds else 1, 3)):
        place = random.randint(len(kinds) + 1)
        kinds.insert(place, "new_axis_mask")
        dims.insert(place, 1)

    masks = dict.fromkeys(MASKS, 0)
    entries = []
    for i, (kind, dim) in enumerate(zip(kinds, dims, strict=True)):
        overridden = MASKS[MASKS.index(kind) + 1 :] if kind in MASKS else []
        for name in {kind, *(name for name in MASKS[:2] + overridden if random.rand() < 0.5)} - {"range"}:
            masks[name] |= 1 << i
        if kind == "shrink_axis_mask":
            entries.append([random.randint(-dim, dim), 0, 1])
        else:
            step = random.choice([-2, -1, 1, 1, 3])
            first, last = random.randint(-1, 2) - dim * random.randint(2), dim + random.randint(-2, 2)
            entries.append([first, last, step] if step > 0 else [last, first, step])
    return np.int32(entries).T.copy(), masks


def random_slice(seed):
    random = np.random.RandomState(seed)
    x = floats(*random.randint(2, 6, random.randint(1, 5)))
    vectors, masks = random_subscript(random, x.shape)
    return Case("StridedSlice", x, *(vectors if seed % 2 else vectors.tolist()), **masks)


def slices_of_shape(x):
    shape = tf.shape(x)
    return shape[-1], shape[::-1], shape[1:], x[: shape[0] - 1, ..., shape[1] // 2]


CASES = [
    *(Case("Slice", x, [1, 0, 1], [2, -1, 2]) for x in one_of_each_width(3, 2, 4)),
    Case("Slice", floats(4, 3), np.int64([1, 0]), np.int64([2, 3])),
    Case("Slice", floats(4, 3), index(4, 0), index(-1, 0)),
    Case("Slice", floats(), index(), index()),
    Case("Slice", floats(4), index(2), index(3)).fails("does not fit"),
    Case("Slice", floats(4), [5], [-1]).fails("does not fit"),
    Case("Slice", floats(4), [-1], [1]).fails("cannot be -1"),
    Case("Slice", floats(4, 2), [0], [1]).fails("one for each axis"),
    *map(random_slice, range(60)),
    Case(slices_of_shape, floats(3, 4, 5)),
    Case("StridedSlice", strings(4, 3), [3, 0], [0, 3], [-2, 2]),
    Case("StridedSlice", floats(5), [HIGHEST], [LOWEST], [-1]),
    Case("StridedSlice", floats(5), np.int64([-(2**62)]), np.int64([2**62]), np.int64([2**62])),
    Case("StridedSlice", floats(5), np.int16([1]), np.int16([4]), np.int16([2])),
    Case("StridedSlice", floats(5), [3], [1], [1]),
    Case("StridedSlice", floats(0, 2), [0], [0], [-1], begin_mask=1, end_mask=1),
    Case("StridedSlice", floats(2), index(), index(), index()),
    Case("StridedSlice", floats(), [0], [0], [1], new_axis_mask=1),
    Case("StridedSlice", floats(3), index(3), index(4), index(1), shrink_axis_mask=1).fails("index 3"),
    Case("StridedSlice", floats(3), [0], [1], [0]).fails("cannot be 0"),
    Case("StridedSlice", floats(3), [0, 0], [1, 1], [1, 1]).fails("more axes"),
    Case("StridedSlice", floats(3), [0, 0], [1, 1], [1, 1], ellipsis_mask=3).fails("one ellipsis"),
    Case("TensorStridedSliceUpdate", floats(4, 5), [3, 1], [0, 5], [-2, 2], floats(2, 2)),
    Case("TensorStridedSliceUpdate", ints(4, 5), index(1), index(2), index(1), ints(5), shrink_axis_mask=1),
    Case("TensorStridedSliceUpdate", floats(4, 5), [1], [3], [1], floats(1, 2, 1)),
    Case("TensorStridedSliceUpdate", floats(4, 5), [1], [3], [1], floats()),
    Case("TensorStridedSliceUpdate", floats(4, 5), [1], [3], [1], floats(3, 5)).fails("shape"),
]

test_op = table(CASES)
