import shutil

import numpy as np
import pytest
import small_models
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from small_models import DATA, command, command_error, command_json

CLASSIFY = ["run", DATA / "shapes.pb", "--preprocess", "tf", "--labels", DATA / "labels.txt"]
PIXELS = np.random.default_rng(0).integers(0, 256, (21, 34, 3), np.uint8)


@pytest.fixture(autouse=True)
def _with_files(in_scratch_folder):
    Image.fromarray(PIXELS).save("noise.png")


def fed(model, *words):
    """What an identity model's input was."""
    command("run", model, *words, "-o", "out.npz")
    return np.load("out.npz")["y"]


def test_classifies_a_picture():
    done = command(*CLASSIFY, DATA / "star.png")
    assert done.stdout.splitlines()[2].endswith("star")
    assert "recipe tf" in done.stderr
    (result,) = command_json(*CLASSIFY, DATA / "star.png", "--threshold", "0.5")["results"]
    (best,) = result["classes"]
    assert (result["file"], result["scores"], best["name"]) == (
        str(DATA / "star.png"),
        "probabilities",
        "star",
    )
    assert (DATA / "labels.txt").read_text().split()[best["label"]] == "star"


def test_a_float_input_needs_a_recipe():
    assert "--preprocess" in command_error("run", DATA / "shapes.pb", "noise.png")


@pytest.mark.parametrize(
    ("mode", "ending"),
    [
        *((mode, "png") for mode in ["1", "L", "LA", "P", "RGB", "RGBA"]),
        *((mode, "jpg") for mode in ["L", "RGB", "CMYK"]),
    ],
)
def test_decodes_as_pil_does(tmp_path, mode, ending):
    Image.fromarray(PIXELS).convert(mode).save(f"picture.{ending}")
    with Image.open(f"picture.{ending}") as picture:
        wanted = np.asarray(picture.convert("RGB"))
    shutil.move(f"picture.{ending}", "renamed")
    assert_array_equal(fed(small_models.identity(tmp_path, tf.uint8, [None, None, 3]), "renamed"), wanted)


def test_a_16_bit_picture_keeps_its_high_bytes(tmp_path):
    Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257).save("deep.png")
    assert_array_equal(
        fed(small_models.identity(tmp_path, tf.uint8, [1, None, None, 1]), "deep.png")[0], PIXELS[..., :1]
    )


@pytest.mark.parametrize("size", [(7, 9), (50, 40)])
def test_resizes_and_normalises_for_channels_first(tmp_path, size):
    # With its centres at halves and no smoothing, TensorFlow 2's bilinear resize is OpenCV's.
    wanted = tf.image.resize(PIXELS[None], size).numpy()[..., ::-1] - [103.939, 116.779, 123.68]
    got = fed(small_models.identity(tmp_path, shape=[None, 3, *size]), "noise.png", "--preprocess=caffe")
    assert_allclose(got, wanted.transpose(0, 3, 1, 2), atol=2e-3)


def test_a_string_input_takes_the_picture_undecoded(tmp_path):
    assert (
        fed(small_models.identity(tmp_path, tf.string), "noise.png").item()
        == (tmp_path / "noise.png").read_bytes()
    )


def test_a_folder_keeps_the_results_of_its_readable_pictures(tmp_path):
    folder = tmp_path / "photos"
    folder.mkdir()
    shutil.copy(DATA / "star.png", folder / "b.PNG")
    shutil.copy("noise.png", folder / "no_ending")
    (folder / "a.png").write_bytes((DATA / "star.png").read_bytes()[:100])
    (folder / "notes.txt").write_text("not a picture")
    (folder / "._b.PNG").write_text("hidden")
    report = command_json(*CLASSIFY, "photos", "-o", "out.npz", status=2)
    assert [result["file"] for result in report["results"]] == ["photos/b.PNG", "photos/no_ending"]
    assert report["results"][0]["classes"][0]["name"] == "star"
    (failure,) = report["errors"]
    assert failure["file"] == "photos/a.png" and "cut short" in failure["error"]
    assert [name.rsplit("/", 1)[0] for name in np.load("out.npz")] == ["photos/b.PNG", "photos/no_ending"]


def test_one_bad_picture_gives_no_result(tmp_path):
    Image.fromarray(PIXELS).save("picture.gif")
    assert "GIF" in command_error(*CLASSIFY, "picture.gif", "-o", "out.npz", "--json")
    assert not (tmp_path / "out.npz").exists()


def test_labels_that_do_not_fit_are_an_error(tmp_path):
    (tmp_path / "two.txt").write_text("cat\ndog\n")
    assert "two.txt: it has 2 names" in command_error(*CLASSIFY[:4], "noise.png", "--labels", "two.txt")
