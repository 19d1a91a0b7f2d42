import fcntl
import json
import os
import random
import resource
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import small_models
import tensorflow as tf
from PIL import Image
from small_models import COMMAND, DATA, DEMO, command, command_error, command_json, v1

MODEL = ["run", DATA / "shapes.pb", "--preprocess", "tf"]
JOB = [*MODEL, "photos", "--jsonl", "out.jsonl"]
OUT, RECORD = Path("out.jsonl"), Path("out.jsonl.job")


def add_pictures(numbers):
    for i in numbers:
        pixels = np.random.default_rng(i).integers(0, 256, (20 + i % 7, 24, 3), np.uint8)
        Image.fromarray(pixels).save(f"photos/{i:04}.png")


@pytest.fixture(autouse=True)
def _with_photos(in_scratch_folder):
    Path("photos").mkdir()
    add_pictures(range(1, 6))


@pytest.fixture
def whole():
    command(*JOB)
    return OUT.read_bytes()


def lines():
    return [json.loads(line) for line in OUT.read_text("utf-8-sig").splitlines() if line]


def keep_lines(count):
    OUT.write_bytes(b"".join(OUT.read_bytes().splitlines(keepends=True)[:count]))


def refusal(*words):
    before = {path: path.read_bytes() for path in Path().glob("out.*")}
    message = command_error(*words)
    assert {path: path.read_bytes() for path in Path().glob("out.*")} == before
    return message


@pytest.mark.parametrize("kind", ["classes", "detections", "outputs"])
def test_the_lines_are_the_results_and_errors_of_json(tmp_path, kind):
    model = MODEL
    if kind == "detections":
        model = ["run", DEMO / "retinanet.h5", "--labels", DEMO / "classes.csv", "--resize", "none"]
        shutil.copy(DEMO / "shapes.png", "photos")
    if kind == "outputs":
        model = ["run", small_models.identity(tmp_path, tf.uint8, [None, None, 3])]
    Path("photos/0003.png").write_bytes(b"")
    report = command_json(*model, "photos", status=2)
    for _ in range(2):
        message = command_error(*model, "photos", "--jsonl", OUT)
        assert "1 of" in message and "warning" not in message
        assert lines() == sorted(report["results"] + report["errors"], key=lambda line: line["file"])
    assert lines()[-1][kind] and "empty" in lines()[2]["error"]


def test_a_format_that_the_model_cannot_decode_fails_only_its_picture(tmp_path):
    model = small_models.write_graph(
        tmp_path / "decodes.pb", lambda: tf.shape(tf.io.decode_png(v1.placeholder(tf.string, [], "x")))
    )
    Image.new("RGB", (4, 4)).save("photos/0002.png", "GIF")
    assert "1 of 5" in command_error("run", model, "photos", "--jsonl", OUT)
    assert ["outputs" in line for line in lines()] == [True, False, True, True, True]
    assert "GIF" in lines()[1]["error"]


def test_resumes_from_a_cut_anywhere(whole):
    end = whole.index(b"\n")
    for size in 0, 1, 9, end - 1, end, end + 1, end + 2, len(whole) - 2:
        OUT.write_bytes(whole[:size] + b"\0" * (size % 2))
        command(*JOB)
        assert OUT.read_bytes() == whole


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"\r"),
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b" \r\n\r\n").strip(),
        lambda text: text[:-20] + b"\n",
        lambda text: "\n".join(json.dumps(json.loads(row), sort_keys=True) for row in text.split()).encode(),
    ],
)
def test_resumes_what_an_editor_saved(whole, save):
    wanted = lines()
    keep_lines(2)
    OUT.write_bytes(save(OUT.read_bytes()))
    command(*JOB)
    assert lines() == wanted


def test_pictures_come_and_go_and_are_named_in_other_ways(whole):
    keep_lines(3)
    os.remove("photos/0002.png")
    os.remove("photos/0004.png")
    add_pictures([0, 9])
    done = command(*MODEL, Path("photos").absolute(), "./photos/", "photos/0005.png", "--jsonl", OUT)
    assert [int(Path(line["file"]).stem) for line in lines()] == [1, 2, 3, 0, 5, 9]
    assert "5 in all, 3 new" in done.stderr

    shutil.copytree("photos", "more")
    command(*MODEL, "more", "--jsonl", OUT)
    assert len(lines()) == 11
    os.rename("photos", "moved")
    assert "may be 'moved/0001.png'" in refusal(*MODEL, "moved", "--jsonl", OUT)


def test_pictures_that_moved_out_of_a_folder_get_no_second_line(whole):
    os.rename("photos", "done")
    os.mkdir("photos")
    assert "may be 'done/0001.png'" in refusal(*MODEL, "done", "--jsonl", OUT)


def test_resumes_from_another_working_folder():
    command(*MODEL, ".", "--jsonl", "../out.jsonl", cwd="photos")
    keep_lines(2)
    assert "5 in all, 3 new" in command(*JOB).stderr
    assert "5 in all, 0 new" in command(*MODEL, "../photos", "--jsonl", "../out.jsonl", cwd="photos").stderr


@pytest.mark.parametrize("day", ["day2", os.fsdecode(b"d\xe9")])
def test_one_spelling_never_means_two_folders(whole, day):
    other = shutil.copytree("photos", f"{day}/photos")
    shutil.copy(DATA / "star.png", f"{other}/0005.png")
    message = command_error(*JOB[:-1], "../out.jsonl", cwd=day)
    assert "by its full path" in message and OUT.read_bytes() == whole
    for added in 5, 0:
        done = command(*MODEL, os.path.abspath(other), "--jsonl", "../out.jsonl", cwd=day)
        assert f"5 in all, {added} new" in done.stderr


@pytest.mark.parametrize("bring", [shutil.copy, shutil.move])
@pytest.mark.parametrize(("start", "way"), [("elsewhere", ""), (".", "elsewhere/")])
def test_resumes_after_the_pictures_and_the_file_went_elsewhere_together(whole, bring, start, way):
    os.makedirs("elsewhere/photos")
    for file in [OUT, RECORD, *Path("photos").iterdir()]:
        bring(file, "elsewhere" / file)
    for _ in range(2):
        command(*MODEL, way + "photos", "--jsonl", way + OUT.name, cwd=start)
        assert ("elsewhere" / OUT).read_bytes() == whole
        add_pictures(range(1, 6))


def test_a_file_that_moved_alone_keeps_to_its_pictures(whole):
    shutil.copytree("photos", "day2/photos")
    shutil.copy(DATA / "star.png", "day2/photos/0001.png")
    for file in OUT, RECORD:
        file.rename("day2" / file)
    assert "by its full path" in command_error(*JOB, cwd="day2")
    command(*MODEL, "../photos", "--jsonl", OUT, cwd="day2")
    assert ("day2" / OUT).read_bytes() == whole


def test_resumes_after_a_link_followed_the_pictures_to_another_disk():
    os.rename("photos", "disk1")
    os.symlink("disk1", "photos")
    command(*JOB)
    os.rename("disk1", "disk2")
    os.remove("photos")
    os.symlink("disk2", "photos")
    assert "5 in all, 0 new" in command(*JOB).stderr


def test_what_is_removed_from_one_folder_is_not_looked_for_in_the_others():
    shutil.copytree("photos", "more")
    command(*MODEL, "photos", "more", "--jsonl", OUT)
    keep_lines(6)
    os.remove("photos/0002.png")
    assert "9 in all, 4 new" in command(*MODEL, "photos", "more", "--jsonl", OUT).stderr
    shutil.rmtree("photos")
    assert "5 in all, 0 new" in command(*MODEL, "more", "--jsonl", OUT).stderr


def test_odd_names_stay_distinct_and_text():
    names = [
        b"a\xe9.png",
        b"a\xe8.png",
        b"a\\xe9.png",
        b'"\n\r\\.png',
        "é\u2028.png".encode(),
        b"bad\xff.png",
    ]
    for name in names:
        Path(os.fsdecode(b"photos/" + name)).write_bytes(
            b"" if b"bad" in name else (DATA / "star.png").read_bytes()
        )
    for _ in range(2):
        command(*JOB, status=2)
        paths = [bytes.fromhex(line.get("file_hex", line["file"].encode().hex())) for line in lines()]
        assert paths == sorted(b"photos/" + name for name in os.listdir(b"photos"))
    assert OUT.read_bytes().isascii()


def test_never_mixes_options(whole):
    keep_lines(2)
    for option, value in (
        ("--threshold", 0),
        ("--labels", DATA / "labels.txt"),
        ("--mean", 1),
        ("--resize", "crop"),
    ):
        assert f"differs in {option} (none then" in refusal(*JOB, option, value)
    assert "differs in the model" in refusal(*JOB, "--precision", "fp16")
    shutil.copy(DATA / "shapes.pb", "renamed")
    command("run", "renamed", *JOB[2:], "--threads", 1)
    assert OUT.read_bytes() == whole
    OUT.unlink()
    command(*JOB, "--threshold", 0)
    assert "--threshold (0 then, none now)" in refusal(*JOB)


def test_never_mixes_weights_or_other_feeds(tmp_path):
    def write(weight):
        def build():
            x = tf.cast(v1.placeholder(tf.uint8, [None, None, 3], "x"), tf.float32)
            tf.reduce_sum(x * v1.placeholder(tf.float32, [], "gain") * [1, 2, weight])

        return small_models.write_graph(tmp_path / "model.pb", build)

    np.save("gain.npy", np.float32(1))
    job = ["run", write(3), "x=photos", "gain=gain.npy", "--jsonl", OUT]
    command(*job)
    np.save("gain.npy", np.float32(2))
    write(4)
    message = refusal(*job)
    assert "the model (" in message and "the other feeds (" in message


def test_without_its_record_a_file_is_checked_by_its_results(whole):
    keep_lines(2)
    RECORD.unlink()
    assert "gives another result" in refusal(*JOB, "--mean", 1)
    assert "is missing" in command(*JOB).stderr
    assert OUT.read_bytes() == whole and RECORD.exists()
    shutil.copy(DATA / "star.png", "photos/0001.png")
    assert "'photos/0001.png' now gives another result" in command(*JOB).stderr


def test_leaves_other_files_alone(whole):
    torn_inside = whole[:30] + b"\n" + whole
    for text in b"notes", b'{"file": "a.png"}\n', b'{"file": 1, "error": ""}', torn_inside, whole + b"note":
        OUT.write_bytes(text)
        assert "not a picture's result" in refusal(*JOB)
    RECORD.unlink()
    OUT.write_bytes(b"{")
    assert "not a picture's result" in refusal(*JOB)
    OUT.unlink()
    for text in "#!/bin/sh\n", "[]", '{"thaw_job": {"a": 1}}', '{"thaw_job": {}, "folders": [1]}':
        RECORD.write_text(text)
        assert "holds something else" in refusal(*JOB)


def test_two_runs_do_not_share_a_file(whole):
    keep_lines(1)
    with OUT.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert "another run is writing" in refusal(*JOB)


def test_a_full_disk_leaves_whole_lines(whole):
    OUT.unlink()
    limit = len(whole) // 2
    message = command_error(
        *JOB, status=4, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    )
    assert "run the same command again" in message and len(lines()) == 2
    command(*JOB)
    assert OUT.read_bytes() == whole


def test_a_memory_limit_that_suits_each_picture_suits_the_job():
    # Each takes 48 MB once it is decoded.
    Image.new("RGB", (4000, 4000), "red").save("large.jpg")
    for i in range(8):
        shutil.copy("large.jpg", f"photos/large{i}.jpg")
    options = ["--max-memory=96M", "--threads=8", "--resize=crop"]
    command(*MODEL, "large.jpg", *options)
    command(*JOB, *options)
    assert ["classes" in line for line in lines()] == [True] * 13


def test_drawings_that_are_missing_are_made_without_new_lines(whole):
    command(*JOB, "--draw", "drawn")
    assert sorted(os.listdir("drawn")) == sorted(os.listdir("photos"))
    assert OUT.read_bytes() == whole


def test_bad_usage_leaves_no_file():
    Path("two.txt").write_text("cat\ndog\n")
    assert "two.txt" in refusal(*JOB, "--labels", "two.txt")
    assert "--labels needs a value" in refusal(*MODEL, "--labels=", *JOB[4:])
    assert "choose one" in refusal(*JOB, "-o", "out.npz")
    assert "cannot be resumed" in refusal(*MODEL, "-", "--jsonl", OUT)
    assert "feed a folder" in refusal("run", DATA / "shapes.pb", "--jsonl", OUT)
    assert "it is a folder" in refusal(*JOB[:-1], "photos")


@pytest.mark.thorough
def test_kills_lose_and_double_nothing():
    add_pictures(range(6, 1000))
    command(*JOB[:-1], "whole.jsonl")
    whole, chance, kills = Path("whole.jsonl").read_bytes(), random.Random(0), 0
    OUT.touch()
    while OUT.stat().st_size < len(whole):
        goal = OUT.stat().st_size + chance.randrange(len(whole) // 10)
        with subprocess.Popen([COMMAND, *JOB], stderr=subprocess.DEVNULL) as run:
            while run.poll() is None and OUT.stat().st_size < goal:
                time.sleep(0.001)
            run.kill()
        assert run.returncode in (0, -9)
        kills += run.returncode == -9
    assert kills > 0 and OUT.read_bytes() == whole
