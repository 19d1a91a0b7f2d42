"""Big plans, and plans that are changed or abandoned while they are in use."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import small_models
import tensorflow as tf
import thaw
from numpy.testing import assert_array_equal
from small_models import COMMAND, command_error, command_json, v1

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def write_lookup(rows):
    """m.thaw, of an embedding of 1 KiB a row."""
    table = np.arange(rows * 256, dtype=np.float32).reshape(rows, 256)
    source = small_models.write_graph(
        Path("lookup.pb"), lambda: tf.gather(table, v1.placeholder(tf.int32, [None], "ids"), name="y")
    )
    thaw.load(source).save("m.thaw")
    return table


def test_a_table_is_tested_as_it_is_read_and_saved_again_whole():
    table = write_lookup(9000)
    thaw.load("m.thaw").save("again.thaw")
    whole = Path("m.thaw").read_bytes()
    assert Path("again.thaw").read_bytes() == whole

    Path("m.thaw").write_bytes(whole[:-1] + b"\x7f")
    model = thaw.load("m.thaw")
    assert_array_equal(model.run(np.int32([0, 5000]))["y"], table[[0, 5000]])
    with pytest.raises(thaw.Error, match="damaged"):
        model.save("again.thaw")
    np.save("last.npy", np.int32([8999]))
    for words in (["run", "last.npy"], ["verify"], ["inspect"], ["convert", "-o", "again.thaw"]):
        assert "damaged" in command_error(words[0], "m.thaw", *words[1:])


@pytest.mark.parametrize("kept", [0, 1 << 30])
@pytest.mark.parametrize("rows", [10, 2000])
def test_a_plan_that_is_written_to_gives_no_wrong_numbers(rows, kept):
    table = write_lookup(rows)
    os.utime("m.thaw", (0, 0))  # as the clock may not have ticked since
    model = thaw.load("m.thaw")
    with Path("m.thaw").open("r+b") as file:
        file.write(bytes(min(kept, Path("m.thaw").stat().st_size)))
        file.truncate()
    if rows == 10:
        assert_array_equal(model.run(np.int32([9]))["y"], table[[9]])
    else:
        with pytest.raises(thaw.Error, match="written to while in use"):
            model.run(np.int32([9]))


def test_a_write_that_keeps_the_size_and_the_time_is_noticed_for_good():
    write_lookup(2000)
    plan = Path("m.thaw")
    whole = plan.read_bytes()
    os.utime(plan, (0, 0))
    model, loaded = thaw.load(plan), plan.stat().st_ctime_ns
    for contents in [whole[:-1] + b"\x7f", whole]:
        plan.write_bytes(contents)
        os.utime(plan, (0, 0))
        while plan.stat().st_ctime_ns == loaded:  # until the clock ticks
            os.utime(plan, (0, 0))
        with pytest.raises(thaw.Error, match="written to while in use"):
            model.run(np.int32([1999]))


@pytest.mark.parametrize("rows", [2000, 9000])
def test_the_habits_of_deployment_leave_a_model_running(rows):
    table = write_lookup(rows)
    plan = Path("m.thaw")
    model = thaw.load(plan)
    for habit in [
        lambda: os.utime(plan, (0, 0)),
        plan.touch,
        lambda: plan.write_bytes(plan.read_bytes()),
        lambda: plan.chmod(0o400),
        lambda: os.link(plan, "linked.thaw"),
        lambda: write_lookup(10),  # which renames another over it
        Path("linked.thaw").unlink,
    ]:
        habit()
        assert_array_equal(model.run(np.int32([rows - 1]))["y"], table[-1:])


def test_a_plan_with_a_big_table_is_written_as_onnx():
    table = write_lookup(9000)
    thaw.load("m.thaw").save("m.onnx")
    assert_array_equal(thaw.load("m.onnx").run(np.int32([8999]))["y"], table[-1:])


@pytest.mark.thorough
def test_the_command_says_that_its_plan_was_cut_short_during_a_run():
    def build():
        table = tf.constant(np.arange(500_000, dtype=np.int32)[::-1])
        start = v1.placeholder(tf.int32, [], "x")
        tf.identity(tf.while_loop(lambda i: i >= 0, lambda i: [tf.gather(table, i)], [start])[0], "y")

    def ticks_used(process):
        return int(Path(f"/proc/{process.pid}/stat").read_text().split()[13])

    thaw.load(small_models.write_graph(Path("endless.pb"), build)).save("m.thaw")
    np.save("x.npy", np.int32(100_000))
    words = [COMMAND, "run", "m.thaw", "x.npy", "--threads", "1"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        try:
            while process.poll() is None and ticks_used(process) < 50:
                time.sleep(0.01)
            os.truncate("m.thaw", 0)
            assert "cut short, or its disk failed" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 2


@pytest.mark.thorough
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_kill_of_convert_leaves_the_earlier_file_and_no_other(tmp_path, number):
    def build():
        x = v1.placeholder(tf.float32, [], "x")
        tf.identity(tf.while_loop(lambda value: value < 1e6, lambda value: [value + 1], [x])[0], "y")

    source = small_models.write_graph(tmp_path / "slow.pb", build)
    folder = tmp_path / "out"
    folder.mkdir()
    (folder / "m.thaw").write_bytes(b"earlier")

    def has_written(process):
        try:
            files = Path(f"/proc/{process.pid}/fd").iterdir()
            return any(file.readlink().parent == folder and file.stat().st_size > 0 for file in files)
        except FileNotFoundError:
            return False

    # A shell starts its background jobs with SIGINT ignored.
    command = ["env", "--default-signal=INT", COMMAND, "convert", source, "-o", folder / "m.thaw"]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not has_written(process):
            time.sleep(0.002)
        process.send_signal(number)
    assert process.returncode == -number
    assert [path.read_bytes() for path in folder.iterdir()] == [b"earlier"]


@pytest.mark.slow
def test_a_plan_of_more_than_4_gb_answers_in_little_memory():
    rows = 4_300_000
    with tf.Graph().as_default(), v1.Session() as session:
        numbers = tf.cast(tf.range(rows), tf.float32)[:, None]
        table = v1.Variable(tf.broadcast_to(numbers, [rows, 256]), name="table")
        ids = v1.placeholder(tf.int32, [None], "ids")
        rows_read = tf.gather(table, ids)
        session.run(table.initializer)
        v1.saved_model.simple_save(session, "saved", {"ids": ids}, {"y": rows_read})
    subprocess.run([COMMAND, "convert", "saved", "-o", "m.thaw"], check=True, timeout=900)
    shutil.rmtree("saved")
    np.save("ids.npy", np.int32([0, 2_200_000, rows - 1]))
    assert thaw.load("m.thaw").run(np.load("ids.npy"))["y"][:, -1].tolist() == [0, 2_200_000, rows - 1]
    assert command_json("bench", "m.thaw", "ids.npy", "--seconds", 0)["peak_memory_bytes"] < 60e6
    Path("m.thaw").unlink()
