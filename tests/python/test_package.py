import gc
import os
import re
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import small_models
import tensorflow as tf
import thaw
from numpy.testing import assert_array_equal
from small_models import python

NUMBERS = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128"
)


@pytest.fixture
def identity(tmp_path):
    def load(dtype=tf.float32, shape=None):
        model = thaw.load(small_models.identity(tmp_path, dtype, shape))
        return lambda feed: model.run(feed)["y"]

    return load


@pytest.fixture(scope="module")
def counter(tmp_path_factory):
    return small_models.counter(tmp_path_factory.mktemp("counter"))


def test_describes_the_model(tmp_path):
    model = thaw.load(small_models.arithmetic(tmp_path))
    assert model.inputs[0] == ("a", np.float32, (None, 2))
    assert [spec.name for spec in model.outputs] == ["sum", "scaled"]
    assert thaw.load(small_models.identity(tmp_path, tf.string)).inputs == [("x", object, None)]


def test_feeds_by_name_with_defaults(tmp_path):
    model = thaw.load(small_models.arithmetic(tmp_path))
    outputs = model.run({"b": [10, 20], "a:0": [[1, 2]]})
    assert [(name, array.tolist()) for name, array in outputs.items()] == [
        ("sum", [[11, 22]]),
        ("scaled", [[2, 4]]),
    ]
    np.savez(tmp_path / "feeds.npz", a=[[1, 2]], b=[0, 0], scale=3)
    with np.load(tmp_path / "feeds.npz") as feeds:
        assert model.run(feeds)["scaled"].tolist() == [[3, 6]]


def test_options(tmp_path):
    path = small_models.arithmetic(tmp_path)
    model = thaw.load(path, outputs=["sum"], shape={"a": (1, 2)}, set={"b": np.array([0.5, -1])}, threads=1)
    assert model.inputs == [("a", np.float32, (1, 2))]
    assert model.run([[1, 1]])["sum"].tolist() == [[1.5, 0]]
    with pytest.raises(thaw.InputError, match="fp64"):
        thaw.load(path, precision="fp64")
    with pytest.raises(thaw.InputError, match="threads"):
        thaw.load(path, threads=-1)


@pytest.mark.parametrize("dtype", NUMBERS.split())
def test_every_type_and_layout_comes_back_as_it_went_in(identity, dtype):
    run = identity(dtype)
    values = (np.arange(12).reshape(3, 4) * (1 + 2j if "complex" in dtype else 1)).astype(dtype)
    unaligned = np.frombuffer(b"." + values.tobytes(), dtype, offset=1)
    swapped = values.astype(values.dtype.newbyteorder())
    for feed in [
        values,
        values.T,
        values[::-1, ::2],
        values[:0],
        values[1, 1],
        values[1, 1, ...],
        unaligned,
        swapped,
    ]:
        assert_array_equal(run(feed), np.asarray(feed, dtype), strict=True)


def test_bfloat16_is_float32(identity):
    run = identity(tf.bfloat16)
    assert_array_equal(run(np.float32([1.001, -3])), np.float32([1, -3]), strict=True)
    assert run(np.array([1.5], tf.bfloat16.as_numpy_dtype)).tolist() == [1.5]


def test_strings_are_bytes_objects(identity):
    run = identity(tf.string)
    assert run([[b"a\0", "é"]]).tolist() == [[b"a\0", "é".encode()]]
    assert run(np.array([b"ab", b"c"])).tolist() == [b"ab", b"c"]
    assert run(np.array(["ab"])).dtype == object
    assert run(b"\xff\0").item() == b"\xff\0"
    assert run(b"").shape == ()
    assert run([]).shape == (0,)


def test_converts_what_loses_only_rounding(identity):
    assert identity()([0.1, 2, np.inf]).tolist() == [np.float32(0.1), 2, np.inf]
    assert identity()(tf.constant([1.5])).tolist() == [1.5]
    assert identity(tf.uint8)([0.0, 255]).tolist() == [0, 255]
    assert identity(tf.complex64)(2).item() == 2


@pytest.mark.parametrize(
    ("dtype", "feed", "words"),
    [
        (tf.float32, 1e39, "cannot represent"),
        (tf.float32, 1j, "complex128"),
        (tf.float32, "1", "strings"),
        (tf.float32, b"1234", "strings"),
        (tf.float32, [[1], [2, 3]], "not an array"),
        (tf.float32, [1, None], "not all numbers"),
        (tf.float32, None, "nothing was fed"),
        (tf.float32, {"z": 1}, "did you mean 'x'"),
        (tf.float32, {0: 1}, "names"),
        (tf.float32, {"x": 1, "x:0": 1}, "twice"),
        (tf.int32, 0.5, "0.5"),
        (tf.int32, np.nan, "nan"),
        (tf.int32, 2**31, "2147483648"),
        (tf.uint64, -1, "-1"),
        (tf.int64, np.uint64(2**63), "cannot represent"),
        (tf.bool, 2, "cannot represent"),
        (tf.string, [1], "strings"),
    ],
)
def test_refuses_a_feed_that_does_not_fit(identity, dtype, feed, words):
    with pytest.raises(thaw.InputError, match=words):
        identity(dtype)(feed)


def test_errors_are_typed(tmp_path):
    with pytest.raises(ValueError, match=r"absent\.pb"):
        thaw.load(tmp_path / "absent.pb")
    with pytest.raises(thaw.UnsupportedError, match=r"(?s)Frobnicate.*Twiddle"):
        thaw.load(small_models.unknown_ops(tmp_path))


def test_outputs_belong_to_the_caller(tmp_path):
    def build():
        x = small_models.v1.placeholder(tf.float32, [2], "x")
        (
            tf.identity(x, "same"),
            tf.constant([1.0, 2.0], name="fixed"),
            tf.identity(tf.negative(x, "minus"), "twin"),
        )

    names = ["same", "fixed", "minus", "twin"]
    model = thaw.load(small_models.write_graph(tmp_path / "m.pb", build), outputs=names)
    x = np.float32([3, 4])
    first = model.run(x)
    for mark, array in enumerate(first.values()):
        array[:] = mark
    second = model.run(x)
    del model
    gc.collect()
    assert [array[0] for array in first.values()] == [0, 1, 2, 3]
    assert [array.tolist() for array in second.values()] == [[3, 4], [1, 2], [-3, -4], [-3, -4]]


def test_contiguous_arrays_are_neither_copied_by_numpy_nor_kept(identity):
    run, feed = identity(), np.zeros(1 << 20, np.float32)
    references = sys.getrefcount(feed)
    tracemalloc.start()
    run(feed)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < feed.nbytes / 10
    assert sys.getrefcount(feed) == references


def test_sessions_have_their_own_state(counter):
    model = thaw.load(counter)
    session = model.session()
    assert [model.run(1)["total"], model.run(1)["total"], session.run(5)["total"]] == [11, 12, 15]
    assert model.signatures == ["serving_default", "peek"]
    assert [model.run(signature="peek")["total"], session.run(signature="peek")["total"]] == [12, 15]
    session.reset()
    assert session.run(1)["total"] == 11
    with pytest.raises(thaw.InputError, match="did you mean 'peek'"):
        model.run(signature="peak")


def test_calls_with_state_take_turns(counter):
    model = thaw.load(counter)
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(lambda _: model.run(1)["total"].item(), range(400))
    assert sorted(totals) == list(range(11, 411))


def test_concurrent_calls_get_their_own_answers():
    model = thaw.load(small_models.DATA / "shapes.pb", threads=2)
    random = np.random.default_rng(0)
    feeds = [random.random((1 + i % 3, 64, 64, 3), np.float32) for i in range(6)]
    wanted = [model.run(feed) for feed in feeds]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(model.run, feeds * 5)), wanted * 5)


def test_a_signal_stops_an_endless_loop(tmp_path):
    model = thaw.load(small_models.endless(tmp_path))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    # The timer's thread needs the GIL, so this also shows that a run gives it up.
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        model.run(1)
    signal.signal(signal.SIGINT, previous)
    assert model.run(-1)["y"] == -1


def test_works_after_fork_and_without_tensorflow():
    code = """
import os, sys, numpy as np, thaw
model, feed = thaw.load(sys.argv[1], threads=2), np.ones((4, 64, 64, 3))
before = model.run(feed)
if os.fork() == 0:
    np.testing.assert_equal(model.run(feed), before)
    del model
    os._exit(7)
print(os.waitstatus_to_exitcode(os.wait()[1]), "tensorflow" in sys.modules)
"""
    assert python(code, small_models.DATA / "shapes.pb") == "7 False"


def test_python_can_exit_while_daemon_threads_run_a_model(tmp_path):
    code = """
import sys, threading, time, thaw
def work(model):
    while True:
        model.run(1)
for path in sys.argv[1:] * 2:
    threading.Thread(target=work, args=[thaw.load(path)], daemon=True).start()
time.sleep(0.05)
print("done")
"""
    assert python(code, small_models.identity(tmp_path), small_models.endless(tmp_path)) == "done"


def test_tensorflow_can_be_imported_afterwards(tmp_path):
    """This process has the other order."""
    code = """
import sys, thaw
before = thaw.load(sys.argv[1]).run(2)["y"]
import tensorflow as tf
print(before, tf.function(tf.square)(3.0).numpy(), thaw.load(sys.argv[1]).run(4)["y"])
"""
    assert python(code, small_models.identity(tmp_path)) == "2.0 9.0 4.0"


def test_exports_only_its_init_function_and_the_c_api():
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", "-j", thaw._thaw.__file__], text=True)
    header = (small_models.DEMO.parent / "include/thaw/thaw_c.h").read_text()
    assert set(symbols.split()) == {"PyInit__thaw", *re.findall(r"THAW_C_API .* (thaw_\w+)\(", header)}
