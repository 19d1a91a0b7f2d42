"""--precision fp16 and int8, from the command and from Python."""

import numpy as np
import pytest
import tensorflow as tf
import thaw
from PIL import Image, ImageOps
from small_models import DATA, DEMO, command, command_error, command_json, v1, write_graph

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def error(got, expected):
    return np.abs(got - expected).max() / np.abs(expected).max()


def inputs(count, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (count, 16, 16, 32)).astype(np.float32)


def network(path, weights=lambda w: w, activations=lambda x: x):
    random = np.random.default_rng(1)

    def conv(x, size):
        kernel = random.normal(0, (size * size * x.shape[-1]) ** -0.5, (size, size, x.shape[-1], 64))
        return tf.nn.conv2d(x, weights(tf.constant(kernel, tf.float32)), 1, "SAME")

    def build():
        x = activations(tf.nn.relu(conv(activations(v1.placeholder(tf.float32, (None, 16, 16, 32), "x")), 1)))
        x = tf.nn.max_pool2d(activations(x + activations(conv(x, 3))), 2, 2, "VALID")
        tf.identity(conv(x, 1), "y")

    return write_graph(path, build)


@pytest.fixture
def model(tmp_path):
    np.savez("samples.npz", x=inputs(12))
    return network(tmp_path / "model.pb")


def test_int8_from_the_command_and_from_python(model, tmp_path):
    options = ["--precision", "INT8", "--calibrate", "samples.npz"]
    report = command_json("convert", model, "-o", "a.thaw", *options, "--threads=1")
    assert (report["precision"], report["checked"]) == ("int8", True)
    assert "3 of 3 layers" in report["precision_note"]
    assert report["bytes"] < model.stat().st_size / 3

    loaded = thaw.load(model, precision="int8", calibrate="samples.npz", threads=2)
    loaded.save("b.thaw")
    assert (tmp_path / "a.thaw").read_bytes() == (tmp_path / "b.thaw").read_bytes()
    plan, exact, tested = thaw.load("a.thaw"), thaw.load(model), inputs(12)[3::4, None]
    assert plan.measured_error == loaded.measured_error == report["error"]
    assert exact.measured_error is None
    assert max(error(plan.run(x)["y"], exact.run(x)["y"]) for x in tested) == pytest.approx(
        report["error"], 1e-3
    )
    assert 1e-4 < report["error"] < 0.05
    np.testing.assert_array_equal(plan.run(inputs(3))["y"][2:], loaded.run(inputs(3)[2:])["y"])


def test_max_error_holds(model):
    whole = thaw.load(model, precision="int8", calibrate="samples.npz").measured_error
    bounded = thaw.load(model, precision="int8", calibrate="samples.npz", max_error=0.8 * whole)
    assert 0 < bounded.measured_error <= 0.8 * whole


def test_one_sample_is_not_called_a_test(model):
    np.save("one.npy", inputs(1))
    assert (
        "the only sample"
        in command("convert", model, "-o", "m.thaw", "--precision=int8", "--calibrate=one.npy").stdout
    )


def test_a_first_axis_that_is_no_batch_is_left_whole(tmp_path):
    def build():
        frames = v1.placeholder(tf.float32, (None, 64), "x")
        tf.nn.conv1d(frames[None], np.linspace(-1, 1, 5 * 64 * 64, dtype="f").reshape(5, 64, 64), 1, "VALID")

    np.save("frames.npy", inputs(1).reshape(-1, 64))
    path = write_graph(tmp_path / "model.pb", build)
    assert 0 < thaw.load(path, precision="int8", calibrate="frames.npy").measured_error < 0.1


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_verify_takes_a_narrow_plan(model, precision):
    options = ["--precision", precision] + ["--calibrate", "samples.npz"] * (precision == "int8")
    np.save("x.npy", inputs(2, seed=5))
    command("convert", model, "-o", "m.thaw", *options, "--record", "x.npy")
    assert "recorded" in command("verify", "m.thaw").stdout
    assert "No difference" in command("verify", "m.thaw", "x.npy").stdout


def test_fp16_halves_the_plan(model):
    report = command_json("convert", model, "-o", "m.thaw", "--precision", "fp16")
    assert report["bytes"] < 0.52 * model.stat().st_size
    x = inputs(2)
    got = thaw.load("m.thaw").run(x)["y"]
    assert 1e-5 < error(got, thaw.load(model).run(x)["y"]) < 2e-3
    np.testing.assert_array_equal(got, thaw.load(model, precision="fp16").run(x)["y"])
    assert "already" in command_error(
        "run", "m.thaw", "samples.npz", "--precision=int8", "--calibrate=samples.npz"
    )


@pytest.mark.parametrize(
    "activations",
    [
        lambda x: tf.quantization.fake_quant_with_min_max_args(x, -2.5, 3.1),
        lambda x: tf.quantization.fake_quant_with_min_max_vars(x, -1.0, 2.0, 6, narrow_range=True),
        lambda x: tf.quantization.quantize_and_dequantize_v2(x, -2.0, 2.0, range_given=True),
    ],
)
def test_fake_quant_ranges_are_used_as_they_are(tmp_path, activations):
    def weights(w):
        return tf.quantization.fake_quant_with_min_max_args(w, -0.8, 0.8, narrow_range=True)

    path = network(tmp_path / "model.pb", weights, activations)
    assert "3 of 3 layers" in command("convert", path, "-o", "m.thaw", "--precision", "int8").stdout
    got, expected = (thaw.load(file).run(inputs(1))["y"] for file in ("m.thaw", path))
    # Any other levels would change nearly every element; a tie changes a few.
    assert np.mean(np.abs(got - expected) > 1e-4) < 0.2
    assert error(got, expected) < 0.01


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--precision int8", "--calibrate"),
        ("--precision int4", "fp32, fp16 or int8"),
        ("--calibrate samples.npz", "--precision int8"),
        ("--precision int8 --max-error 0.1", "needs samples"),
        ("--precision int8 --calibrate samples.npz --max-error 5", "0.02 for 2%"),
        ("--precision int8 --calibrate absent.npz", "absent.npz"),
        ("--precision int8 --calibrate model.pb", "not a folder of pictures"),
        ("--precision int8 --calibrate .", "no JPEG or PNG"),
        ("--precision int8 --calibrate wrong.npy", "[4, 5]"),
        ("--precision int8 --calibrate none.npy", "no samples"),
    ],
)
def test_a_mistake_is_named(model, words, cause):
    np.save("wrong.npy", np.zeros((4, 5), np.float32))
    np.save("none.npy", inputs(0))
    assert cause in command_error("convert", model, "-o", "m.thaw", *words.split())


def test_a_classifier_is_calibrated_with_its_recipe(tmp_path):
    (tmp_path / "pictures").mkdir()
    for angle in range(0, 80, 10):
        Image.open(DATA / "star.png").rotate(angle).save(f"pictures/{angle}.png")
    options = ["--precision", "int8", "--calibrate", "pictures"]
    assert "--preprocess" in command_error("convert", DATA / "shapes.pb", "-o", "m.thaw", *options)
    assert (
        "recipe" in command("convert", DATA / "shapes.pb", "-o", "m.thaw", *options, "--preprocess=tf").stdout
    )
    got = thaw.load("m.thaw").classify(DATA / "star.png")[0]
    assert got.label == thaw.load(DATA / "shapes.pb", preprocess="tf").classify(DATA / "star.png")[0].label


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore:raw heads")
def test_a_retinanet_finds_the_same_objects(tmp_path):
    (tmp_path / "pictures").mkdir()
    picture = Image.open(DEMO / "shapes.png")
    ImageOps.mirror(picture).save("pictures/mirrored.png")
    ImageOps.flip(picture).save("pictures/flipped.png")
    report = command_json(
        "convert", DEMO / "retinanet.h5", "-o", "m.thaw", "--precision=int8", "--calibrate=pictures"
    )
    assert not report["precision_note"].startswith("int8: 0 ")
    got, expected = (sorted(thaw.load(file).detect(picture)) for file in ("m.thaw", DEMO / "retinanet.h5"))
    assert expected
    assert [found.label for found in got] == [found.label for found in expected]
    np.testing.assert_allclose([found.box for found in got], [found.box for found in expected], atol=3)
