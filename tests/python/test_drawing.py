import os
import pty
import subprocess
from pathlib import Path

import detectors
import numpy as np
import pytest
import small_models
import tensorflow as tf
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps
from small_models import COMMAND, DATA, command, command_error, v1

CLASSIFY = ["run", DATA / "shapes.pb", "--preprocess=tf"]


@pytest.fixture(autouse=True)
def _with_files(in_scratch_folder):
    os.mkdir("photos")
    for name in ["grey.png", "photos/a.png", "photos/b.JPG"]:
        Image.new("RGB", (400, 200), "grey").save(name)


def painted(path="out.png"):
    return (np.array(Image.open(path)) != 128).any(axis=-1)


def test_a_box_is_drawn_where_it_was_found():
    command("run", detectors.detection_api(Path("model.pb")), "grey.png", "--threshold=0.7", "--draw=out.png")
    frame = np.zeros((200, 400), bool)
    frame[:100, 100:] = True
    frame[2:98, 102:398] = False
    assert_array_equal(painted()[20:], frame[20:])
    assert painted()[:10, 100:160].all() and not painted()[:, :100].any()


@pytest.mark.parametrize(
    "finish",
    [
        lambda scores: scores,
        lambda scores: tf.argmax(scores, -1),
        lambda scores: scores[..., 1:2] - scores[..., :1],
        lambda scores: tf.nn.softmax(scores)[..., 1:2],
    ],
)
def test_a_mask_is_mapped_back_past_the_padding(finish):
    scores = np.zeros((1, 4, 4, 3), np.float32)
    scores[..., 0] = 1
    scores[0, 1, 3, 1] = 5

    def build():
        tf.identity(finish(scores + 0 * tf.reduce_sum(v1.placeholder(tf.float32, [1, 8, 8, 3]))), "y")

    path = small_models.write_graph(Path("model.pb"), build)
    command("run", path, "grey.png", "--preprocess=unit", "--resize=letterbox", "--draw=out.png")
    wanted = np.zeros((200, 400), bool)
    wanted[100:, 300:] = True
    assert_array_equal(painted()[20:], wanted[20:])


def test_a_list_of_boxes_is_no_mask():
    path = detectors.retinanet(Path("model.pb"), shares=False)
    assert "none of those" in command_error("run", path, "grey.png", "--preprocess=tf", "--draw=out.png")
    assert not Path("out.png").exists()


def test_a_folder_is_drawn_into_a_folder():
    Path("photos/bad.png").write_text("no picture")
    command(*CLASSIFY, "photos", "--draw=drawn", status=2)
    assert {path.name: Image.open(path).format for path in Path("drawn").iterdir()} == {
        "a.png": "PNG",
        "b.JPG": "JPEG",
    }
    assert painted("drawn/a.png")[:50, :50].all() and not painted("drawn/a.png")[100:].any()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["grey.png", "--draw=grey.png"], "would replace"),
        (["photos", "--draw=photos"], "would replace"),
        (["photos", "photos/a.png", "--draw=out"], "twice"),
        (["photos", "--draw=out.png"], "takes a folder"),
        (["grey.png", "--draw=out.gif"], ".png or .jpg"),
    ],
)
def test_a_drawing_with_no_safe_place_is_refused(words, cause):
    assert cause in command_error(*CLASSIFY, *words)
    assert sorted(os.listdir()) == ["grey.png", "photos"] and not painted("grey.png").any()


def test_progress_is_shown_only_on_a_terminal():
    assert "1 of 2" not in command(*CLASSIFY, "photos").stderr
    screen, terminal = pty.openpty()
    subprocess.run([COMMAND, *CLASSIFY, "photos"], stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    os.write(terminal, b"end")
    shown = b""
    while not shown.endswith(b"end"):
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"] 1 of 2 pictures" in shown and shown.endswith(b"\r\x1b[Kend")


@pytest.mark.parametrize(("name", "endian"), [("turned.jpg", ">"), ("turned.png", "<")])
def test_exif_orientation_is_a_choice(tmp_path, name, endian):
    model = small_models.identity(tmp_path, tf.uint8, [None, None, 3])

    def fed(*words):
        done = command("run", model, name, "-o", "out.npz", *words)
        return np.load("out.npz")["y"], "EXIF" in done.stderr

    for orientation in range(1, 9):
        exif = Image.Exif()
        exif.endian = endian
        exif[0x112] = orientation
        Image.fromarray(np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)).save(name, exif=exif)
        assert_array_equal(fed("--orientation=exif")[0], ImageOps.exif_transpose(Image.open(name)))
    for words, warns in [([], True), (["--orientation=stored"], False)]:
        pixels, has_warned = fed(*words)
        assert_array_equal(pixels, Image.open(name))
        assert has_warned == warns
