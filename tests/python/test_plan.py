"""Saving plans from Python, and loading them."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import small_models
import tensorflow as tf
import thaw
from numpy.testing import assert_allclose, assert_array_equal
from small_models import DATA, command_error, command_json, v1

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def through_plan(path, **options):
    thaw.load(path, **options).save("m.thaw")
    return thaw.load("m.thaw")


def test_a_plan_keeps_names_defaults_and_open_dimensions(tmp_path):
    source = thaw.load(small_models.arithmetic(tmp_path))
    (tmp_path / "arithmetic.pb").unlink()
    source.save("m.thaw")
    plan = thaw.load(shutil.move("m.thaw", "renamed.bin"))
    assert (plan.inputs, plan.outputs) == (source.inputs, source.outputs)
    for rows in (1, 3):
        got = plan.run({"a": np.ones((rows, 2)), "b": [1.0, 2.0]})
        assert {name: array.tolist() for name, array in got.items()} == {
            "sum": [[2, 3]] * rows,
            "scaled": [[2, 2]] * rows,
        }


def test_a_plan_has_every_signature_and_the_state_as_loaded(tmp_path):
    model = thaw.load(small_models.counter(tmp_path))
    model.save("before.thaw")
    assert [model.run(5.0)["total"], model.run(signature="peek")["total"]] == [15, 15]
    model.save("after.thaw")
    plan = thaw.load("after.thaw")
    plan.save("again.thaw")
    assert len({(tmp_path / f"{name}.thaw").read_bytes() for name in ("before", "after", "again")}) == 1
    assert plan.signatures == ["serving_default", "peek"]
    assert [plan.run(1.0)["total"], plan.run(signature="peek")["total"]] == [11, 11]
    assert thaw.load("after.thaw", signature="peek").run()["total"] == 10
    assert through_plan(tmp_path / "counter", signature="peek").signatures == ["peek"]


def test_a_plan_holds_its_vocabulary(tmp_path):
    (tmp_path / "words.txt").write_text("cat\ndog\n")
    module = tf.Module()
    words = tf.lookup.TextFileInitializer(str(tmp_path / "words.txt"), tf.string, -2, tf.int64, -1)
    module.table = tf.lookup.StaticHashTable(words, -1)
    find = tf.function(lambda x: {"ids": module.table.lookup(x)})
    tf.saved_model.save(module, "saved", find.get_concrete_function(tf.TensorSpec([None], tf.string)))
    thaw.load("saved").save("m.thaw")
    shutil.rmtree("saved")
    (tmp_path / "words.txt").unlink()
    assert thaw.load("m.thaw").run([b"dog", b"eel"])["ids"].tolist() == [1, -1]


def test_a_plan_keeps_the_recipe_and_labels_until_others_are_given():
    options = {"preprocess": "unit", "mean": [0.1], "labels": DATA / "labels.txt"}
    star = DATA / "star.png"
    plan = through_plan(DATA / "shapes.pb", **options)
    assert plan.classify(star) == thaw.load(DATA / "shapes.pb", **options).classify(star)
    assert plan.classify(star)[0].name
    other = thaw.load(DATA / "shapes.pb", preprocess="tf", labels=options["labels"]).classify(star)
    assert thaw.load("m.thaw", preprocess="tf").classify(star) == other != plan.classify(star)
    best = command_json("run", "m.thaw", star)["results"][0]["classes"][0]
    assert best["name"] == plan.classify(star)[0].name
    assert best["score"] == pytest.approx(plan.classify(star)[0].score)
    assert "from the plan" in command_json("inspect", "m.thaw")["recipe"]


def test_options_narrow_a_plan_or_are_refused(tmp_path):
    thaw.load(small_models.arithmetic(tmp_path)).save("m.thaw")
    narrow = thaw.load("m.thaw", outputs=["scaled"], shape={"a": [1, 2]}, set={"scale": 3, "b": 0})
    assert [(spec.name, spec.shape) for spec in narrow.inputs + narrow.outputs] == [
        ("a", (1, 2)),
        ("scaled", (1, 2)),
    ]
    assert_array_equal(narrow.run([[1.0, 2.0]])["scaled"], [[3, 6]])
    assert "convert the original" in command_error("run", "m.thaw", "--inputs", "sum")
    with pytest.raises(thaw.UnsupportedError, match="tflite"):
        narrow.save("m.tflite")


def test_damage_exits_with_2(tmp_path):
    thaw.load(DATA / "shapes.pb").save("m.thaw")
    whole = (tmp_path / "m.thaw").read_bytes()
    for at in [*range(13), 40, 100, len(whole) // 2, len(whole) - 1]:
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]):
            (tmp_path / "bad.thaw").write_bytes(damaged)
            assert "bad.thaw" in command_error("bench", "bad.thaw")


def test_packed_weights_are_not_held_twice(tmp_path):
    weights = np.random.default_rng(0).random((8, 1024, 1024), np.float32) / 1024

    def build():
        x = v1.placeholder(tf.float32, [1, 1024], "x")
        for matrix in weights:
            x = tf.matmul(x, matrix)

    plan = through_plan(small_models.write_graph(tmp_path / "wide.pb", build))
    x = np.ones((1, 1024), np.float32)
    assert_allclose(*plan.run(x).values(), np.linalg.multi_dot([x, *weights]), rtol=1e-4)
    with open("/proc/self/smaps") as maps:
        mapping = maps.read().split(f"{tmp_path}/m.thaw\n")[1]
    assert int(mapping.split("Rss:")[1].split()[0]) * 1024 < weights.nbytes / 4


def test_a_kill_while_writing_leaves_the_earlier_file(tmp_path):
    (tmp_path / "m.thaw").write_bytes(b"earlier")
    script = f"""
import resource, signal, thaw
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
thaw.load({str(DATA / "shapes.pb")!r}).save("m.thaw")
"""
    done = subprocess.run([sys.executable, "-B", "-c", script], env={"PYTHONPATH": f"{thaw.__path__[0]}/.."})
    assert done.returncode < 0
    assert (tmp_path / "m.thaw").read_bytes() == b"earlier"


def test_a_plan_with_a_custom_op_is_unsupported_where_that_is_not_registered():
    plan = small_models.DATA / "plans" / "custom_op.thaw"
    for words in (["run"], ["bench"], ["verify"], ["convert", "-o", "again.thaw"]):
        assert "'Planned' is not registered" in small_models.command_error(
            words[0], plan, *words[1:], status=3
        )
    with pytest.raises(thaw.UnsupportedError, match="thaw::register_op"):
        thaw.load(plan)
