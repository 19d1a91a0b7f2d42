from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
import thaw
from oracle import Case, as_array, assert_same, floats, ints, table

KEYS = as_array(["a", "", "long" * 9, "é"])
QUERIES = as_array([["é", "missing"], ["", "a"]])
NUMBERS = np.int64([5, -3, 2**40, 1])
NUMBER_QUERIES = np.int64([2, 1, 5])
PAIRS = np.int64([[1, 2], [2, 1], [1, 1], [0, 7]])


def in_order(version, make, *steps):
    """Makes a table and runs each (op, inputs) on it in turn. `version` is "" or "V2"."""

    def raw(name):
        return getattr(tf.raw_ops, name + version)

    handle = raw(make[0])(**make[1])
    results, last = [], []
    for name, inputs in steps:
        with tf.control_dependencies(last):
            last = tf.nest.flatten(raw(name)(table_handle=handle, **inputs))
        results += [result for result in last if isinstance(result, tf.Tensor)]
    return results


def anonymous(queries):
    handle = tf.raw_ops.AnonymousHashTable(key_dtype=tf.string, value_dtype=tf.int64)
    with tf.control_dependencies(
        [tf.raw_ops.LookupTableImportV2(table_handle=handle, keys=KEYS, values=NUMBERS)]
    ):
        return tf.raw_ops.LookupTableFindV2(table_handle=handle, keys=queries, default_value=np.int64(-1))


def types_of(keys, values):
    return {"key_dtype": keys.dtype, "value_dtype": values.dtype}


def fixed(keys, values, queries, default, version="V2", fill="LookupTableImport"):
    return in_order(
        version,
        ("HashTable", types_of(keys, values)),
        (fill, {"keys": keys, "values": values}),
        ("LookupTableFind", {"keys": queries, "default_value": default}),
        ("LookupTableSize", {}),
    )


def unfilled(queries):
    make = ("HashTable", {"key_dtype": tf.string, "value_dtype": tf.string})
    return in_order("V2", make, ("LookupTableFind", {"keys": queries, "default_value": ""}))


def changing(keys, values, queries, default, kind="MutableHashTable", version="V2", removes=True, **attrs):
    """The second run starts from what the first one left."""
    find = ("LookupTableFind", {"keys": queries, "default_value": default})
    types = {"value_dtype": values.dtype} if "empty_key" in attrs else types_of(keys, values)
    remove = [("LookupTableRemove", {"keys": keys[:2]})] if version and removes else []
    return in_order(
        version,
        (kind, types | attrs),
        find,
        ("LookupTableInsert", {"keys": keys, "values": values}),
        find,
        *remove,
        ("LookupTableInsert", {"keys": keys[-1:], "values": values[:1]}),
        find,
        ("LookupTableSize", {}),
    )


def of_vectors(*inputs, version):
    return changing(*inputs, "MutableHashTableOfTensors", version, value_shape=[3])


def dense(keys, values, queries, default, empty, deleted=None, removes=True):
    attrs = {
        "value_shape": values.shape[1:] if values.shape else [],
        "initial_num_buckets": 8,
        "empty_key": empty,
    }
    version, marks = ("", {}) if deleted is None else ("V2", {"deleted_key": deleted})
    return changing(
        keys, values, queries, default, "MutableDenseHashTable", version, removes, **marks, **attrs
    )


def reimported(keys, values, version):
    """An import replaces what was there. The export's order is undefined, so it is sorted."""
    keys, values = in_order(
        version,
        ("MutableHashTable", types_of(keys, values)),
        ("LookupTableInsert", {"keys": keys + 1, "values": values}),
        ("LookupTableImport", {"keys": keys, "values": values}),
        ("LookupTableExport", {"Tkeys": keys.dtype, "Tvalues": values.dtype}),
    )
    order = tf.math.top_k(keys, tf.size(keys)).indices
    return tf.gather(keys, order), tf.gather(values, order)


def buckets(keys, values, queries):
    """A dense table is imported with its empty and deleted buckets."""
    attrs = {"empty_key": np.int64(-1), "deleted_key": np.int64(-2)}
    keys, values = (tf.compat.v1.placeholder_with_default(x, None) for x in (keys, values))
    return in_order(
        "V2",
        ("MutableDenseHashTable", {"value_dtype": values.dtype} | attrs),
        ("LookupTableImport", {"keys": keys, "values": values}),
        ("LookupTableFind", {"keys": queries, "default_value": 0.5}),
        ("LookupTableSize", {}),
    )


test_op = table(
    [
        Case(anonymous, QUERIES),
        *(
            Case(fixed, KEYS, NUMBERS, QUERIES, np.int64(-1), version=version, fill=fill)
            for version in ("", "V2")
            for fill in ("LookupTableImport", "InitializeTable")
        ),
        Case(fixed, NUMBERS, KEYS, np.int64(2**40), as_array("?")),
        Case(fixed, np.int32([3, 4, 5]), floats(3), ints(2, 5, low=2, high=6), np.float32(0)),
        Case(fixed, KEYS, NUMBERS > 0, QUERIES[:0], np.False_),
        Case(fixed, KEYS[[0, 0]], NUMBERS[:2], QUERIES, np.int64(-1)).fails("second value to its key 'a'"),
        Case(fixed, KEYS, NUMBERS[:3], QUERIES, np.int64(-1)).fails("cannot take"),
        Case(unfilled, QUERIES).fails("nothing in the model initialises"),
        *(Case(changing, KEYS, NUMBERS, QUERIES, np.int64(-1), version=version) for version in ("", "V2")),
        Case(changing, KEYS, floats(4), QUERIES, floats(2, 2)),
        Case(of_vectors, NUMBERS, floats(4, 3), NUMBER_QUERIES, floats(3), version=""),
        Case(of_vectors, NUMBERS, floats(4, 3), NUMBER_QUERIES, floats(3, 3), version="V2"),
        Case(dense, NUMBERS, floats(4), NUMBER_QUERIES, np.float32(9), np.int64(-1), np.int64(-2)),
        # TensorFlow 2 cannot run the first version, which has no deleted key.
        Case(dense, NUMBERS, floats(4), NUMBER_QUERIES, np.float32(9), np.int64(-1)).like(
            lambda *inputs: dense(*inputs, np.int64(-2), removes=False)
        ),
        Case(dense, PAIRS, floats(4, 2), PAIRS[::-1] % 2, floats(2), np.int64([9, 9]), np.int64([8, 8])),
        Case(dense, KEYS, floats(4), QUERIES[0], np.float32(0), as_array("a"), as_array("b")).fails(
            "empty or deleted"
        ),
        *(Case(reimported, NUMBERS, floats(4), version=version) for version in ("", "V2")),
        Case(buckets, np.int64([[4], [-1], [-2], [-1]]), floats(4, 1), np.int64([4, 7])),
    ]
)


def save_lookup(folder, text, query_type, **columns):
    vocabulary = folder / "words.txt"
    vocabulary.write_bytes(text)
    module = tf.Module()
    initializer = tf.lookup.TextFileInitializer(str(vocabulary), query_type, **columns)
    default = "?" if columns["value_dtype"] == tf.string else tf.cast(-1, columns["value_dtype"])
    module.table = tf.lookup.StaticHashTable(initializer, default)
    find = tf.function(
        lambda x: {"y": module.table.lookup(x)}, input_signature=[tf.TensorSpec(None, query_type)]
    )
    tf.saved_model.save(module, folder / "model", find)
    vocabulary.unlink()
    return folder / "model", find


WORD_TO_LINE = {"key_index": -2, "value_dtype": tf.int64, "value_index": -1}


@pytest.mark.parametrize(
    ("text", "queries", "columns"),
    [
        (b"a\r\n\xc3\xa9\r\nb c", QUERIES, WORD_TO_LINE | {"value_index_offset": 2}),
        (b"a\n\xc3\xa9\n\n", QUERIES, WORD_TO_LINE | {"vocab_size": 2}),
        (b"x\ty\nz\tw\n", np.int64([1, 2, 0]), {"key_index": -1, "value_dtype": tf.string, "value_index": 1}),
        (
            b"1.5,a,\n-2e3,,\n",
            QUERIES,
            {"key_index": 1, "value_dtype": tf.float32, "value_index": 0, "delimiter": ","},
        ),
    ],
)
def test_vocabulary_file(tmp_path, text, queries, columns):
    path, find = save_lookup(tmp_path, text, tf.as_dtype(queries.dtype), **columns)
    assert_same(thaw.load(path).run(queries)["y"], find(queries)["y"].numpy())


@pytest.mark.parametrize(
    ("text", "words"), [(b"a\n\nb\n", "line 2 of the vocabulary is empty"), (b"a\n", "should have 2 lines")]
)
def test_damaged_vocabulary(tmp_path, text, words):
    path, _ = save_lookup(tmp_path, b"a\nb\n", tf.string, **WORD_TO_LINE, vocab_size=2)
    (path / "assets" / "words.txt").write_bytes(text)
    with pytest.raises(thaw.InputError, match=words):
        thaw.load(path).run(QUERIES)


def test_threads_share_a_table(tmp_path):
    words = as_array([f"word {i}" for i in range(1000)])
    path, _ = save_lookup(tmp_path, b"\n".join(words), tf.string, **WORD_TO_LINE)
    model = thaw.load(path)
    with ThreadPoolExecutor(4) as threads:
        for first, found in enumerate(threads.map(lambda i: model.run(words[i:])["y"], range(40))):
            assert_same(found, np.arange(first, 1000))
