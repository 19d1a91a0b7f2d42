import json
import os
from pathlib import Path

import detectors
import numpy as np
import pytest
import tensorflow as tf
import thaw
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from small_models import DATA, DEMO, command, command_error, command_json

pytestmark = pytest.mark.filterwarnings("ignore:raw heads do not store their anchors")

FLAGSHIP = DEMO.parent / os.environ.get("THAW_SHARED", "../shared") / "corpus" / "flagship"
CAFFE_MEAN = np.float32([103.939, 116.779, 123.68])
PIXELS = np.random.default_rng(0).integers(0, 256, (2, 40, 56, 3), np.uint8)
BATCH = PIXELS[..., ::-1] - CAFFE_MEAN
ANCHORS = (
    "[anchor_parameters]\nsizes = 16 32 64 128 256\nstrides = 8 16 32 64 128\nratios = 1 3\nscales = 1 1.5\n"
)


@pytest.fixture(autouse=True)
def _with_files(in_scratch_folder):
    Image.fromarray(PIXELS[0]).save("noise.png")


@pytest.fixture(scope="module")
def heads(tmp_path_factory):
    return detectors.retinanet(tmp_path_factory.mktemp("heads") / "heads.pb")


def expected(path, batch=BATCH, **anchors):
    raw = thaw.load(path).run(batch)
    return [detectors.decode(b, a, batch.shape[1:3], **anchors) for a, b in zip(*raw.values(), strict=True)]


def as_rows(detections):
    return np.array([[found["label"], found["score"], *found["box"]] for found in detections])


def detect(*words):
    (result,) = command_json("run", *words)["results"]
    return result["detections"]


def test_boxes_are_those_of_keras_retinanet(heads):
    outputs = thaw.load(heads, detections="boxes").run(BATCH)
    assert list(outputs) == ["boxes", "scores", "labels"]
    for boxes, scores, labels, rows in zip(*outputs.values(), expected(heads), strict=True):
        assert 0 < len(rows) < len(boxes) == 300
        got = np.column_stack([labels, scores, boxes])
        assert_allclose(got[: len(rows)], rows, atol=1e-3)
        assert (got[len(rows) :] == -1).all()


def test_a_table_packs_the_batch(heads):
    scale = [1, 1, 56, 40, 56, 40]
    rows = [[image, *row / scale] for image, found in enumerate(expected(heads)) for row in found]
    wanted = np.zeros((1, 1, 600, 7))
    wanted[0, 0, : len(rows) + 1] = [*rows, [-1, 0, 0, 0, 0, 0, 0]]
    assert_allclose(thaw.load(heads, detections="table").run(BATCH)["detections"], wanted, atol=1e-4)


@pytest.mark.parametrize("form", [[], ["--detections=boxes"], ["--detections=table"]])
@pytest.mark.parametrize("shape", [(None, None, None, 3), (1, 3, None, None)])
def test_a_picture_is_decoded_into_its_own_pixels(heads, form, shape):
    doubled = tf.image.resize(BATCH[:1], (80, 112)).numpy()
    (rows,) = expected(heads, doubled)
    path = detectors.retinanet(Path("model.pb"), shape)
    got = detect(path, "noise.png", "--resize=80:200", "--threshold=0.4", *form)
    assert_allclose(as_rows(got), rows[rows[:, 1] >= 0.4] / [1, 1, 2, 2, 2, 2], atol=1e-3)


def test_one_model_gives_both_heads_and_boxes(heads):
    model = thaw.load(heads, resize="none")
    assert [spec.name for spec in model.outputs] == list(model.run(BATCH)) == ["a", "b"]
    with pytest.warns(UserWarning, match="default anchors"):
        found = model.detect(PIXELS[0], threshold=0)
    assert_allclose(as_rows(one._asdict() for one in found), expected(heads)[0], atol=1e-3)
    for picture in [
        "noise.png",
        Path("noise.png"),
        Path("noise.png").read_bytes(),
        Image.fromarray(PIXELS[0]).convert("CMYK"),
        np.dstack([PIXELS[0], PIXELS[1, ..., 0]]),
    ]:
        assert model.detect(picture, threshold=0) == found


@pytest.mark.parametrize(("size", "count"), [((480, 640), 57_600), ((600, 600), 67_995)])
def test_anchors_follow_the_feature_maps(size, count):
    picture = np.array(Image.open(DEMO / "shapes.png").crop((0, 0, *size[::-1])))
    model = thaw.load(DEMO / "retinanet.h5", resize="none")
    regression, scores = model.run(picture[None, ..., ::-1] - CAFFE_MEAN).values()
    assert regression.shape == (1, count, 4)
    rows = detectors.decode(regression[0], scores[0], size)
    got = as_rows(found._asdict() for found in model.detect(picture, threshold=0))
    assert len(rows) > 0
    assert_allclose(got, rows, atol=1e-3)


def test_other_anchors_come_from_a_config_file():
    path = detectors.retinanet(Path("model.pb"), anchors=4)
    assert "4 anchors a cell on 5 levels, and the defaults have 9" in command_error("run", path, "noise.png")
    Path("config.ini").write_text(ANCHORS)
    done = command(
        "run", path, "noise.png", "--anchors=config.ini", "--resize=none", "--threshold=0", "--json"
    )
    rows = expected(path, sizes=[16, 32, 64, 128, 256], ratios=[1, 3], scales=[1, 1.5])[0]
    assert_allclose(as_rows(json.loads(done.stdout)["results"][0]["detections"]), rows, atol=1e-3)
    assert "assumed" not in done.stderr


def test_a_plan_keeps_its_anchors_and_its_form_of_detections():
    path = detectors.retinanet(Path("model.pb"), anchors=4)
    Path("config.ini").write_text(ANCHORS)
    options = ["--anchors=config.ini", "--detections=table", "--resize=none"]
    direct = detect(path, "noise.png", "--threshold=0", *options)
    command("convert", path, "-o", "m.thaw", *options)
    Path("config.ini").unlink()
    assert detect("m.thaw", "noise.png", "--threshold=0") == direct
    assert [spec.name for spec in thaw.load("m.thaw").outputs] == ["detections"]


def test_anchors_that_do_not_fit_are_an_error(heads):
    Path("config.ini").write_text(ANCHORS)
    assert "config.ini: the anchors do not fit" in command_error("inspect", heads, "--anchors=config.ini")


@pytest.mark.parametrize(
    ("options", "recipe"),
    [
        ({}, "caffe: BGR, (x - [103.939, 116.779, 123.68]); short side 800, long side at most 1333 (a guess"),
        ({"backbone": "mobilenet"}, "tf: BGR"),
        ({"backbone": "densenet"}, "tf: BGR"),
        ({"backbone": "efficientnet"}, "caffe: BGR"),
        ({"shape": (1, 64, 96, 3)}, "scaled and padded to 96x64"),
    ],
)
def test_the_recipe_follows_from_the_structure(options, recipe):
    assert recipe in command_json("inspect", detectors.retinanet(Path("model.pb"), **options))["recipe"]


def test_a_retinanet_stays_bgr_under_another_recipe(heads):
    assert "tf: BGR" in command("run", heads, "noise.png", "--preprocess=tf", "--resize=none").stderr


def test_arithmetic_on_the_picture_leaves_the_recipe_open():
    path = detectors.retinanet(Path("model.pb"), backbone="scaled")
    assert "--preprocess" in command_error("run", path, "noise.png")


def test_heads_with_weights_of_their_own_are_no_retinanet():
    path = detectors.retinanet(Path("model.pb"), shares=False)
    assert command_json("inspect", path)["detector"] is None
    assert "neither" in command_error("inspect", path, "--detections=boxes")


@pytest.mark.parametrize(
    ("dtype", "shape", "height"),
    [(tf.uint8, (None, None, None, 3), 40), (tf.string, (None,), 40), (tf.uint8, (1, 28, 28, 3), 56)],
)
@pytest.mark.parametrize("form", [[], ["--detections=table"]])
def test_the_object_detection_api(dtype, shape, height, form):
    Path("names.txt").write_text("cat\ndog\n")
    path = detectors.detection_api(Path("model.pb"), dtype, shape)
    got = detect(path, "noise.png", "--labels=names.txt", *form)
    wanted = [[1, 0.9, 14, 0, 56, 0.5 * height], [2, 0.6, 11.2, 0.1 * height, 22.4, 0.3 * height]]
    assert_allclose(as_rows(got), wanted, atol=1e-4)
    assert [found["name"] for found in got] == ["cat", "dog"]


def test_finding_nothing_gives_the_best_score_and_the_recipe():
    Image.new("RGB", (64, 64), (30, 30, 40)).save("empty.png")
    done = command("run", DEMO / "retinanet.h5", "empty.png", "--resize=none", "--detections=boxes", "--json")
    (result,) = json.loads(done.stdout)["results"]
    raw = thaw.load(DEMO / "retinanet.h5").run(np.full((1, 64, 64, 3), [40, 30, 30] - CAFFE_MEAN))
    assert result["detections"] == []
    assert result["best_score"] == pytest.approx(raw["classification"].max(), rel=1e-3)
    assert "best score" in done.stderr and "the recipe is caffe" in done.stderr


@pytest.mark.parametrize("wrong", [PIXELS / 255, PIXELS / 127.5 - 1, PIXELS.astype(np.float32)])
def test_an_array_against_the_recipe_gets_one_warning(heads, wrong, recwarn):
    model = thaw.load(heads)
    for right in [BATCH, BATCH / 4, np.zeros_like(BATCH)]:
        model.run(right)
    assert not recwarn
    model.run(wrong)
    model.run(wrong)
    (warning,) = recwarn
    assert "expects -124 to 151" in str(warning.message) and warning.filename == __file__
    np.save("wrong.npy", wrong)
    assert command("run", heads, "wrong.npy").stderr.count("warning: the array for 'x'") == 1


def test_a_recipe_given_at_load_is_guarded_too():
    model = thaw.load(DATA / "shapes.pb", preprocess="tf")
    with pytest.warns(UserWarning, match="expects -1 to 1"):
        model.run(np.full((1, 64, 64, 3), 200.0))


def test_channels_first_gets_a_warning_where_the_shape_allows_it():
    model = thaw.load(detectors.retinanet(Path("model.pb"), (None, None, None, None)))
    with pytest.warns(UserWarning, match="channels first"), pytest.raises(thaw.InputError):
        model.run(BATCH.transpose(0, 3, 1, 2))


def test_classify_and_its_mistakes(heads):
    model = thaw.load(DATA / "shapes.pb", preprocess="tf", labels=DATA / "labels.txt")
    best, second = model.classify(DATA / "star.png", top=2)
    assert best.name == "star" and best.score > 0.9 > second.score
    for call, words in [
        (lambda: model.detect("noise.png"), "use `classify`"),
        (lambda: thaw.load(heads, resize="none").classify("noise.png"), "use `detect`"),
        (lambda: thaw.load(DATA / "shapes.pb").classify("noise.png"), "preprocess"),
        (lambda: model.classify(BATCH[0]), "uint8"),
        (lambda: model.classify(PIXELS), "height, width, 3"),
        (lambda: model.classify("absent.png"), "absent.png"),
    ]:
        with pytest.raises(thaw.InputError, match=words):
            call()


def test_the_demo_finds_every_shape_and_draws_the_documented_picture():
    found = detect(
        DEMO / "retinanet.h5", DEMO / "shapes.png", "--labels", DEMO / "classes.csv", "--draw=out.png"
    )
    source = np.array(Image.open(DEMO / "shapes.png"))
    uncovered = (source != source[0, 0]).any(axis=-1)
    for one in found:
        x1, y1, x2, y2 = np.round(one["box"]).astype(int)
        share = uncovered[y1:y2, x1:x2].mean()
        low, high = {"star": (0.25, 0.43), "triangle": (0.4, 0.6)}.get(one["name"], (0.6, 1))
        assert low < share <= high
        uncovered[max(y1 - 6, 0) : y2 + 6, max(x1 - 6, 0) : x2 + 6] = False
    assert not uncovered.any()
    drawn, documented = (np.array(Image.open(path)) for path in ["out.png", DEMO.parent / "docs/demo.png"])
    assert (drawn != documented).mean() < 0.002 < (drawn != source).mean()


def test_video_frames_give_a_line_each(heads):
    deep = b"P6 56 40 65535\n" + (PIXELS[1].astype(np.uint16) * 257).astype(">u2").tobytes()
    Path("frames").write_bytes(b"P6\n# a comment\n56 40\n255\n" + PIXELS[0].tobytes() + deep + deep[:99])
    with open("frames") as frames:
        done = command(
            "run", heads, "-", "--resize=none", "--threshold=0", "--draw=out", stdin=frames, status=2
        )
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert_array_equal([line["frame"] for line in lines], [0, 1])
    for line, rows in zip(lines, expected(heads), strict=True):
        assert_allclose(as_rows(line["detections"]), rows, atol=1e-3)
    assert "frame 2" in done.stderr and "cut short" in done.stderr
    assert sorted(os.listdir("out")) == ["000000.png", "000001.png"]
    assert "ffmpeg" in command_error("run", heads, "-", input="GIF89a")


@pytest.mark.skipif(not FLAGSHIP.is_dir(), reason="there is no corpus")
@pytest.mark.parametrize("form", ["inference_h5", "inference_pb", "training_h5", "training_pb"])
def test_every_form_gives_the_boxes_of_keras_retinanet(form):
    folder = FLAGSHIP / "retinanet_inference_h5"
    for picture, detections in json.loads((folder / "detections.json").read_text()).items():
        got = as_rows(
            detect(FLAGSHIP / f"retinanet_{form}/model.{form[-2:]}", folder / picture, "--threshold=0.5")
        )
        wanted = as_rows(found for found in detections if found["score"] > 0.5)
        assert got.shape == wanted.shape
        assert (abs(got - wanted) <= [0, 0.01, 1, 1, 1, 1]).all()
