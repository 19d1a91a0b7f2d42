"""Runs in the background, with a time limit, and into the caller's arrays."""

import asyncio
import os
import time
from concurrent.futures import CancelledError, wait

import numpy as np
import pytest
import small_models
import tensorflow as tf
import thaw
from small_models import python


@pytest.fixture(scope="module")
def endless(tmp_path_factory):
    return small_models.endless(tmp_path_factory.mktemp("endless"))


@pytest.fixture(scope="module")
def counter(tmp_path_factory):
    return small_models.counter(tmp_path_factory.mktemp("counter"))


@pytest.fixture
def arithmetic(tmp_path):
    return thaw.load(small_models.arithmetic(tmp_path))


class OnlyDlpack:
    """As a tensor of another library, with no other way to its elements."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_futures_get_their_own_answers_and_errors(arithmetic):
    futures = [arithmetic.run_async({"a": [[i, 0]], "b": [1, 1]}) for i in range(200)]
    wrong = arithmetic.run_async({"a": [[1, 0]]})
    assert [future.result()["sum"][0, 0] for future in futures] == list(range(1, 201))
    assert not futures[0].cancel()
    with pytest.raises(thaw.InputError, match="nothing was fed to 'b'"):
        wrong.result()


def test_background_runs_with_state_keep_their_order(counter):
    model = thaw.load(counter)
    for runner in [model, model.session()]:
        futures = [runner.run_async(1) for _ in range(100)]
        assert [future.result()["total"] for future in futures] == list(range(11, 111))
    model.reset()
    assert model.run(1)["total"] == 11


def test_waiting_and_running_futures_can_be_cancelled(endless):
    model = thaw.load(endless)
    threads = len(os.listdir("/proc/self/task"))
    futures = [model.run_async(1) for _ in range(os.cpu_count() + 20)]
    while not futures[0].running():
        time.sleep(0.001)
    assert len(os.listdir("/proc/self/task")) <= threads + os.cpu_count()
    assert all(future.cancel() for future in reversed(futures))
    assert not wait(futures).not_done
    with pytest.raises(CancelledError):
        futures[0].result()
    assert model.run_async(-1).result()["y"] == -1


def test_asyncio_can_await_and_cancel(endless):
    async def main(model):
        future = model.run_async(1)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(asyncio.wrap_future(future), 0.01)
        assert (await asyncio.wrap_future(model.run_async(-2)))["y"] == -2
        assert future.cancelled()

    asyncio.run(main(thaw.load(endless)))


def test_timeout(endless):
    model = thaw.load(endless)
    with pytest.raises(thaw.TimedOutError, match=r"timeout of 0\.01 s"):
        model.run(1, timeout=0.01)
    assert isinstance(model.run_async(1, timeout=0.01).exception(), TimeoutError)
    assert model.run(-1, timeout=600)["y"] == -1
    with pytest.raises(thaw.InputError, match="timeout"):
        model.run(1, timeout=-1)


def test_outputs_go_into_the_callers_arrays(arithmetic):
    a, total = np.float32([[1, 2]]), np.empty((1, 2), np.float32)
    outputs = arithmetic.run({"a": a, "b": [10, 20]}, out={"sum": total})
    assert outputs["sum"] is total
    assert (total.tolist(), outputs["scaled"].tolist()) == ([[11, 22]], [[2, 4]])
    # The other output still sees the feed as it was.
    outputs = arithmetic.run_async({"a": a, "b": [10, 20]}, out={"sum": a}).result()
    assert (a.tolist(), outputs["scaled"].tolist()) == ([[11, 22]], [[2, 4]])


@pytest.mark.parametrize(
    ("out", "words"),
    [
        ({"sun": np.empty((1, 2), np.float32)}, "did you mean 'sum'"),
        ({"sum": np.empty((1, 2))}, r"its buffer is float64\[1, 2\]"),
        ({"sum": np.empty((3, 2), np.float32)}, r"is float32\[1, 2\], and its buffer is float32\[3, 2\]"),
        ({"sum": np.empty((1, 4), np.float32)[:, ::2]}, "C-contiguous"),
        ({"sum": np.frombuffer(bytes(8), np.float32).reshape(1, 2)}, "writable"),
        ({"sum": [[0.0, 0.0]]}, "writable"),
        (dict.fromkeys(["sum", "scaled"], np.empty((1, 2), np.float32)), "overlaps"),
    ],
)
def test_refuses_a_buffer_that_does_not_fit(arithmetic, out, words):
    with pytest.raises(thaw.InputError, match=words):
        arithmetic.run({"a": [[1, 2]], "b": [0, 0]}, out=out)


def test_dlpack_in_and_out(arithmetic):
    a, total = np.float32([[1, 2], [3, 4]]), np.empty((2, 2), np.float32)
    outputs = arithmetic.run({"a": OnlyDlpack(a.T), "b": OnlyDlpack(a[0])}, out={"sum": OnlyDlpack(total)})
    assert total.tolist() == [[2, 5], [3, 6]]
    assert np.shares_memory(np.from_dlpack(outputs["scaled"]), outputs["scaled"])
    assert tf.experimental.dlpack.from_dlpack(outputs["scaled"].__dlpack__()).shape == (2, 2)


def test_a_child_has_its_own_background_and_python_exits_while_runs_go_on(endless):
    code = """
import os, sys, time, thaw
model = thaw.load(sys.argv[1])
futures = [model.run_async(1) for _ in range(os.cpu_count() + 2)]
futures[-1].add_done_callback(lambda future: print(future.cancelled()))
while not futures[0].running():
    time.sleep(0.001)
if os.fork() == 0:
    assert futures[0].cancel()
    print(model.run_async(-3).result()["y"], flush=True)
    model.run_async(1)
    sys.exit(7)
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert python(code, endless).split() == ["-3.0", "7", "True"]


def test_bench_streams(counter):
    result = small_models.command_json("bench", counter, "--streams", 3, "--seconds", 0)
    assert (result["streams"], result["runs"]) == (3, 9)
    assert "--streams" in small_models.command_error("bench", counter, "--streams", 0)
