import numpy as np
import tensorflow as tf
from oracle import Case, as_array, bfloat16, bools, const, floats, ints, table


def texts(*values):
    return as_array(list(values))


def noise(count, alphabet, longest=12):
    """Random strings of these pieces."""
    pieces = as_array(alphabet)
    return texts(
        *(b"".join(pieces[ints(n, low=0, high=len(pieces))]) for n in ints(count, low=0, high=longest))
    )


WORDS = as_array([["Hello, World", "", " tab\tbed \n"], ["Ünïcödé ΟΔΟΣ ß", "a", "日本語😀"]])
NO_WORDS = WORDS[:, :0]
BYTES = noise(40, [bytes([b]) for b in range(256)], longest=200)
BROKEN = noise(
    30, [b"a", b"\x01", b"\xc3\xa9", b"\xc3", b"\x80", b"\xe2\x82", b"\xed\xa0\x80", "😀".encode(), b"\xff"]
)
SPECIAL = np.float32([0, -0.0, 1.5, 1 / 3, 1e10, -1e-7, 123456789, np.nan, np.inf, -np.inf])
SPACED = noise(40, ["a", "bc", " ", "  ", "\t", ",", "<>"])
CODES = np.int32([72, 0, 0xE9, 0x65E5, 0x1F600, 0xFFFE, 0x10FFFF])
BAD_CODES = np.int32([65, -1, 0xD800, 0x110000, 66])

NUMBERS = [
    *(
        Case("AsString", ints(2, 3, dtype=dtype))
        for dtype in (np.int8, np.int32, np.int64, np.uint8, np.uint64)
    ),
    *(Case("AsString", SPECIAL.astype(dtype)) for dtype in (np.float32, np.float64, bfloat16)),
    *(Case("AsString", x, width=9, fill=fill) for fill in ["", *" +-0#"] for x in (ints(4), SPECIAL)),
    Case("AsString", floats(3, dtype=np.float16), precision=2),
    Case("AsString", SPECIAL, scientific=True, precision=3),
    Case("AsString", SPECIAL, shortest=True),
    Case("AsString", ints(3, dtype=np.uint16), fill="+"),
    Case("AsString", floats(2, dtype=np.complex64), precision=1, width=5),
    Case("AsString", bools(5), width=7),
    Case("AsString", WORDS, width=5),
    Case("AsString", ints(2), precision=2).fails("precision"),
    Case("AsString", ints(2), fill="x").fails("filled"),
    Case(
        "StringToNumber",
        texts("1", " -2.5 ", "+1e3", ".5", "0x10", "inf", "-Infinity", "nan", "1e50", "1e-50"),
    ),
    Case("StringToNumber", texts("0.1", "1e300"), out_type=tf.float64),
    Case("StringToNumber", texts("010", " +7", "-2147483648"), out_type=tf.int32),
    Case("StringToNumber", texts("-9223372036854775808"), out_type=tf.int64),
    Case("StringToNumber", texts("18446744073709551615"), out_type=tf.uint64),
    *(Case("StringToNumber", texts(text)).fails("not a valid") for text in ["", "1f", "1 2", "+-1"]),
    *(
        Case("StringToNumber", texts(text), out_type=tf.int32).fails("not a valid")
        for text in ["1.0", "2147483648"]
    ),
    Case("StringFormat", [SPECIAL, floats(3, dtype=np.float64)], template="%s and %s!", summarize=-1),
    *(Case("StringFormat", [ints(3, 2, 7)], summarize=count) for count in (0, 1, 3)),
    Case("StringFormat", [WORDS, bools(2), np.float16(0.1)], template="{}{}{}", placeholder="{}"),
    Case("StringFormat", [BROKEN, ints(2, 0), ints(0, 2), texts('"\\\n')], template="%s %s %s %s"),
]

EDITS = [
    *(Case(op, x) for op in ("StringLower", "StringUpper", "StringStrip") for x in (WORDS, BYTES, NO_WORDS)),
    *(Case(op, x, encoding="utf-8") for op in ("StringLower", "StringUpper") for x in (WORDS, BROKEN)),
    *(Case("StringLength", x, unit=unit) for unit in ("BYTE", "UTF8_CHAR") for x in (WORDS, BROKEN)),
    *(
        Case("Substr", texts("héllo", "日本語です", "abc"), position, length, unit=unit)
        for unit in ("BYTE", "UTF8_CHAR")
        for position, length in [(0, 2), (3, 9), (-2, 1), (-3, 9), (1, 0), (1, -1)]
    ),
    Case("Substr", WORDS[:, ::2], np.int64([1, 2]), np.int64([3, 1])),
    Case("Substr", texts("thirteen"), np.int32([1, 5, 7]), np.int32([3, 2, 1]), unit="UTF8_CHAR"),
    Case("Substr", texts("abc"), 4, 1).fails("out of range"),
    Case("Substr", texts("éé"), -3, 1, unit="UTF8_CHAR").fails("out of range"),
    Case("StringJoin", [WORDS, as_array("+"), WORDS], separator="--"),
    Case("StringJoin", [as_array("a"), as_array("b")]),
    Case("StringJoin", [WORDS, WORDS[0]]).fails("should be equal"),
    *(
        Case("ReduceJoin", SPACED[:24].reshape(2, 3, 4), const(axes, np.int32), separator="|", keep_dims=keep)
        for axes, keep in [
            (0, False),
            (-1, True),
            ([0, 2], False),
            ([2, 0], True),
            ([1, 0, 2], False),
            ([], False),
        ]
    ),
    Case("ReduceJoin", WORDS, np.int32(1)),
    Case("ReduceJoin", NO_WORDS, [1, 0], separator="|"),
    Case("ReduceJoin", WORDS, [1, -1]).fails("twice"),
    Case("UnsortedSegmentJoin", SPACED[:8].reshape(4, 2), np.int32([2, 0, 2, 2]), 4, separator="|"),
    Case("UnsortedSegmentJoin", WORDS, ints(2, 3, low=0, high=2), np.int32(2)),
    Case("UnsortedSegmentJoin", WORDS, np.int32([0, 2]), 2).fails("out of range"),
    *(Case("EncodeBase64", BYTES, pad=pad) for pad in (False, True)),
    Case("DecodeBase64", texts("", "QQ", "QQ==", "QUI", "QUI=", "QUJD", "-_-_")),
    *(Case("DecodeBase64", texts(text)).fails("base64") for text in ["+/+/", "QUJDR"]),
    *(
        Case(
            "DecodeRaw",
            as_array([["0123456789abcdef", "ABCDEFGHIJKLMNOP"]]),
            out_type=dtype,
            little_endian=little,
        )
        for dtype in (tf.uint8, tf.int16, tf.float16, tf.float32, tf.int64, tf.complex64)
        for little in (True, False)
    ),
    Case("DecodeRaw", texts(b"\0\1\1"), out_type=tf.bool),
    Case("DecodeRaw", texts("", ""), out_type=tf.int32),
    Case("DecodeRaw", NO_WORDS, out_type=tf.int32),
    Case("DecodeRaw", texts("ab", "abcd"), out_type=tf.int16).fails("equally long"),
    Case("DecodeRaw", texts("abc"), out_type=tf.int16).fails("whole number"),
    Case("DecodePaddedRaw", WORDS, 8, out_type=tf.uint8),
    Case("DecodePaddedRaw", WORDS, np.int32(8), out_type=tf.int32),
    Case("DecodePaddedRaw", texts("abcdefghij", "abcd", ""), 8, out_type=tf.int16, little_endian=False),
]


def ngrams(tokens, splits, widths, pad_width, keep_short=False):
    attrs = {"separator": "|", "left_pad": "L", "right_pad": "R", "preserve_short_sequences": keep_short}
    return Case("StringNGrams", tokens, splits, ngram_widths=widths, pad_width=pad_width, **attrs)


TOKENS = [
    *(Case("StringSplit", SPACED, cut, skip_empty=skip) for cut in ("", " ", " ,") for skip in (True, False)),
    *(Case("StringSplitV2", SPACED, cut, maxsplit=most) for cut in ("", " ", "<>") for most in (-1, 0, 1, 2)),
    Case("StringSplitV2", SPACED[:0], " "),
    Case("StringSplit", WORDS, " ").fails("dimensions"),
    *(
        ngrams(texts(*"abcdefg"), np.int64([0, 4, 4, 5, 7]), widths, pad_width, keep_short)
        for widths in ([1], [2, 3], [5])
        for pad_width, keep_short in [(0, False), (0, True), (1, True), (-1, False), (9, False)]
    ),
    ngrams(texts("a", "b"), np.int32([0, 2]), [], 1, keep_short=True),
    ngrams(SPACED[:0], np.int32([0, 0]), [3], -1),
    ngrams(texts("a", "b"), np.int32([0, 3]), [2], 0).fails("row splits"),
    Case("RegexFullMatch", WORDS, r"\pL+"),
    Case("RegexFullMatch", SPACED, as_array("[a-c ]*")),
    Case("StaticRegexFullMatch", WORDS, pattern="(?i)hello.*"),
    Case("StaticRegexFullMatch", WORDS, pattern="(").fails("not a regular expression"),
    Case("RegexReplace", WORDS, r"(\w)(\w)", r"\2\1"),
    Case("RegexReplace", SPACED, as_array(r"\s+"), as_array("_"), replace_global=False),
    Case("StaticRegexReplace", WORDS, pattern="x*", rewrite="-"),
    Case("StaticRegexReplace", BROKEN, pattern=".", rewrite=r"[\0]"),
]

ERRORS = [{}, {"errors": "ignore"}, {"replacement_char": 63}]
UTF_16 = texts("aé😀".encode("utf-16-be"), b"\xd8\x00\x00a", b"\x00")

UNICODE = [
    *(Case("UnicodeDecodeWithOffsets", BROKEN, input_encoding="UTF-8", **errors) for errors in ERRORS),
    Case("UnicodeDecode", WORDS, input_encoding="utf8", replace_control_characters=True),
    Case("UnicodeDecode", WORDS, input_encoding="UTF-8", errors="strict", Tsplits=tf.int32),
    Case("UnicodeDecodeWithOffsets", UTF_16, input_encoding="UTF-16-BE"),
    Case("UnicodeDecode", BYTES, input_encoding="ISO-8859-1"),
    Case("UnicodeDecode", BROKEN, input_encoding="UTF-8", errors="strict").fails("not valid"),
    Case("UnicodeDecode", WORDS, input_encoding="morse").fails("not a known encoding"),
    *(
        Case("UnicodeEncode", codes, np.int64([0, 2, 2, len(codes)]), output_encoding=encoding, **errors)
        for encoding in ("UTF-8", "UTF-16-BE", "UTF-32-BE")
        for codes, errors in [(CODES, {}), *((BAD_CODES, errors) for errors in ERRORS)]
    ),
    Case("UnicodeEncode", BAD_CODES, [0, 5], output_encoding="UTF-8", errors="strict").fails("code point"),
    Case("UnicodeEncode", CODES, [0, 9], output_encoding="UTF-8").fails("row splits"),
    Case("UnicodeTranscode", UTF_16, input_encoding="UTF-16-BE", output_encoding="UTF-8"),
    Case("UnicodeTranscode", BROKEN, input_encoding="UTF-8", output_encoding="UTF-32-BE", errors="ignore"),
    Case("UnicodeScript", np.concatenate([CODES, BAD_CODES, np.int32([0x410, 0x5D0, 0x3042, 32])])),
]

SPARSE = (
    [np.int64([[0, 0], [0, 1], [2, 0]]), np.int64([[0, 0], [1, 0], [2, 0], [2, 3]])],
    [texts("a", "b", "c"), np.int64([7, -1, 2**40, 3])],
    [np.int64([3, 2]), np.int64([3, 4])],
)
DENSE = [WORDS.T, ints(3, 1, dtype=np.int64)]
SALT = const([3, 2**40], np.int64)


def cross(dense, hashed, buckets=0):
    dtype = tf.int64 if hashed else tf.string
    attrs = {"hashed_output": hashed, "num_buckets": buckets, "hash_key": 0xDECAFCAFFE}
    return Case("SparseCross", *SPARSE, dense, out_type=dtype, internal_type=tf.int64, **attrs)


def ragged_cross(words, lengths, numbers, hashed):
    ragged = tf.RaggedTensor.from_row_lengths(words, lengths)
    if hashed:
        crossed = tf.ragged.cross_hashed([ragged, numbers, tf.sparse.from_dense(numbers)], num_buckets=1000)
    else:
        crossed = tf.ragged.cross([tf.as_string(numbers), ragged])
    return crossed.values, crossed.row_splits


HASHES = [
    # tf.contrib's name for the op that became SparseCross.
    cross(DENSE, True, 100)
    .renamed("SparseFeatureCrossV2")
    .like(lambda *inputs: cross(DENSE, True, 100)._apply(inputs)),
    *(Case(op, BYTES, num_buckets=2**63 - 1) for op in ("StringToHashBucket", "StringToHashBucketFast")),
    Case("StringToHashBucketFast", WORDS, num_buckets=7),
    Case("StringToHashBucketStrong", BYTES, num_buckets=2**62, key=[123, -456]),
    *(Case("Fingerprint", x, "farmhash64") for x in (BYTES, WORDS, floats(3, 2, 5), ints(4), ints(0, 2))),
    Case("Fingerprint", WORDS, "md5").fails("method"),
    cross(DENSE, hashed=False),
    cross(DENSE, hashed=True),
    cross([], hashed=True, buckets=100),
    cross([WORDS], hashed=True).fails("rows"),
    Case("SparseCrossV2", *SPARSE, DENSE, "+"),
    Case("SparseCrossHashed", *SPARSE, DENSE, const(0, np.int64), False, SALT),
    Case("SparseCrossHashed", *SPARSE, DENSE[:1], const(1000, np.int64), True, SALT),
    *(
        Case(
            ragged_cross,
            texts(*"abcd"),
            np.int64([3, 0, 1]),
            np.int64([[1, 0], [2, 3], [4, 5]]),
            hashed=hashed,
        )
        for hashed in (False, True)
    ),
]

test_op = table([*NUMBERS, *EDITS, *TOKENS, *UNICODE, *HASHES])
