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


def test_a_plan_may_be_replaced_by_renaming():
    table = write_lookup(2000)
    model = thaw.load("m.thaw")
    write_lookup(10)
    assert_array_equal(model.run(np.int32([1999]))["y"], table[[1999]])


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

    with subprocess.Popen([COMMAND, "convert", source, "-o", folder / "m.thaw"]) as process:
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
