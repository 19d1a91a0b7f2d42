"""The ops of TensorFlow Text, against its own kernels."""

import importlib.util
from pathlib import Path

import tensorflow as tf
from oracle import Case, as_array, table

# Importing the package would load all of its libraries, which takes seconds.
LIBRARIES = Path(importlib.util.find_spec("tensorflow_text").origin).parent / "python" / "ops"
_, regex_ops, wordpiece_ops = (
    tf.load_op_library(str(LIBRARIES / f"_{name}.so"))
    for name in ("normalize_ops", "regex_split_ops", "wordpiece_tokenizer")
)

SENTENCES = as_array(["Hello, wörld!!  ok", "", " ", "a b\0c d", "日本語 text.", "ﬁ Straße ① e\u0301 \u00e9"])
VOCABULARY = ["un", "##aff", "##able", "##a", "a", "ab", "##é", "é", "unaffable!"]
WORDS = as_array(["unaffable", "abaé", "", "xa", "axé", "é", "unaffable!", "a" * 30])


def wordpiece(words, **attrs):
    vocabulary = tf.raw_ops.HashTableV2(key_dtype=tf.string, value_dtype=tf.int64)
    numbers = tf.range(len(VOCABULARY), dtype=tf.int64)
    fill = tf.raw_ops.LookupTableImportV2(table_handle=vocabulary, keys=VOCABULARY, values=numbers)
    usual = {
        "suffix_indicator": "##",
        "max_bytes_per_word": 20,
        "use_unknown_token": True,
        "unknown_token": "[UNK]",
    }
    with tf.control_dependencies([fill]):
        return list(wordpiece_ops.wordpiece_tokenize_with_offsets(words, vocabulary, **usual | attrs))


def in_function(words):
    """There, outputs are referred to by name."""
    return tf.function(lambda x: wordpiece(x) + list(regex_ops.regex_split_with_offsets(x, "(a)", "")))(words)


test_op = table(
    [
        Case("RegexSplitWithOffsets", SENTENCES, r"(\s+)", ""),
        Case("RegexSplitWithOffsets", SENTENCES, r"(\s|[!,.]|\p{Han})", r"[!,]|\p{Han}"),
        Case("RegexSplitWithOffsets", SENTENCES, r"(l)+", "l+"),
        Case(in_function, WORDS),
        Case("CaseFoldUTF8", SENTENCES),
        *(
            Case("NormalizeUTF8", SENTENCES, normalization_form=form)
            for form in ("NFC", "nfd", "NFKC", "NFKD")
        ),
        Case(wordpiece, WORDS),
        Case(wordpiece, WORDS, use_unknown_token=False, output_row_partition_type="row_splits"),
        Case(wordpiece, WORDS, max_chars_per_token=3),
        Case(wordpiece, WORDS, split_unknown_characters=True),
        Case(wordpiece, WORDS, split_unknown_characters=True, use_unknown_token=False),
    ]
)
