import numpy as np
import pytest
import small_models
from PIL import Image
from small_models import command, command_json

MEAN = np.float32([103.939, 116.779, 123.68])
TORCH = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
random = np.random.default_rng(0)
BLOBS = Image.fromarray(random.integers(20, 236, (9, 12, 3), np.uint8)).resize((200, 150), Image.BICUBIC)
PICTURE = Image.fromarray(np.uint8(np.clip(BLOBS + random.normal(0, 8, (150, 200, 3)), 0, 255)))


def rgb(size=(128, 96), method=Image.BILINEAR, box=None):
    return np.float32(PICTURE.resize(size, method, box))


def bgr(*resizing):
    return rgb(*resizing)[..., ::-1]


def verify(folder, array, shape, words, status):
    PICTURE.save(folder / "picture.png")
    np.save(folder / "mine.npy", array)
    model = small_models.identity(folder, shape=shape)
    return command_json(
        "verify", model, folder / "picture.png", "--my-input", folder / "mine.npy", *words, status=status
    )


def mistakes(folder, array, shape, words, expected):
    found = verify(folder, array, shape, words, int(bool(expected)))["preprocessing"]["mistakes"]
    assert [mistake["kind"] for mistake in found] == expected, found


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        *[(bgr((128, 96), method) - MEAN, []) for method in Image.Resampling],
        (bgr((129, 96)) - MEAN, []),
        (rgb() - MEAN, ["channels"]),
        (rgb() - MEAN[::-1], ["channels"]),
        (bgr(), ["mean"]),
        (np.uint8(bgr()), ["mean"]),
        (bgr() - MEAN[::-1], ["mean"]),
        (bgr() - 2 * MEAN, ["mean"]),
        ((bgr() - MEAN) / 255, ["scale"]),
        (bgr() / 255 - MEAN, ["scale"]),
        (bgr() / 255, ["scale", "mean"]),
        (bgr() / 127.5 - 1, ["recipe"]),
        ((rgb() / 255 - TORCH[0]) / TORCH[1], ["channels", "recipe"]),
        ((bgr() - MEAN).transpose(2, 0, 1), ["layout"]),
        ((bgr() - MEAN).transpose(2, 0, 1).reshape(96, 128, 3), ["layout"]),
        (bgr((100, 100)) - MEAN, ["resize"]),
        (bgr((200, 150)) - MEAN, ["resize"]),
        (rgb((100, 100)).transpose(2, 0, 1) / 255, ["layout", "channels", "scale", "mean", "resize"]),
        ((bgr() - MEAN)[::-1], ["content"]),
        (np.zeros((96, 128, 3)), ["content"]),
    ],
)
def test_against_a_detectors_recipe(tmp_path, array, expected):
    words = ["--preprocess", "caffe", "--resize", "96:160"]
    mistakes(tmp_path, array[None], [1, None, None, 3], words, expected)


SQUARE = rgb((64, 64))
CROPPED = rgb((64, 64), box=(25, 0, 175, 150))
PADDED = np.pad(rgb((64, 48)), [(0, 16), (0, 0), (0, 0)])


@pytest.mark.parametrize(
    ("array", "recipe", "resize", "expected"),
    [
        (SQUARE / 127.5 - 1, "tf", "stretch", []),
        (SQUARE, "tf", "stretch", ["scale", "mean"]),
        (SQUARE / 255, "tf", "stretch", ["scale", "mean"]),
        (SQUARE / 255, "raw", "stretch", ["scale"]),
        (SQUARE, "unit", "stretch", ["scale"]),
        (SQUARE / 255 / 255, "unit", "stretch", ["scale"]),
        (SQUARE / 127.5 - 1, "torch", "stretch", ["recipe"]),
        ((SQUARE / 255 - TORCH[0]) / TORCH[1], "torch", "stretch", []),
        (CROPPED, "raw", "crop", []),
        (CROPPED, "raw", "stretch", ["resize"]),
        (PADDED, "raw", "letterbox", []),
        (np.roll(PADDED, 8, 0), "raw", "letterbox", ["resize"]),
        (SQUARE[..., ::-1], "raw", "letterbox", ["channels", "resize"]),
    ],
)
def test_against_a_fixed_size(tmp_path, array, recipe, resize, expected):
    mistakes(tmp_path, array, [1, 64, 64, 3], ["--preprocess", recipe, "--resize", resize], expected)


def test_says_it_in_words_with_the_fix(tmp_path):
    PICTURE.save(tmp_path / "picture.png")
    np.save(tmp_path / "mine.npy", SQUARE.transpose(2, 0, 1)[None] / 255)
    model = small_models.identity(tmp_path, shape=[1, 64, 64, 3])
    words = ["picture.png", "--preprocess", "caffe", "--resize", "letterbox", "--my-input", "mine.npy"]
    text = command("verify", model, *words, status=1, cwd=tmp_path).stdout
    for phrase in [
        "NCHW",
        "transpose(0, 2, 3, 1)",
        "swapped",
        "0 to 1",
        "mean is not subtracted",
        "stretched",
    ]:
        assert phrase in text
    assert text.count("Fix:") == 5
