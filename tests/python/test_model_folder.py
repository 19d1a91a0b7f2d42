"""Nothing outside a model's folder is read for it, and the usual folders of links work."""

import contextlib
import ctypes
import os
import select
import shutil
import zipfile
from pathlib import Path

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
import thaw
from graphs import add_node, load
from small_models import v1

X = np.float32([[1, 2]])
WEIGHTS = np.arange(600, dtype=np.float32).reshape(2, 300)
# The name to load, and the file of weights.
KINDS = {
    "saved_model": (".", "variables/variables.data-00000-of-00001"),
    "checkpoint": (".", "run.data-00000-of-00001"),
    "v1_checkpoint": ("run.meta", "run"),
    "onnx": ("m.onnx", "m.data"),
    "openvino": ("m.xml", "m.bin"),
    "keras": (".", "model.weights.h5"),
}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """A folder of each kind, in which y = x @ WEIGHTS."""
    root = tmp_path_factory.mktemp("originals")
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [1, 2], "x")
        y = tf.matmul(x, v1.Variable(WEIGHTS), name="y")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(root / "checkpoint/run"))
        (root / "v1_checkpoint").mkdir()
        v1.train.Saver(write_version=v1.train.SaverDef.V1).save(session, str(root / "v1_checkpoint/run"))
        v1.saved_model.simple_save(session, str(root / "saved_model"), {"x": x}, {"y": y})
    for kind in ("onnx", "openvino"):
        (root / kind).mkdir()
        thaw.load(root / "saved_model").save(root / kind / KINDS[kind][0])
    path = root / "onnx/m.onnx"
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="m.data")
    dense = keras.Sequential([keras.Input([2]), keras.layers.Dense(300, use_bias=False)])
    dense.set_weights([WEIGHTS])
    dense.save(root / "keras", zipped=False)
    return root


@pytest.fixture(params=KINDS)
def kind(request, originals, in_scratch_folder):
    """Its files are in the folder `model`."""
    shutil.copytree(originals / request.param, "model")
    return request.param


def assert_runs(path, **options):
    (y,) = thaw.load(path, **options).run(X).values()
    np.testing.assert_array_equal(y, X @ WEIGHTS)


@contextlib.contextmanager
def never_opened(path):
    in_open = 0x20
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init(), "rb") as events:
        assert libc.inotify_add_watch(events.fileno(), os.fsencode(path), in_open) >= 0
        yield
        assert not select.select([events], [], [], 0)[0], f"{path} was opened"


def assert_refused_unopened(outside, path, **options):
    message = r"symbolic link that leads out of the model's folder.*cp -rL"
    with never_opened(outside), pytest.raises(thaw.InputError, match=message):
        thaw.load(path, **options)


def test_weights_linked_from_outside_are_refused(kind):
    name, weights = KINDS[kind]
    Path("model", weights).symlink_to(Path("model", weights).rename("outside").resolve())
    assert_refused_unopened("outside", Path("model", name))
    shutil.copytree("model", "copied")
    assert_runs(Path("copied", name))


@pytest.mark.parametrize("kind", ["v1_checkpoint"], indirect=True)
def test_a_link_that_is_named_like_a_checkpoint_is_opened_only_if_the_user_names_it(kind):
    Path("model/run").symlink_to(Path("model/run").rename("outside").resolve())
    for weights in ("model", "model/checkpoint", "model/run.meta"):
        assert_refused_unopened("outside", "model/run.meta", weights=weights)
    assert_runs("model/run.meta", weights="model/run")


@pytest.mark.parametrize("kind", ["checkpoint"], indirect=True)
def test_a_link_that_only_shares_a_checkpoints_name_is_left_alone(kind):
    Path("outside").write_text("no checkpoint")
    Path("model/run").symlink_to("../outside")
    with never_opened("outside"):
        for name in ("", "run.meta", "run.index"):
            assert_runs(Path("model", name))


@pytest.mark.parametrize("kind", ["checkpoint"], indirect=True)
def test_a_link_that_the_user_names_is_told_by_its_content(kind):
    Path("model/list").symlink_to("checkpoint")
    assert_runs("model/run.meta", weights="model/list")
    with tf.Graph().as_default():
        tf.matmul(v1.placeholder(tf.float32, [1, 2], "x"), WEIGHTS)
        v1.train.export_meta_graph("frozen.meta")
    Path("model/graph").symlink_to("../frozen.meta")
    assert_runs("model/graph")


def test_a_link_within_the_folder_is_followed(kind):
    name, weights = KINDS[kind]
    Path("model", weights).symlink_to(Path("model", weights).rename("model/blob").resolve())
    Path("link").symlink_to("model")
    assert_runs(Path("link", name))


# A pipe that has no ending is not taken for a checkpoint at all.
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "v1_checkpoint"], indirect=True)
def test_a_pipe_is_never_waited_for(kind):
    name, weights = KINDS[kind]
    Path("model", weights).unlink()
    os.mkfifo(Path("model", weights))
    with pytest.raises(thaw.InputError, match="not a regular file"):
        thaw.load(Path("model", name))
    Path("model", weights).symlink_to(Path("model", weights).rename("outside").resolve())
    assert_refused_unopened("outside", Path("model", name))


@pytest.mark.parametrize("layout", ["mirror", "snapshot"])
def test_a_folder_of_links_reaches_only_what_its_main_file_could(kind, layout):
    name, weights = KINDS[kind]
    folder = Path("cache/snapshots/revision/part")
    os.makedirs("cache/blobs")
    for i, file in enumerate(path for path in sorted(Path("model").rglob("*")) if path.is_file()):
        link = folder / file.relative_to("model")
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(Path(file if layout == "mirror" else shutil.copy(file, f"cache/blobs/{i}")).resolve())
    assert_runs(folder / name)
    (folder / weights).unlink()
    (folder / weights).symlink_to(Path(shutil.copy(Path("model", weights), "model/other")).resolve())
    with pytest.raises(thaw.InputError, match="leads out"):
        thaw.load(folder / name)


def test_a_linked_list_of_checkpoints_is_not_read(originals, in_scratch_folder):
    shutil.copytree(originals / "checkpoint", "model")
    Path("outside").write_text("model_checkpoint_path: cannot be parsed")
    Path("model/checkpoint").unlink()
    Path("model/checkpoint").symlink_to("../outside")
    assert_runs("model")


def test_linked_variables_are_read_only_if_the_user_names_them(originals, in_scratch_folder):
    os.mkdir("model")
    shutil.copy(originals / "saved_model/saved_model.pb", "model")
    Path("model/variables").symlink_to(originals / "saved_model/variables")
    assert_refused_unopened(originals / "saved_model/variables", "model")
    assert_refused_unopened(originals / "saved_model/variables", "model", weights="model")
    assert_runs("model", weights="model/variables")


@pytest.mark.parametrize("recorded", ["{}/checkpoint/run", "../elsewhere/run"])
def test_a_list_of_checkpoints_cannot_name_another_folder(originals, recorded, in_scratch_folder):
    shutil.copytree(originals / "checkpoint", "elsewhere")
    os.mkdir("model")
    Path("model/checkpoint").write_text(f'model_checkpoint_path: "{recorded.format(originals)}"')
    with pytest.raises(thaw.InputError, match="holds no checkpoint"):
        thaw.load("elsewhere/run.meta", weights="model")


def test_an_archive_is_never_unpacked_to_disk(originals, in_scratch_folder):
    os.mkdir("model")
    with zipfile.ZipFile("model/m.keras", "w") as archive:
        for file in (originals / "keras").glob("*.*"):
            archive.write(file, file.name)
        for name in ("../escaped", os.path.abspath("escaped")):
            archive.writestr(zipfile.ZipInfo(name), "text")
    assert_runs("model/m.keras")
    assert sorted(map(str, Path().rglob("*"))) == ["model", "model/m.keras"]


@pytest.mark.parametrize(
    "op",
    ["ReadFile", "MatchingFiles", "ImmutableConst", "RestoreV2", "TextLineDataset", "WriteFile", "SaveV2"],
)
def test_ops_on_files_are_refused(op):
    graph_def = v1.GraphDef()
    add_node(graph_def, "path", "Placeholder", dtype={"type": tf.string.as_datatype_enum})
    add_node(graph_def, "file", op, "path")
    add_node(graph_def, "y", "Identity", *(["path", "^file"] if op in ("WriteFile", "SaveV2") else ["file"]))
    with pytest.raises(thaw.UnsupportedError, match=r"never lets a model (read|write) files"):
        load(graph_def, outputs=["y"])
