import numpy as np
import tensorflow as tf
from oracle import Case, as_array, const, table

Fixed, Padded = tf.io.FixedLenFeature, tf.io.FixedLenSequenceFeature
Ragged, Sparse = tf.io.RaggedFeature, tf.io.VarLenFeature


def example(**features):
    message = tf.train.Example()
    for name, values in features.items():
        feature = message.features.feature[name]
        if values is not None:
            kind = {"i": feature.int64_list, "f": feature.float_list, "S": feature.bytes_list}
            kind[np.asarray(values).dtype.kind].value.extend(values)
    return message.SerializeToString(deterministic=True)


FIRST = example(
    id=[2**40], box=[1.0, 2.0, 3.0, 4.5], words=[b"a", b"", b"\xff"], steps=[1, -2, 3, 4], other=[1]
)
SECOND = example(id=[-1], words=None, steps=[5, 6])
# An int64 list that is not packed, as older writers made it: id = [7].
UNPACKED = b"\x0a\x0c\x0a\x0a\x0a\x02id\x12\x04\x1a\x02\x08\x07"
BATCH = as_array([FIRST, SECOND, UNPACKED, FIRST + example(id=[9])])

FEATURES = {
    "dense": {"id": Fixed([], tf.int64), "box": Fixed([2, 2], tf.float32, [0.0, 1, 2, 3])},
    "padded": {
        "steps": Padded([2], tf.int64, allow_missing=True, default_value=-1),
        "words": Padded([], tf.string, allow_missing=True),
        "absent": Padded([3], tf.float32, allow_missing=True),
    },
    "sparse": {"words": Sparse(tf.string), "box": Sparse(tf.float32), "absent": Sparse(tf.int64)},
    "ragged": {"words": Ragged(tf.string), "steps": Ragged(tf.int64, row_splits_dtype=tf.int64)},
    "mixed": {"id": Fixed([1], tf.int64), "words": Sparse(tf.string), "box": Ragged(tf.float32)},
    "required": {"box": Fixed([4], tf.float32)},
    "longer": {"id": Fixed([2], tf.int64)},
    "odd_steps": {"steps": Padded([3], tf.int64, allow_missing=True)},
    "mistyped": {"id": Sparse(tf.float32)},
}


def parse(serialized, features):
    return tf.nest.flatten(tf.io.parse_example(serialized, FEATURES[features]), expand_composites=True)


SPARSE_AND_DENSE = {"sparse_types": [tf.string, tf.int64], "dense_shapes": [[], [4]]}
DEFAULTS = [np.int64([]), np.float32([1, 2, 3, 4])]

COLUMNS = [np.int64([]), np.float32([0.5]), as_array(["?"])]
RECORDS = as_array([["1,2.5,a", '-7,,"b,""c"""'], [' 3 ,"1e3",', '\n4,NA,""']])

test_op = table(
    [
        Case("DecodeCSV", RECORDS, COLUMNS, na_value="NA"),
        Case("DecodeCSV", RECORDS[:0], COLUMNS),
        Case("DecodeCSV", as_array('1;2;"a"'), COLUMNS, field_delim=";", use_quote_delim=False),
        Case("DecodeCSV", as_array(['x,1,y,2,,"', "x,3,,,z"]), COLUMNS, select_cols=[1, 3, 4]),
        *(
            Case("DecodeCSV", as_array(["1,2,a", record]), COLUMNS).fails(f"record 1: .*{words}")
            for record, words in [
                ("1,2", "3 fields"),
                (",2,a", "no default"),
                ("x,2,a", "not a valid int64"),
                ('1,2,"a', "not closed"),
                ('1,2,"a"b"', "doubled"),
                ("1,2,a\n", "line end"),
            ]
        ),
        *(
            Case(parse, serialized, features=features)
            for features in ("dense", "padded", "sparse", "ragged", "mixed")
            for serialized in (BATCH, BATCH[:0], as_array(FIRST), as_array(SECOND))
        ),
        Case(parse, BATCH, features="required").fails("example 1 lacks the feature 'box'"),
        Case(parse, BATCH, features="longer").fails("'id' of example 0 has 1 values"),
        Case(parse, BATCH, features="odd_steps").fails("multiple of 3"),
        Case(parse, BATCH, features="mistyped").fails("'id' of example 0 is int64"),
        Case(parse, as_array([UNPACKED[:-3]]), features="dense").fails("not a serialized tf.Example"),
        Case(
            "ParseExample",
            BATCH,
            BATCH[:0],
            [const("words"), const("steps")],
            [const("id"), const("box")],
            DEFAULTS,
            **SPARSE_AND_DENSE,
        ),
        *(
            Case(
                "ParseSingleExample",
                as_array(serialized),
                DEFAULTS,
                num_sparse=2,
                sparse_keys=["words", "steps"],
                dense_keys=["id", "box"],
                **SPARSE_AND_DENSE,
            )
            for serialized in (FIRST, SECOND)
        ),
    ]
)
