"""`thaw convert`, its check, and the plans of earlier releases."""

import resource
import shutil

import numpy as np
import pytest
import small_models
import tensorflow as tf
import thaw
from numpy.testing import assert_allclose
from small_models import DATA, DEMO, command, command_error, command_json, v1

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


@pytest.fixture
def arithmetic(tmp_path):
    np.savez("feeds.npz", a=np.float32([[1, 2]]), b=np.float32([10, 20]))
    return small_models.arithmetic(tmp_path)


def test_convert_and_save_give_the_same_bytes(tmp_path):
    model, labels = DATA / "shapes.pb", DATA / "labels.txt"
    for threads in (1, 2):
        options = [f"--threads={threads}", "--preprocess=tf", "--labels", labels]
        assert "a generated sample" in command("convert", model, "-o", f"{threads}.THAW", *options).stdout
    thaw.load(model, preprocess="tf", labels=labels).save("saved.thaw")
    command("convert", "saved.thaw", "-o", "again.thaw")
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("", 2, "--output"),
        ("-o m.tflite", 3, ".tflite"),
        ("-o m.xml --opset 13", 2, "--opset"),
        ("-o m.tflite", 3, ".tflite"),
        ("-o m", 2, "no ending"),
        ("-o absent/m.thaw", 2, "absent/m.thaw"),
        ("-o m.thaw absent.npz", 2, "absent.npz"),
        ("-o m.thaw feeds.npz --record feeds.npz", 2, "one sample"),
        ("-o m.thaw feeds.npz --no-check", 2, "--no-check"),
        ("-o m.thaw --labels absent.txt", 2, "absent.txt"),
        ("-o m.thaw --resize crop", 2, "picture"),
    ],
)
def test_a_mistake_leaves_no_file(arithmetic, tmp_path, words, status, cause):
    before = set(tmp_path.iterdir())
    assert cause in command_error("convert", arithmetic, *words.split(), status=status)
    assert set(tmp_path.iterdir()) == before


def test_convert_says_what_it_checked(arithmetic, tmp_path):
    assert "on your sample" in command("convert", arithmetic, "feeds.npz", "-o", "m.thaw").stdout
    assert not command_json("convert", arithmetic, "-o", "m.thaw", "--no-check")["checked"]
    text = small_models.identity(tmp_path, tf.string, [1])
    assert "Not checked: the input 'x'" in command("convert", text, "-o", "m.thaw").stdout


def test_a_difference_exits_with_1_and_keeps_the_earlier_file(tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [4, 512], "x")
        product = tf.matmul(x, np.random.default_rng(0).random((512, 16), np.float32))
        tf.sin(product * 1e6, "y")  # magnifies the rounding of a sum

    small_models.write_graph(tmp_path / "chaos.pb", build)
    (tmp_path / "m.thaw").write_bytes(b"earlier")
    assert "DIFFERS" in command("convert", "chaos.pb", "-o", "m.thaw", status=1).stdout
    assert (tmp_path / "m.thaw").read_bytes() == b"earlier"
    assert len(list(tmp_path.iterdir())) == 2
    np.save("ones.npy", np.ones((4, 512), np.float32))
    command("convert", "chaos.pb", "-o", "m.thaw", "--no-check", "--record", "ones.npy")
    assert "recorded" in command("verify", "m.thaw", status=1).stdout


def test_a_full_disk_keeps_the_earlier_file(tmp_path):
    (tmp_path / "m.thaw").write_bytes(b"earlier")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    assert "m.thaw" in command_error(
        "convert", DATA / "shapes.pb", "-o", "m.thaw", status=4, preexec_fn=limit
    )
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


def test_a_recorded_plan_verifies_with_no_other_file(tmp_path):
    shutil.copy(DEMO / "shapes.png", "picture.png")
    options = ["--labels", DEMO / "classes.csv", "--resize", "none"]
    command("convert", DEMO / "retinanet.h5", "-o", "m.thaw", "--record", "picture.png", *options)
    found = command_json("run", "m.thaw", "picture.png")
    assert found == command_json("run", DEMO / "retinanet.h5", "picture.png", *options)
    assert found["results"][0]["detections"][0]["name"]
    (tmp_path / "picture.png").unlink()
    assert "recorded" in command("verify", "m.thaw").stdout


def test_a_plan_of_format_1_still_opens():
    """Never write this file again. Its answers are TensorFlow's."""
    path = DATA / "plans" / "format1.thaw"
    assert path.read_bytes()[8:12] == b"\1\0\0\0"
    command("verify", path)
    model = thaw.load(path)
    with np.load(DATA / "plans" / "format1.npz") as arrays:
        got = model.run({spec.name: arrays[spec.name] for spec in model.inputs})
        assert list(got) == ["calls", "features", "ids", "looped"]
        for name, array in got.items():
            assert_allclose(array, arrays[name], rtol=1e-4, atol=1e-5)
    assert model.run(signature="peek")["calls"] == 8
